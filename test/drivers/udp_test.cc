// What the udp driver does beyond the contract.

#include <gtest/gtest.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <set>

#include "drivers/udp_fixture.h"
#include "emulator.h"
#include "os/address.h"
#include "os/descriptor.h"
#include "os/socket.h"

namespace skua::test {
namespace {

using namespace std::chrono_literals;

constexpr Address kLoopback = Address::FromIpv4(INADDR_LOOPBACK, 0);

struct PlainSocket {
  explicit PlainSocket(const char* host = "127.0.0.1")
      : own(base::IpHost::Parse(host).value_or(base::IpHost())),
        descriptor(socket(own.is_ipv6() ? AF_INET6 : AF_INET, SOCK_DGRAM, 0)),
        address(At(host, *os::BindSocket(descriptor.get(), own, 0))) {}

  void Set(int level, int option, int value) const {
    ASSERT_EQ(setsockopt(descriptor.get(), level, option, &value, sizeof value), 0);
  }

  // To that port of its own host.
  void SendTo(Address to, std::string_view text) const {
    const os::SocketAddress target(own, to.port());
    sendto(descriptor.get(), text.data(), text.size(), 0, target.get(), target.size());
  }

  // The size of the next arrival, and the first byte of its first control message.
  std::pair<ssize_t, int> Next() const {
    pollfd watched{descriptor.get(), POLLIN};
    poll(&watched, 1, 20000);
    alignas(cmsghdr) std::array<char, 64> control{};
    char first = 0;
    iovec room{&first, 1};  // With none, qemu-user does not receive.
    msghdr message{.msg_iov = &room,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t size = recvmsg(descriptor.get(), &message, MSG_TRUNC | MSG_DONTWAIT);
    return {size, static_cast<uint8_t>(control[CMSG_LEN(0)])};
  }

  base::IpHost own;
  os::Descriptor descriptor;
  Address address;
};

TEST_F(Udp, SendsItsClassOfServiceAndSeesEcn) {
  EXPECT_TRUE(FailsWith(Open("udp:lo,dscp=64"), "from 0 to 63"));
  ASSERT_TRUE(Open("udp:lo,dscp=26").ok());
  const PlainSocket plain;
  plain.Set(IPPROTO_IP, IP_RECVTOS, 1);
  for (const bool capable : {true, false}) {
    link::Outgoing frame{{}, plain.address, 0, home_.port(), capable, false, AsBytes("abc")};
    ASSERT_EQ(link_->Allocate({&frame.buffer, 1}), 1U);
    link_->Send(RealTime(), {&frame, 1});
    EXPECT_EQ(plain.Next(), (std::pair<ssize_t, int>(3, 26 * 4 + (capable ? IPTOS_ECN_ECT0 : 0))));
  }
  for (const int bits : {IPTOS_ECN_ECT0, IPTOS_ECN_CE}) {
    plain.Set(IPPROTO_IP, IP_TOS, bits);
    plain.SendTo(home_, "x");
    EXPECT_EQ(Await(1).at(0).congestion_mark, bits == IPTOS_ECN_CE);
  }
}

TEST_F(Udp, EachFrameKeepsItsMarkAloneInATrainAndWhenDelayed) {
  const PlainSocket plain;
  plain.Set(IPPROTO_IP, IP_RECVTOS, 1);
  for (const char* device : {"udp:lo,dscp=26", "udp:lo,dscp=26,delay=1us"}) {
    ASSERT_TRUE(Open(device).ok());
    std::vector<link::Outgoing> frames;
    for (const link::Mark mark : {link::Mark(46), link::Mark(), link::Mark(), link::Mark(8),
                                  link::Mark(8), link::Mark(0), link::Mark()}) {
      frames.push_back({{}, plain.address, 0, home_.port(), true, false, AsBytes("abc")});
      frames.back().mark = mark;
      ASSERT_EQ(link_->Allocate({&frames.back().buffer, 1}), 1U);
    }
    link_->Send(RealTime(), std::span(frames).first(1));
    link_->Send(RealTime(), std::span(frames).subspan(1));
    link_->Receive(RealTime() + 1s, {});
    for (const int dscp : {46, 26, 26, 8, 8, 0, 26}) {
      EXPECT_EQ(plain.Next(), (std::pair<ssize_t, int>(3, dscp * 4 + IPTOS_ECN_ECT0))) << device;
    }
  }
}

TEST_F(Udp, BothFamiliesHaveClassesOfServiceEcnAndTrainsOnEitherKindOfWildcard) {
  Isolated([&] {
    Shell("ip link set lo up");
    for (const char* device : {"udp,dscp=26,mtu=1500", "udp:lo,dscp=26,mtu=1500"}) {
      ASSERT_TRUE(Open(device).ok());
      for (const bool ipv6 : {false, true}) {
        SCOPED_TRACE(testing::Message() << device << (ipv6 ? " on IPv6" : ""));
        const PlainSocket plain(ipv6 ? "::1" : "127.0.0.1");
        const int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
        plain.Set(level, ipv6 ? IPV6_RECVTCLASS : IP_RECVTOS, 1);
        SendText(*link_, RealTime(), home_, plain.address, "x");
        EXPECT_EQ(plain.Next().second, 26 * 4 + IPTOS_ECN_ECT0);
        SendText(*link_, RealTime(), home_, plain.address, "x", link::Mark(46),
                 plain.address.WithPort(0));
        EXPECT_EQ(plain.Next().second, 46 * 4 + IPTOS_ECN_ECT0);
        for (const int bits : {IPTOS_ECN_ECT0, IPTOS_ECN_CE}) {
          plain.Set(level, ipv6 ? IPV6_TCLASS : IP_TOS, bits);
          plain.SendTo(home_, "x");
          EXPECT_EQ(Await(1).at(0).congestion_mark, bits == IPTOS_ECN_CE);
        }

        plain.Set(SOL_UDP, UDP_GRO, 1);
        const std::string payload(link_->properties().MaxDatagramBytes(plain.address), 'x');
        std::vector<link::Outgoing> frames(
            40, {{}, plain.address, 0, home_.port(), true, false, AsBytes(payload)});
        for (link::Outgoing& frame : frames) ASSERT_EQ(link_->Allocate({&frame.buffer, 1}), 1U);
        link_->Send(RealTime(), frames);
        EXPECT_EQ(plain.Next().first, 40 * std::ssize(payload));
        plain.Set(SOL_UDP, UDP_SEGMENT, 100);
        plain.SendTo(home_, std::string(1000, 'x'));
        EXPECT_EQ(std::ranges::count(Await(10), true, &Datagram::congestion_mark), 10);
      }
    }
  });
}

TEST_F(Udp, ABurstLeavesAsFullTrains) {
  ASSERT_TRUE(Open("udp:lo,mtu=1500").ok());
  const PlainSocket plain;
  plain.Set(SOL_UDP, UDP_GRO, 1);
  const std::string payload(1472, 'x');
  std::vector<link::Outgoing> frames(
      link_->properties().burst,
      {{}, plain.address, 0, home_.port(), true, false, AsBytes(payload)});
  for (link::Outgoing& frame : frames) ASSERT_EQ(link_->Allocate({&frame.buffer, 1}), 1U);
  link_->Send(RealTime(), frames);
  EXPECT_EQ(plain.Next().first, 44 * 1472);
  EXPECT_EQ(plain.Next().first, 44 * 1472);
}

TEST_F(Udp, FullFramesLieEndToEndAndArriveIntactWhateverLiesBetweenThem) {
  ASSERT_TRUE(Open("udp:lo,mtu=1500").ok());
  ASSERT_TRUE(link_->properties().copies_tails);
  constexpr uint32_t kFrameBytes = 1472;
  std::array<link::Buffer, 60> buffers;
  ASSERT_EQ(link_->Allocate(buffers), buffers.size());
  std::reverse(buffers.begin(), buffers.end());
  std::vector<std::string> payloads(buffers.size());
  std::vector<link::Outgoing> frames;
  for (size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_EQ(buffers[i].data, buffers[0].data + i * kFrameBytes);
    payloads[i].assign(kFrameBytes, static_cast<char>(i));
    const uint32_t head = i % 13 == 5 ? 40 : kFrameBytes;
    std::fill_n(buffers[i].data, head, static_cast<std::byte>(i));
    frames.push_back(
        {buffers[i], home_, head, home_.port(), true, false, AsBytes(payloads[i]).subspan(head)});
  }
  std::swap(frames[20], frames[30]);
  std::swap(payloads[20], payloads[30]);
  link_->Send(RealTime(), frames);
  const std::vector<Datagram> arrived = Await(frames.size());
  ASSERT_EQ(arrived.size(), frames.size());
  for (size_t i = 0; i < frames.size(); ++i) EXPECT_EQ(arrived[i].payload, payloads[i]) << i;
}

TEST_F(Udp, AfterAPauseAShortReceiveMeansThatNothingWaits) {
  ASSERT_TRUE(Open("udp:lo").ok());
  const PlainSocket plain;
  std::vector<Datagram> arrived;
  const base::Time before = RealTime();
  ReceiveInto(arrived, *link_, before);
  for (int i = 0; i < 100; ++i) plain.SendTo(home_, "x");
  plain.SendTo(plain.address, "all are through");
  plain.Next();
  EXPECT_EQ(ReceiveInto(arrived, *link_, before), 100U);
}

TEST_F(Udp, CountsOverrunsAndOversizedDatagrams) {
  if (IsEmulated()) GTEST_SKIP() << kEmulatorHidesOverruns;
  ASSERT_TRUE(Open("udp:lo,mtu=1500").ok());
  const PlainSocket plain;
  const std::string huge(60000, 'x');
  constexpr uint64_t kSent = 400;
  for (uint64_t i = 0; i < kSent; ++i) plain.SendTo(home_, huge);
  std::vector<Datagram> arrived;
  for (uint64_t i = 0; i < kSent; ++i) ReceiveInto(arrived, *link_, RealTime());
  plain.SendTo(home_, "last");
  EXPECT_EQ(Await(1).at(0).payload, "last");
  EXPECT_TRUE(arrived.empty());
  EXPECT_GT(owner_.counters[base::Count::kDropLinkOverrun], 0U);
  EXPECT_EQ(
      owner_.counters[base::Count::kDropLinkOverrun] + owner_.counters[base::Count::kDropBadFrame],
      kSent);
}

TEST_F(Udp, ServesManyPortsAndWakesAfterLongPolling) {
  ASSERT_TRUE(Open("udp:lo").ok());
  const PlainSocket plain;
  const auto wakes = [&] {
    std::vector<Datagram> none;
    for (int i = 0; i < 10000; ++i) ReceiveInto(none, *link_, RealTime());
    pollfd watched{link_->PrepareSleep(RealTime()).descriptor, POLLIN};
    plain.SendTo(home_, "x");
    return poll(&watched, 1, 20000) == 1 && Await(1).size() == 1;
  };
  EXPECT_TRUE(wakes());
  std::set<uint16_t> ports;
  while (ports.size() < 200) {
    const Address address = MustBind(*link_);
    plain.SendTo(address, "x");
    ports.insert(address.port());
  }
  for (const Datagram& datagram : Await(200)) {
    EXPECT_EQ(ports.erase(datagram.port), 1U);
    link_->Unbind(datagram.port);
  }
  EXPECT_TRUE(ports.empty());
  EXPECT_TRUE(wakes());
}

TEST_F(Udp, ChoosesTheDefaultRouteThenAnyInterfaceThenLoopback) {
  Isolated([&] {
    const auto chosen = [&] {
      return Open("udp").ok() ? base::IpHost::FromIpv4(home_.ipv4()).ToString() : "";
    };
    EXPECT_TRUE(FailsWith(Open("udp"), "ip link set lo up"));
    Shell("ip link set lo up; ip link add one type veth peer name two");
    EXPECT_EQ(chosen(), "127.0.0.1");
    EXPECT_EQ(link_->properties().max_datagram_bytes, 8972U);
    EXPECT_TRUE(FailsWith(Open("udp:one"), "one is down and has no address"));
    Shell("ip address add 10.1.0.1/24 dev one; ip address add 10.2.0.1/24 dev two");
    EXPECT_TRUE(FailsWith(Open("udp:one"), "one is down"));
    Shell("ip link set one mtu 500 up; ip link set two mtu 1400 up");
    EXPECT_TRUE(FailsWith(Open("udp:one"), "has an MTU of 500"));
    Shell(
        "ip link set one mtu 1500;"
        "timeout 9 sh -c 'until ip -br link show one | grep -q \" UP \"; do :; done'");
    EXPECT_NE(chosen(), "127.0.0.1");
    Shell("ip route add default via 10.1.0.2 metric 9; ip route add default via 10.2.0.2 metric 5");
    EXPECT_EQ(chosen(), "10.2.0.1");
    EXPECT_EQ(link_->properties().max_datagram_bytes, 1472U);
    EXPECT_EQ(link_->properties().UsualDatagramBytes(home_), 1372U);

    const Address local = MustBind(*link_, kLoopback);
    SendText(*link_, RealTime(), local, MustBind(*link_, Address::FromIpv4(0x0a010001, 0)), "x");
    EXPECT_EQ(Await(1).at(0).source, local);
    EXPECT_TRUE(FailsWith(link_->Bind(Address::FromIpv4(0x0a010002, 0)).status(),
                          "10.1.0.2 is not an address of this host"));
    ASSERT_TRUE(Open("udp:one").ok());
    EXPECT_TRUE(FailsWith(link_->Bind(kLoopback).status(), "of one, which has 10.1.0.1"));

    Shell("ip route flush exact 0/0");
    SendText(*link_, RealTime(), home_, Address::FromIpv4(0x0a030001, 9), "x");
    EXPECT_EQ(owner_.counters[base::Count::kDropNoRoute], 1U);
    EXPECT_NE(owner_.logged.find("cannot send to 10.3.0.1:9"), std::string::npos);
  });
}

TEST_F(Udp, AFullSocketIsBackPressureAndLosesNothing) {
  Isolated([&] {
    Shell("ip link set lo up; tc qdisc add dev lo root tbf rate 400mbit burst 64k limit 64m");
    ASSERT_TRUE(Open("udp:lo").ok());
    const auto frame = [](size_t number) {
      return std::to_string(number) + std::string(8000, 'x');
    };
    std::vector<Datagram> arrived;
    size_t sent = 0;
    for (; SendText(*link_, RealTime(), home_, home_, frame(sent)); ++sent) {
      if (sent == 20000) GTEST_SKIP() << "this machine is too slow to fill the socket";
      ReceiveInto(arrived, *link_, RealTime());
    }
    EXPECT_LT(link_->PrepareSleep(RealTime()).at_most, 1s);
    std::set<std::string> payloads;
    for (const Datagram& datagram : Await(sent - arrived.size())) arrived.push_back(datagram);
    for (const Datagram& datagram : arrived) payloads.insert(datagram.payload);
    for (size_t i = 0; i < sent; ++i) ASSERT_TRUE(payloads.contains(frame(i))) << i;
  });
}

}  // namespace
}  // namespace skua::test
