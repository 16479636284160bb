// The hosts of a verbs link: which it takes, both families, and what it hears of unreachable ones.

#include <gtest/gtest.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "drivers/verbs/soft_roce.h"
#include "verbs/notice_socket.h"
#include "verbs/own_hosts.h"

namespace skua::test {
namespace {

using Kind = link::Trouble::Kind;

base::IpHost Host(std::string_view text) { return base::IpHost::Parse(text).value(); }

// A made-up port, on an interface with an index that no host has.
class VerbsHosts : public testing::Test {
 protected:
  static constexpr uint32_t kIndex = 900'001;

  void AddAddress(std::string_view text, bool deprecated = false) {
    const auto host = base::IpHost::FromIpv6(Host(text).octets().data(), kIndex);
    interfaces_[0].addresses.push_back({.host = host,
                                        .prefix_bits = 24,
                                        .label = "made-up",
                                        .link_scope = host.is_link_local(),
                                        .deprecated = deprecated});
  }

  void AddGid(std::string_view text, ibv_gid_type type = IBV_GID_TYPE_ROCE_V2) {
    ibv_gid_entry gid{.gid_index = static_cast<uint32_t>(port_.gids.size()),
                      .gid_type = type,
                      .ndev_ifindex = port_.roce ? kIndex : 0};
    std::ranges::copy(Host(text).octets(), gid.gid.raw);
    port_.gids.push_back(gid);
  }

  // Each host with the index of its GID, or the error.
  std::string List(const verbs::HostOptions& options = {}) const {
    const auto hosts = verbs::ListOwnHosts(port_, options, interfaces_);
    if (!hosts.ok()) return std::string(hosts.status().message());
    return absl::StrJoin(*hosts, " ", [](std::string* out, const verbs::OwnHost& own) {
      *out += own.host.ToString() + "=" + std::to_string(own.gid.gid_index);
    });
  }

  verbs::PortAddresses port_{.port = 1, .roce = true};
  std::vector<os::Interface> interfaces_ = {
      {.name = "made-up", .index = kIndex, .up = true, .running = true}};
};

TEST_F(VerbsHosts, OnRoceTheyAreTheGidsOfVersion2ThatTheKernelHas) {
  AddGid("fe80::1");
  EXPECT_TRUE(List().starts_with("port 1 has no GID for an IP address")) << List();
  for (const char* host : {"2001:db8::1", "2001:db8::2", "192.0.2.1"}) {
    AddAddress(host, /*deprecated=*/port_.gids.size() == 1);
    AddGid(host, IBV_GID_TYPE_ROCE_V1);
    AddGid(host);
  }
  AddAddress("fe80::1");
  EXPECT_EQ(List(), "192.0.2.1=6 2001:db8::2=4 2001:db8::1=2 fe80::1%900001=0");
  EXPECT_EQ(List({.ip = Host("2001:db8::1")}), "2001:db8::1=2");
  EXPECT_EQ(List({.ip = Host("fe80::1")}), "fe80::1%900001=0");
  EXPECT_EQ(List({.gid = 5}), "192.0.2.1=5");
  EXPECT_TRUE(List({.ip = Host("2001:db8::9")}).starts_with("port 1 has no GID for 2001:db8::9"));
}

TEST_F(VerbsHosts, OnInfinibandTheyAreThoseOfIpoib) {
  port_.roce = false;
  AddGid("fe80::2:c903:1:1", IBV_GID_TYPE_IB);
  AddAddress("fe80::1");
  AddAddress("2001:db8::1");
  EXPECT_TRUE(List().starts_with("port 1 has no interface with an IP address")) << List();
  EXPECT_EQ(List({.ip = Host("2001:db8::1")}), "2001:db8::1=0");
  port_.ipoib_interfaces = {kIndex};
  EXPECT_EQ(List(), "2001:db8::1=0 fe80::1%900001=0");
}

TEST(VerbsNoticeSocket, HearsThatNothingListensAndStillSendsTheNext) {
  for (const base::IpHost& host : {Host("127.0.0.1"), Host("::1")}) {
    base::HostCache hosts;
    link::TroubleQueue troubles;
    const auto open = [&] { return verbs::NoticeSocket::Open(host, 0, hosts, troubles); };
    const auto socket = open();
    if (!socket.ok() && host.is_ipv6()) GTEST_SKIP() << socket.status();
    ASSERT_TRUE(socket.ok()) << socket.status();
    const Address closed = open()->local();
    socket->Send(host, closed.port(), AsBytes("lost"));
    pollfd watched{socket->descriptor(), 0};
    if (poll(&watched, 1, 5000) != 1) GTEST_SKIP() << "no ICMP comes back from " << host.ToString();
    socket->Send(host, socket->local().port(), AsBytes("kept"));
    watched.events = POLLIN;
    ASSERT_EQ(poll(&watched, 1, 20000), 1);
    std::array<std::byte, 8> bytes;
    EXPECT_EQ(socket->Receive(bytes), std::pair(size_t{4}, socket->local()));
    std::array<link::Trouble, 2> taken;
    ASSERT_EQ(troubles.Take(taken), 1U);
    EXPECT_EQ(taken[0], (link::Trouble{closed, socket->local().port(), Kind::kNoListener}));
  }
}

// It needs the IPv6 addresses and rules that soft_roce_test.sh makes.
class SoftRoceHosts : public SoftRoce {
 protected:
  static Address At(std::string_view host, uint16_t port = 0) {
    return base::HostTable::OfProcess().Intern(Host(host), port).value();
  }

  // Repeats `text` until it arrives whole, and returns its source and the host that it came to.
  std::pair<Address, Address> Pass(link::Link& sender, link::Link& receiver, link::Outgoing frame,
                                   const std::string& text) {
    frame.tail = AsBytes(text);
    link::Incoming arrival{};
    base::Time next;
    for (const base::Time deadline = RealTime() + std::chrono::seconds(20);
         RealTime() < deadline;) {
      if (RealTime() > next && sender.Allocate({&frame.buffer, 1}) == 1) {
        sender.Send(RealTime(), {&frame, 1});
        next = RealTime() + std::chrono::milliseconds(50);
      }
      sender.Receive(RealTime(), {&arrival, 1});
      if (receiver.Receive(RealTime(), {&arrival, 1}) == 1 && AsText(arrival.payload) == text) {
        return {arrival.source, arrival.host};
      }
    }
    return {};
  }
};

TEST_F(SoftRoceHosts, AWildcardPortAnswersFromEachHostThatIsAsked) {
  // These come after the ports were bound.
  Shell("ip address add 198.51.100.1/24 dev roce0; ip address add 198.51.100.2/24 dev roce1");
  ASSERT_TRUE(PollUntil([&] {
    return near_->SourceFor(home_.port(), At("198.51.100.2")) == At("198.51.100.1") &&
           far_->SourceFor(there_.port(), At("198.51.100.1")) == At("198.51.100.2");
  }));
  uint64_t seed = 0;
  for (const auto& [from, to] :
       {std::pair("192.0.2.1", "192.0.2.2"), std::pair("198.51.100.1", "198.51.100.2"),
        std::pair("192.0.2.1", "198.51.100.2"), std::pair("2001:db8::1", "2001:db8::2")}) {
    SCOPED_TRACE(std::string(from) + " to " + to);
    const Address client = At(from, home_.port());
    const Address server = At(to, there_.port());
    const size_t most = near_->properties().MaxDatagramBytes(server);
    ASSERT_EQ(Pass(*near_, *far_,
                   {.destination = server, .source_port = client.port(), .source_host = At(from)},
                   Pattern(++seed, most)),
              std::pair(client, At(to)));
    ASSERT_EQ(Pass(*far_, *near_,
                   {.destination = client, .source_port = server.port(), .source_host = At(to)},
                   Pattern(++seed, 8)),
              std::pair(server, At(from)));
  }
}

TEST_F(SoftRoceHosts, ALinkLocalHostHasTheScopeOfTheInterfaceThatHearsIt) {
  EXPECT_EQ(Pass(*near_, *far_,
                 {.destination = At("fe80::2%roce0", there_.port()),
                  .source_port = home_.port(),
                  .source_host = At("fe80::1%roce0")},
                 "hello"),
            std::pair(At("fe80::1%roce1", home_.port()), At("fe80::2%roce1")));
}

TEST_F(SoftRoceHosts, Ipv6GoesInHalvesAndHasItsMarks) {
  Shell("ip link set roce1 mtu 1500");
  far_ = Open("verbs:rxe1,ip=2001:db8::2", far_owner_);
  there_ = MustBind(*far_);
  home_ = MustBind(*near_, base::kAnyIpv6);
  EXPECT_EQ(home_.WithPort(0), At("2001:db8::1"));
  for (const size_t size : {996, 997, 2020}) ASSERT_TRUE(Delivers(Pattern(size, size))) << size;
  EXPECT_TRUE(arrived_.back().source == home_ && !arrived_.back().congestion_mark);
  SendText(*near_, RealTime(), home_, there_, Pattern(1, 2021));
  EXPECT_TRUE(Reports({there_, home_.port(), Kind::kTooBig, 2020}));
  Shell("tc qdisc add dev roce0 root netem loss 100% ecn");
  EXPECT_TRUE(Delivers("marked") && arrived_.back().congestion_mark);
  Shell("ip link set roce1 mtu 9000; tc qdisc del dev roce0 root");
}

TEST_F(SoftRoceHosts, SaysWhyAPeerCannotBeReached) {
  const auto hears = [&](Address from, Address to, Kind kind) {
    return SendText(*near_, RealTime(), from, to, "x") && Reports({to, from.port(), kind});
  };
  EXPECT_TRUE(hears(home_, At("2001:db8::2", 9), Kind::kNoListener));
  EXPECT_TRUE(hears(home_, At("2001:db8:1::1", 9), Kind::kNoRoute));
  EXPECT_TRUE(hears(home_, At("203.0.113.1", 9), Kind::kNoRoute));
  EXPECT_TRUE(hears(MustBind(*near_, At("192.0.2.1")), At("2001:db8::2", 9), Kind::kNoOwnAddress));
  EXPECT_TRUE(FailsWith(near_->Bind(At("2001:db8::2")).status(), "which has 192.0.2.1"));

  // Its GID is IPv6, and ours for an IPv4 host is not.
  far_ = Open("verbs:rxe1,gid=0", far_owner_);
  EXPECT_TRUE(hears(home_, MustBind(*far_), Kind::kNoOwnAddress));
}

}  // namespace
}  // namespace skua::test
