// packet and xdp against the kernel's own stack. interface_address_test.sh builds the network, and
// runs this on host a. Host b is a peer, and the router to all else.

#include "os/address.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include <cstdlib>
#include <fstream>
#include <optional>

#include "dpdk/port_range.h"
#include "drivers/dpdk/station.h"
#include "os/descriptor.h"

namespace skua::test {
namespace {

using Kind = link::Trouble::Kind;

TEST(PortRange, ReadsTheKernelsNotation) {
  const dpdk::PortRange range("20000\t20009\n", "80,20001-20003\n");
  EXPECT_EQ(range.size(), 10U);
  EXPECT_EQ(range.at(19), 20009);
  EXPECT_TRUE(range.is_reserved(20001) && range.is_reserved(20003) && !range.is_reserved(20004));
  EXPECT_EQ(dpdk::PortRange("", "").at(0), 32768);
}

void Shell(const std::string& command) { ASSERT_EQ(std::system(command.c_str()), 0) << command; }

// Runs `action` with this thread on host b.
auto OnHostB(const auto& action) {
  const os::Descriptor home(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
  setns(os::Descriptor(open("/run/netns/b", O_RDONLY | O_CLOEXEC)).get(), CLONE_NEWNET);
  auto result = action();
  setns(home.get(), CLONE_NEWNET);
  return result;
}

// A kernel socket on host b. Its kernel verifies our checksums.
class KernelPeer {
 public:
  explicit KernelPeer(const std::string& host) {
    socket_ = OnHostB([&] {
      os::SocketAddress own(HostOf(host), 0);
      os::Descriptor opened(socket(own.family(), SOCK_DGRAM | SOCK_NONBLOCK, 0));
      socklen_t size = own.size();
      EXPECT_EQ(bind(opened.get(), own.get(), size), 0) << host;
      getsockname(opened.get(), own.get(), &size);
      port_ = own.port();
      return opened;
    });
  }

  uint16_t port() const { return port_; }

  void Send(const std::string& host, uint16_t port, std::string_view text) const {
    const os::SocketAddress to(OnHostB([&] { return HostOf(host); }), port);
    sendto(socket_.get(), text.data(), text.size(), 0, to.get(), to.size());
  }

  // Polls `near` until a datagram has come here, and returns its source with no scope.
  std::string AwaitSource(Station& near) const {
    os::SocketAddress from;
    socklen_t size = sizeof from;
    const bool came = Eventually([&] {
      return near.Poll(), recvfrom(socket_.get(), nullptr, 0, 0, from.get(), &size) == 0;
    });
    return came ? base::IpHost::FromIpv6(&from.host().octets()).ToString() : "nothing";
  }

 private:
  os::Descriptor socket_;
  uint16_t port_ = 0;
};

class OnAVeth : public testing::Test {
 protected:
  void SetUp() override {
    const char* kind = secure_getenv("SKUA_TEST_KIND");
    if (kind == nullptr) GTEST_SKIP() << "needs interface_address_test.sh";
    kind_ = kind;
  }

  std::string Device(const std::string& options = "") const { return kind_ + ":skua-a" + options; }

  // The peer asks `host`, and gets its answers from there: the first perhaps by way of the kernel,
  // and the others by the wire.
  static void ExpectAnswers(Station& near, const std::string& peer_host, const std::string& host) {
    const KernelPeer peer(peer_host);
    const base::IpHost asked =
        base::IpHost::FromIpv6(&HostOf(host.substr(0, host.find('%'))).octets());
    for (size_t round = 0; round < 20; ++round) {
      peer.Send(host, near.address.port(), "question");
      link::Incoming got{};
      ASSERT_TRUE(Eventually([&] {
        return near.link->Receive(RealTime(), {&got, 1}) == 1;
      })) << host;
      EXPECT_EQ(near.owner.hosts.Find(got.host).value_or(base::IpHost()).octets(), asked.octets());
      const std::string answer = Pattern(round, round * 71);
      link::Outgoing frame{.destination = got.source,
                           .source_port = got.port,
                           .tail = AsBytes(answer),
                           .source_host = got.host};
      ASSERT_EQ(near.link->Allocate({&frame.buffer, 1}), 1U);
      near.link->Send(RealTime(), {&frame, 1});
      ASSERT_EQ(peer.AwaitSource(near), asked.ToString());
    }
  }

  static std::string SourceTo(Station& near, const std::string& host) {
    const KernelPeer peer(host);
    near.Send(Named(host, peer.port()), "unasked");
    return peer.AwaitSource(near);
  }

  static void ExpectTroublesFromTheRouter(Station& near) {
    for (const auto& [host, kind] : {std::pair("10.77.0.2", Kind::kNoListener),
                                     {"fd77::2", Kind::kNoListener},
                                     {"10.79.0.1", Kind::kForbidden},
                                     {"fd79::1", Kind::kForbidden},
                                     {"fd80::1", Kind::kNoRoute}}) {
      EXPECT_EQ(near.TroubleOf(Named(host, 9), 100).kind, kind) << host;
    }
    EXPECT_EQ(near.TroubleOf(Named("10.78.0.9", 9), 1400).max_datagram_bytes, 1300 - 28);
    EXPECT_EQ(near.TroubleOf(Named("fd78::9", 9), 1400).max_datagram_bytes, 1300 - 48);
  }

  std::string kind_;
};

TEST_F(OnAVeth, AWildcardAnswersFromEveryAddressAndOtherwiseFollowsTheRoutes) {
  Station near(Device());
  ASSERT_EQ(near.address, Named("10.77.0.1", near.address.port())) << near.status;
  ExpectAnswers(near, "10.77.0.2", "10.77.0.1");
  ExpectAnswers(near, "10.77.0.2", "10.77.0.11");
  ExpectAnswers(near, "fd77::2", "fd77::1");
  ExpectAnswers(near, "fd77::2", "fd76::1");
  ExpectAnswers(near, "fe80::2%skua-b", "fe80::1%skua-b");
  EXPECT_EQ(SourceTo(near, "10.76.0.2"), "10.76.0.1");
  EXPECT_EQ(SourceTo(near, "fd76::2"), "fd76::1");
  EXPECT_EQ(SourceTo(near, "fd77::2"), "fd77::1");
  EXPECT_TRUE(MustBind(*near.link, base::kAnyIpv6).is_ipv6());
  ExpectTroublesFromTheRouter(near);

  // A port that names its host has only that one.
  near.address = MustBind(*near.link, Named("10.77.0.11", 0));
  KernelPeer("10.77.0.2").Send("10.77.0.1", near.address.port(), "astray");
  ExpectAnswers(near, "10.77.0.2", "10.77.0.11");
  EXPECT_EQ(SourceTo(near, "10.76.0.2"), "10.77.0.11");
  EXPECT_EQ(near.TroubleOf(Named("fd77::2", 9), 10).kind, Kind::kNoOwnAddress);
}

TEST_F(OnAVeth, FollowsTheInterfacesAddressesRoutesAndMtu) {
  Station near(Device());
  Shell("ip address add fd75::1/64 dev skua-a nodad && ip address add 10.75.0.1/24 dev skua-a");
  const Address added = MustBind(*near.link, Named("10.75.0.1", 0));
  ExpectAnswers(near, "fd77::2", "fd75::1");
  ExpectAnswers(near, "10.77.0.2", "10.75.0.1");

  Shell("ip route add 10.76.0.2 via 10.77.0.2 src 10.77.0.11");
  EXPECT_TRUE(Eventually([&] { return SourceTo(near, "10.76.0.2") == "10.77.0.11"; }));
  Shell("ip route replace unreachable 10.76.0.2");
  EXPECT_EQ(near.TroubleOf(
                    Named("10.76.0.2", 9), 10, [] {}, Kind::kNoRoute)
                .kind,
            Kind::kNoRoute);

  Shell("ip link set skua-a mtu 1400");
  const KernelPeer peer("10.77.0.2");
  EXPECT_EQ(near.TroubleOf(Named("10.77.0.2", peer.port()), 1472).max_datagram_bytes, 1372);
  Shell(
      "ip link set skua-a mtu 1500 && ip route del 10.76.0.2 && "
      "ip address del fd75::1/64 dev skua-a && ip address del 10.75.0.1/24 dev skua-a");
  near.address = added;
  EXPECT_EQ(near.TroubleOf(
                    Named("10.77.0.2", peer.port()), 10, [] {}, Kind::kNoOwnAddress)
                .kind,
            Kind::kNoOwnAddress);
}

TEST_F(OnAVeth, AddressesOfItsOwnAreAWholeStack) {
  Station near(Device(",ip=10.77.0.9/24|fd77::9/64|fe80::9/64,gateway=10.77.0.2|fe80::2"));
  ASSERT_TRUE(near.status.ok()) << near.status;
  ExpectAnswers(near, "fd77::2", "fd77::9");
  ExpectAnswers(near, "fd76::2", "fd77::9");
  ExpectAnswers(near, "fe80::2%skua-b", "fe80::9%skua-b");
  ExpectAnswers(near, "10.76.0.2", "10.77.0.9");
  ExpectTroublesFromTheRouter(near);

  std::atomic<bool> done = false;
  std::thread kernel([&] {
    Shell("ip netns exec b ping -q -c 1 -s 1452 -w 20 fd77::9 >/dev/null");
    for (const char* host : {"10.77.0.9", "fd77::9"}) {
      const os::SocketAddress to(HostOf(host), 9);
      const auto caller =
          OnHostB([&] { return os::Descriptor(socket(to.family(), SOCK_DGRAM, 0)); });
      ASSERT_EQ(connect(caller.get(), to.get(), to.size()), 0);
      send(caller.get(), Pattern(1, 100).data(), 100, 0);
      EXPECT_TRUE(BecomesReadable(caller.get(), 20'000));
      EXPECT_TRUE(recv(caller.get(), nullptr, 0, MSG_DONTWAIT) < 0 && errno == ECONNREFUSED)
          << host;
    }
    done = true;
  });
  EXPECT_TRUE(Eventually([&] { return near.Poll(), done.load(); }));
  kernel.join();
}

TEST_F(OnAVeth, FreePortsKeepToTheKernelsRangeUntilItIsUsedUp) {
  std::ofstream("/proc/sys/net/ipv4/ip_local_port_range") << "20000 20003";
  std::ofstream("/proc/sys/net/ipv4/ip_local_reserved_ports") << "20001-20002";
  for (const char* options : {"", ",ip=10.77.0.9/24"}) {
    const Station near(Device(options));
    ASSERT_TRUE(near.status.ok()) << near.status;
    EXPECT_EQ(near.address.port() + MustBind(*near.link).port(), 20000 + 20003);
    EXPECT_TRUE(FailsWith(near.link->Bind({}).status(), "ip_local_port_range"));
    EXPECT_EQ(MustBind(*near.link, Address().WithPort(20001)).port(), 20001);
  }
  std::ofstream("/proc/sys/net/ipv4/ip_local_port_range") << "32768 60999";
}

}  // namespace
}  // namespace skua::test
