// The udp driver on a host with several addresses, of both families, which come and go.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <string>

#include "drivers/udp_fixture.h"
#include "os/descriptor.h"
#include "os/socket.h"

namespace skua::test {
namespace {

using Kind = link::Trouble::Kind;

// The test's thread is on the near host. Its `near` is wired to the far host, which has a link too.
class UdpNetwork : public Udp {
 protected:
  void OnTwoHosts(const std::function<void()>& body) {
    Isolated([&] {
      near_space_ = os::Descriptor(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
      ASSERT_EQ(unshare(CLONE_NEWNET), 0);
      far_space_ = os::Descriptor(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
      Shell("ip link set lo up; ip link add name far type veth peer name near netns /proc/" +
            std::to_string(getpid()) + "/fd/" + std::to_string(near_space_.get()) + R"(
        ip link set far addrgenmode none; ip link set far up; ip address add 10.1.0.2/24 dev far
        for host in fd01::2 fe80::2; do ip address add $host/64 dev far nodad; done)");
      setns(near_space_.get(), CLONE_NEWNET);
      Shell(R"(ip link set lo up; ip link set near addrgenmode none; ip link set near up
        ip address add 10.1.0.1/24 dev near; settle near
        for host in fd01::1 fe80::1; do ip address add $host/64 dev near nodad; done)");
      Afar([&] {
        Shell("settle far");
        far_ = *worker::OpenLink("udp", far_owner_.environment());
        MustBind(*far_, Address::FromIpv4(0, kFarPort));
      });
      body();
    });
  }

  void Afar(const std::function<void()>& body) const {
    setns(far_space_.get(), CLONE_NEWNET);
    body();
    setns(near_space_.get(), CLONE_NEWNET);
  }

  // The host from which the far end sees a datagram come.
  std::string SeenFrom(const char* to, Address source_host = {}) {
    SendText(*link_, RealTime(), home_, At(to, kFarPort), "x", {}, source_host);
    const std::vector<Datagram> arrived = AwaitOn(*far_, 1);
    if (arrived.empty()) return "nothing arrived";
    return far_owner_.hosts.Find(arrived[0].source).value_or(base::IpHost()).ToString();
  }

  // The far end asks at `host`, and must get its answer from there.
  void ExpectAnswerFrom(const char* host) {
    Address asked;
    Afar([&] { asked = At(host, home_.port()); });
    SendText(*far_, RealTime(), Address::FromIpv4(0, kFarPort), asked, "question");
    const Datagram question = Await(1).at(0);
    SendText(*link_, RealTime(), home_, question.source, "answer", {}, question.host);
    EXPECT_EQ(AwaitOn(*far_, 1).at(0).source, asked) << host;
  }

  link::Trouble TroubleOf(Address to, size_t size = 1) {
    SendText(*link_, RealTime(), home_, to, std::string(size, 'x'));
    link::Trouble trouble;
    for (const base::Time deadline = RealTime() + std::chrono::seconds(20);
         trouble.destination != to && RealTime() < deadline;) {
      if (link_->TakeTroubles({&trouble, 1}) == 0) usleep(100);
    }
    EXPECT_EQ(trouble.source_port, home_.port()) << to.ToString();
    return trouble;
  }

  // Whether a sleeper would be woken at once.
  bool Wakes(int patience_ms = 0) {
    pollfd watched{link_->PrepareSleep(RealTime()).descriptor, POLLIN};
    return poll(&watched, 1, patience_ms) == 1;
  }

  void PollOnce() {
    std::vector<Datagram> none;
    ReceiveInto(none, *link_, RealTime());
  }

  static constexpr uint16_t kFarPort = 7000;

  os::Descriptor near_space_;
  os::Descriptor far_space_;
  Owner far_owner_;
  std::unique_ptr<link::Link> far_;
};

TEST_F(UdpNetwork, AWildcardAnswersFromEachAddressEvenOneAddedLater) {
  for (const char* device : {"udp", "udp:near"}) {
    OnTwoHosts([&] {
      ASSERT_TRUE(Open(device).ok());
      EXPECT_EQ(home_.WithPort(0), At("10.1.0.1"));
      Shell(
          "ip address add 10.1.0.11/24 dev near label near:1; ip address add fd01::11/64 dev near "
          "nodad");
      while (Wakes(/*patience_ms=*/50)) PollOnce();
      for (const char* host :
           {"10.1.0.11", "10.1.0.1", "fd01::1", "fd01::11", "fe80::1%far", "10.1.0.11"}) {
        ExpectAnswerFrom(host);
      }
    });
  }
}

TEST_F(UdpNetwork, TheRouteChoosesTheSourceUnlessALiveOneIsNamed) {
  for (const char* device : {"udp", "udp:near"}) {
    OnTwoHosts([&] {
      Shell("ip address add 10.2.0.1/24 dev near; ip address add fd02::1/64 dev near nodad");
      Afar([] {
        Shell("ip address add 10.2.0.2/24 dev far; ip address add fd02::2/64 dev far nodad");
      });
      ASSERT_TRUE(Open(device).ok());
      EXPECT_EQ(SeenFrom("10.1.0.2"), "10.1.0.1");
      EXPECT_EQ(SeenFrom("10.2.0.2"), "10.2.0.1");
      EXPECT_EQ(SeenFrom("fd01::2"), "fd01::1");
      EXPECT_EQ(SeenFrom("fd02::2"), "fd02::1");
      EXPECT_TRUE(SeenFrom("fe80::2%near").starts_with("fe80::1%"));
      EXPECT_EQ(SeenFrom("10.1.0.2", At("10.2.0.1")), "10.2.0.1");
      EXPECT_EQ(SeenFrom("fd01::2", At("fd02::1")), "fd02::1");

      Shell("ip address del 10.2.0.1/24 dev near; ip address del fd02::1/64 dev near");
      while (Wakes()) PollOnce();
      EXPECT_EQ(SeenFrom("10.1.0.2", At("10.2.0.1")), "10.1.0.1");
      EXPECT_EQ(SeenFrom("fd01::2", At("fd02::1")), "fd01::1");

      Shell("ip address del 10.1.0.1/24 dev near; ip address add 10.1.0.5/24 dev near");
      EXPECT_EQ(MustBind(*link_).WithPort(0), At("10.1.0.5"));
      EXPECT_EQ(SeenFrom("10.1.0.2", At("10.1.0.1")), "10.1.0.5");
    });
  }
}

TEST_F(UdpNetwork, TwoInterfacesShareAPortNumberAndNeitherHearsTheOthers) {
  OnTwoHosts([&] {
    ASSERT_TRUE(Open("udp:near").ok());
    const auto local = *worker::OpenLink("udp:lo", owner_.environment());
    EXPECT_EQ(MustBind(*local, Address::FromIpv4(0, home_.port())), At("127.0.0.1", home_.port()));
    for (const char* host : {"127.0.0.1", "::1", "10.1.0.1"}) {
      SendText(*local, RealTime(), home_, At(host, home_.port()), host);
    }
    EXPECT_EQ(Await(1).at(0).payload, "10.1.0.1");
    EXPECT_EQ(AwaitOn(*local, 2).size(), 2U);
    const auto everywhere = *worker::OpenLink("udp", owner_.environment());
    EXPECT_TRUE(FailsWith(everywhere->Bind(Address::FromIpv4(0, home_.port())).status(), "in use"));
  });
}

TEST_F(UdpNetwork, ManyFreePortsTakeOneDescriptorEachUntilTheyNeedMore) {
  OnTwoHosts([&] {
    ASSERT_TRUE(Open("udp:near").ok());
    const auto next_descriptor = [] { return os::Descriptor(os::OpenUdpSocket()).get(); };
    for (int i = 0; i < 20; ++i) MustBind(*link_);
    const int before = next_descriptor();
    for (int i = 0; i < 20; ++i) home_ = MustBind(*link_);
    EXPECT_EQ(next_descriptor(), before + 20);
    EXPECT_EQ(SeenFrom("fd01::2"), "fd01::1");
    ExpectAnswerFrom("fd01::1");
  });
}

TEST_F(UdpNetwork, AnIpv6OnlyHostPublishesIpv6AndOneWithoutItStillOpens) {
  OnTwoHosts([&] {
    Shell("ip -4 address flush dev near");
    for (const char* device : {"udp", "udp:near"}) {
      ASSERT_TRUE(Open(device).ok());
      EXPECT_EQ(home_.WithPort(0), At("fd01::1"));
      ExpectAnswerFrom("fd01::1");
    }
    EXPECT_EQ(TroubleOf(At("10.1.0.2", 9)).kind, Kind::kNoOwnAddress);
    Shell("ip address add 10.1.0.1/24 dev near; sysctl -qw net.ipv6.conf.all.disable_ipv6=1");
    ASSERT_TRUE(Open("udp").ok());
    home_ = MustBind(*link_, base::kAnyIpv6);
    EXPECT_EQ(home_.WithPort(0), At("10.1.0.1"));
    ExpectAnswerFrom("10.1.0.1");
  });
}

TEST_F(UdpNetwork, NamesWhatTheKernelAndRoutersSay) {
  OnTwoHosts([&] {
    Shell(R"(ip route add 10.8.0.0/15 via 10.1.0.2; ip route add fd08::/15 via fd01::2
      ip route add prohibit 10.7.0.0/24; ip route add blackhole fd07::/64
      sysctl -qw net.ipv4.neigh.near.retrans_time_ms=10)");
    Afar([] {
      Shell(R"(sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
        sysctl -qw net.ipv4.icmp_ratelimit=0 net.ipv6.icmp.ratelimit=0; wire on ward
        ip route add 10.8.0.0/24 dev on mtu 576; ip route add fd08::/64 dev on mtu lock 1300
        ip route add prohibit fd09:1::/64)");
    });
    ASSERT_TRUE(Open("udp").ok());
    for (const auto& [host, kind] : {std::pair("10.6.0.1", Kind::kNoRoute),
                                     {"fd06::1", Kind::kNoRoute},
                                     {"10.9.0.1", Kind::kNoRoute},
                                     {"fd09::1", Kind::kNoRoute},
                                     {"10.7.0.1", Kind::kForbidden},
                                     {"fd07::1", Kind::kForbidden},
                                     {"fd09:1::1", Kind::kForbidden},
                                     {"10.1.0.77", Kind::kNoHost},
                                     {"10.1.0.2", Kind::kNoListener},
                                     {"fe80::2%near", Kind::kNoListener}}) {
      EXPECT_EQ(TroubleOf(At(host, 9)).kind, kind) << host;
    }
    EXPECT_EQ(TroubleOf(At("10.8.0.1", 9), 1400).max_datagram_bytes, 548);
    EXPECT_EQ(TroubleOf(At("fd08::1", 9), 1400).max_datagram_bytes, 1252);

    Shell("ip link set near mtu 1280");
    EXPECT_EQ(TroubleOf(At("fd01::2", kFarPort), 1400).max_datagram_bytes, 1232);
    Shell("ip link set near mtu 576");
    for (const char* device : {"udp", "udp:near"}) {
      ASSERT_TRUE(Open(device).ok());
      EXPECT_EQ(link_->properties().max_datagram_bytes, link::kMinDatagramBytes);
      const Address to = At("10.1.0.2", kFarPort);
      EXPECT_EQ(TroubleOf(to, 1200), (link::Trouble{to, home_.port(), Kind::kTooBig, 548}));
    }

    home_ = MustBind(*link_, At("10.1.0.1"));
    Shell("ip address del 10.1.0.1/24 dev near; ip address add 10.1.0.5/24 dev near");
    EXPECT_EQ(TroubleOf(At("10.1.0.2", 1)).kind, Kind::kNoOwnAddress);
    Shell("ip link set near down");
    home_ = MustBind(*link_, At("10.1.0.5"));
    EXPECT_EQ(TroubleOf(At("10.1.0.2", 2)).kind, Kind::kLinkDown);
  });
}

TEST_F(Udp, ADeadPeerCostsOthersNoFrameAndWakesASleeperOnce) {
  Isolated([&] {
    Shell("ip link set lo up");
    for (const char* device : {"udp", "udp:lo"}) {
      for (const char* host : {"127.0.0.1", "::1"}) {
        ASSERT_TRUE(Open(device).ok());
        std::vector<Datagram> arrived;
        for (int round = 0; round < 50; ++round) {
          if (round == 25) MustBind(*link_);
          SendText(*link_, RealTime(), home_, At(host, 9), "to nobody");
          SendText(*link_, RealTime(), home_, At(host, home_.port()), "x");
          SendText(*link_, RealTime(), home_, At(host, 9), "to nobody");
          ASSERT_EQ(Await(1).size(), 1U);
          SendText(*link_, RealTime(), home_, At(host, 9), "to nobody");
          pollfd watched{link_->PrepareSleep(RealTime()).descriptor, POLLIN};
          ASSERT_EQ(poll(&watched, 1, 20000), 1);
          int wakes = 0;
          for (; poll(&watched, 1, 0) == 1 && wakes < 9; ++wakes) {
            ReceiveInto(arrived, *link_, RealTime());
            link_->PrepareSleep(RealTime());
          }
          ASSERT_LE(wakes, 3);  // The kernel may deliver each error late.
        }
        EXPECT_EQ(owner_.counters[base::Count::kDropLinkSend], 0U);
      }
    }
  });
}

TEST_F(Udp, WarnsOnceOfAGuess) {
  Isolated([&] {
    Shell("wire one two; ip address add 10.31.0.1/24 dev one; ip address add 10.32.0.1/24 dev two");
    int warnings = 0;
    owner_.log = [&](LogLevel level, std::string_view text) {
      EXPECT_NE(text.find("is a guess"), std::string::npos) << text;
      warnings += level == LogLevel::kWarning ? 1 : 0;
    };
    for (int i = 0; i < 3; ++i) ASSERT_TRUE(Open("udp").ok());
    EXPECT_EQ(warnings, 1);
  });
}

}  // namespace
}  // namespace skua::test
