// What link/link.h promises about IPv6, wildcards and troubles. See rig.h for how a device opts in.

#include <algorithm>
#include <array>

#include "drivers/contract.h"

namespace skua::test {
namespace {

// The first host of that family, or else an empty one.
Address FirstOf(const std::vector<std::string>& hosts, bool ipv6) {
  for (const std::string& host : hosts) {
    if (At(host).is_ipv6() == ipv6) return At(host);
  }
  return {};
}

// These pass where a device has not opted in: nothing is missing that could be installed.

TEST_P(Contract, CarriesEverySizeAndBurstsToEachHostOfAWildcard) {
  if (GetParam().far_hosts.empty()) GTEST_SKIP() << "the far end has one host";
  for (const std::string& host : GetParam().far_hosts) {
    const Address to = At(host, far().port());
    ASSERT_NO_FATAL_FAILURE(Greet(*link_, home_, to));
    std::vector<Probe> probes;
    for (const size_t size : std::array<size_t, 6>{0, 1, 19, 257, largest(to) - 1, largest(to)}) {
      probes.push_back({NewProbe(size).payload, home_, to, size / 2});
    }
    ASSERT_NO_FATAL_FAILURE(Exchange(probes));
    probes.clear();
    for (size_t i = 0; i < 24; ++i) {
      probes.push_back({NewProbe(600).payload, home_, i % 8 < 6 ? to : far(), 0, i != 3});
    }
    ASSERT_NO_FATAL_FAILURE(Exchange(probes));
  }
}

TEST_P(Contract, AWildcardSendsFromAndListensOnEachOfItsHosts) {
  if (GetParam().near_hosts.empty()) GTEST_SKIP() << "this link has one host";
  for (const std::string& text : GetParam().near_hosts) {
    const Address host = At(text);
    const Address to = host.is_ipv6()
                           ? FirstOf(GetParam().far_hosts, /*ipv6=*/true).WithPort(far().port())
                           : far();
    ASSERT_NO_FATAL_FAILURE(Greet(*link_, home_, to, host));
    Probe probe = NewProbe(64);
    probe.to = to;
    probe.source_host = host;
    Send({probe});
    const auto echo = [&] {
      return std::ranges::find(arrived_, probe.payload, &Datagram::payload);
    };
    ASSERT_TRUE(PollUntil([&] { return echo() != arrived_.end(); })) << text;
    // The only host of its family need not be told.
    if (!host.is_ipv6() || !echo()->host.empty()) {
      EXPECT_EQ(echo()->host, host) << text;
    }
    ExpectEchoes({probe});
  }
}

TEST_P(Contract, LetsTheRouteDecideIfTheSourceIsNotItsOwn) {
  if (GetParam().far_hosts.empty()) GTEST_SKIP() << "the far end has one host";
  for (const char* foreign : {"203.0.113.99", "2001:db8::99"}) {
    for (const std::string& host : GetParam().far_hosts) {
      const Address to = At(host, far().port());
      ASSERT_NO_FATAL_FAILURE(Greet(*link_, home_, to));
      std::vector<Probe> probes;
      while (probes.size() < 3)
        probes.push_back({NewProbe(64).payload, home_, to, 0, true, At(foreign)});
      ASSERT_NO_FATAL_FAILURE(Exchange(probes));
    }
  }
}

TEST_P(Contract, BindsAndPublishesIpv6) {
  const Address host = FirstOf(GetParam().near_hosts, /*ipv6=*/true);
  if (host.empty()) GTEST_SKIP() << "this link has no IPv6 host";
  const Address to = FirstOf(GetParam().far_hosts, /*ipv6=*/true).WithPort(far().port());
  const Address exact = MustBind(*link_, host);
  EXPECT_EQ(exact.WithPort(0), host);
  Greet(*link_, exact, to);
  EXPECT_FALSE(link_->Bind(base::kAnyIpv6.WithPort(exact.port())).ok());
  EXPECT_TRUE(FailsWith(link_->Bind(At("2001:db8::99")).status(), "2001:db8::99"));

  const Address any = MustBind(*link_, base::kAnyIpv6);
  EXPECT_TRUE(any.is_ipv6() && !base::IsWildcard(any));
  Greet(*link_, any, to);
  Greet(*link_, any, far());
}

TEST_P(Contract, ReportsAPortWithNoListenerAndLosesNothingElseToIt) {
  if (!GetParam().reports_troubles) GTEST_SKIP() << "this link hears no ICMP";
  constexpr uint16_t kDiscard = 9;
  std::vector<Address> hosts = {far()};
  for (const std::string& host : GetParam().far_hosts) hosts.push_back(At(host, far().port()));
  for (const Address host : hosts) {
    ASSERT_NO_FATAL_FAILURE(Greet(*link_, home_, host));
    std::vector<Probe> all;
    std::vector<Probe> answered;
    for (size_t i = 0; i < 8; ++i) {
      answered.push_back({NewProbe(64).payload, home_, host});
      all.insert(all.end(), {{"to nobody", home_, host.WithPort(kDiscard)}, answered.back()});
    }
    Send(all);
    ASSERT_NO_FATAL_FAILURE(ExpectEchoes(answered));
    const link::Trouble refusal{host.WithPort(kDiscard), home_.port(),
                                link::Trouble::Kind::kNoListener};
    base::Time again = rig().Now();
    EXPECT_TRUE(PollUntil([&] {
      if (rig().Now() > again + std::chrono::milliseconds(100)) {  // Hosts ration their ICMP.
        again = rig().Now();
        SendText(*link_, again, home_, refusal.destination, "to nobody");
      }
      link::Trouble trouble;
      return link_->TakeTroubles({&trouble, 1}) == 1 && trouble == refusal;
    })) << host.ToString();
  }
}

}  // namespace
}  // namespace skua::test
