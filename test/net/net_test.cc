#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/random.h"
#include "net/icmp.h"
#include "net/neighbour_table.h"
#include "net/udp_frame.h"
#include "stations.h"

namespace skua::net {
namespace {

using namespace std::chrono_literals;

Frame DatagramToBob(const Interface& from, size_t payload_bytes, bool ecn_capable = true) {
  Frame room(HeaderTemplate::kRoomBytes + payload_bytes, std::byte{0xab});
  HeaderTemplate(from, kBob.mac, from.addresses.front().host, kBob4)
      .Write(room.data() + HeaderTemplate::kRoomBytes, payload_bytes, 1000, 2000, ecn_capable);
  const size_t bytes = from.ethernet_bytes() + kIpv4AndUdpBytes + payload_bytes;
  return {room.end() - static_cast<ptrdiff_t>(bytes), room.end()};
}

// Changes a byte of an untagged frame, and mends the IPv4 checksum.
Frame With(Frame frame, size_t at, uint8_t value) {
  frame[at] = std::byte{value};
  SetChecksum({&frame[14], 20}, 10);
  return frame;
}

FrameKind KindAtBob(const Frame& frame) { return ParseFrame(kBob, frame).kind; }

TEST(UdpFrame, HasTheStandardLayout) {
  Interface alice = kAlice;
  alice.vlan = 100;
  alice.dscp = 46;
  EXPECT_EQ(DatagramToBob(alice, 2), FromHex("020000000002020000000001810000640800"
                                             "45ba001effdf4000401126330a0000010a000002"
                                             "03e807d0000a0000abab"));
}

TEST(UdpFrame, ParsesWhatWasWrittenAtEverySize) {
  for (size_t size = 0; size <= 9188; ++size) {
    Interface alice = kAlice;
    const IpHost source = IpHost::FromIpv4(kAlice4.ipv4() + (size * 2654435761U) % 0x70000000);
    alice.addresses = {{source, 24}};
    const Frame frame = DatagramToBob(alice, size, size % 2 == 0);
    const Packet parsed = ParseFrame(kBob, frame);
    ASSERT_EQ(parsed.kind, FrameKind::kDatagram) << size;
    ASSERT_EQ(parsed.payload.size(), size);
    ASSERT_EQ(parsed.source, source);
    ASSERT_EQ(parsed.source_port, 1000);
    ASSERT_EQ(parsed.port, 2000);
    ASSERT_FALSE(parsed.congestion_mark);
    ASSERT_EQ(frame[15], std::byte(size % 2 == 0 ? kEcnCapable : 0));
  }
}

TEST(UdpFrame, IgnoresPaddingAndReportsCongestion) {
  Frame frame = With(DatagramToBob(kAlice, 3), 15, kEcnCongested);
  frame.resize(60);
  const Packet parsed = ParseFrame(kBob, frame);
  ASSERT_EQ(parsed.kind, FrameKind::kDatagram);
  EXPECT_EQ(parsed.payload.size(), 3U);
  EXPECT_TRUE(parsed.congestion_mark);
}

TEST(UdpFrame, TellsForeignFromMalformed) {
  const Frame good = DatagramToBob(kAlice, 20);
  Interface tagged = kAlice;
  tagged.vlan = 7;
  EXPECT_EQ(KindAtBob(DatagramToBob(tagged, 20)), FrameKind::kForeign);
  EXPECT_EQ(KindAtBob(With(good, 12, 0x86)), FrameKind::kForeign);  // Not IPv4.
  EXPECT_EQ(KindAtBob(With(good, 20, 0x20)), FrameKind::kForeign);  // A fragment.
  EXPECT_EQ(KindAtBob(With(good, 23, 6)), FrameKind::kForeign);     // TCP.
  EXPECT_EQ(KindAtBob(With(good, 33, 9)), FrameKind::kForeign);     // Another host.

  EXPECT_EQ(KindAtBob(With(good, 14, 0x65)), FrameKind::kMalformed);  // The version.
  EXPECT_EQ(KindAtBob(With(good, 14, 0x44)), FrameKind::kMalformed);  // The header's length.
  EXPECT_EQ(KindAtBob(With(good, 17, 49)), FrameKind::kMalformed);    // Longer than the frame.
  EXPECT_EQ(KindAtBob(With(good, 26, 127)), FrameKind::kMalformed);   // From loopback.
  EXPECT_EQ(KindAtBob(With(good, 39, 29)), FrameKind::kMalformed);    // UDP beyond the packet.
  EXPECT_EQ(KindAtBob(With(good, 39, 7)), FrameKind::kMalformed);
  Frame flipped = good;
  flipped[22] ^= std::byte{1};
  EXPECT_EQ(KindAtBob(flipped), FrameKind::kMalformed);
}

TEST(UdpFrame, NeverPointsOutsideADamagedFrame) {
  base::Random random(1);
  for (int round = 0; round < 50'000; ++round) {
    const Frame whole = With(DatagramToBob(kAlice, 40), random.Below(42), random.Next());
    const Frame frame(whole.begin(),
                      whole.end() - static_cast<ptrdiff_t>(random.Below(2) * random.Below(82)));
    const Packet parsed = ParseFrame(kBob, frame);
    if (parsed.kind == FrameKind::kForeign || parsed.kind == FrameKind::kMalformed) continue;
    ASSERT_GE(parsed.payload.data(), frame.data());
    ASSERT_LE(parsed.payload.data() + parsed.payload.size(), frame.data() + frame.size());
  }
}

TEST(UdpFrame, PredictionTakesPlainDatagramsAndNeverDisagreesWithTheParser) {
  base::Random random(2);
  size_t predicted_despite_damage = 0;
  for (int round = 0; round < 100'000; ++round) {
    Interface alice = kAlice;
    Interface bob = kBob;
    alice.vlan = bob.vlan = random.Below(2) * 7;
    alice.dscp = random.Below(64);
    DatagramPredictor predictor(bob);
    predictor.Expect(kBob4, Address::FromIpv4(kBob4.ipv4(), 0));
    Frame frame = DatagramToBob(alice, random.Below(40), random.Below(2) == 0);
    link::Incoming quick{};
    ASSERT_TRUE(predictor.Parse(frame, quick)) << round;

    frame[random.Below(bob.ethernet_bytes() + kIpv4AndUdpBytes)] = std::byte(random.Next());
    if (std::byte* ip = &frame[bob.ethernet_bytes()]; random.Below(4) != 0) {
      SetChecksum({ip, 20}, 10);
    }
    if (random.Below(4) == 0) frame.resize(random.Below(90));
    if (!predictor.Parse(frame, quick)) continue;
    ++predicted_despite_damage;
    const Packet full = ParseFrame(bob, frame);
    ASSERT_EQ(full.kind, FrameKind::kDatagram) << round;
    ASSERT_EQ(quick.payload.data(), full.payload.data()) << round;
    ASSERT_EQ(quick.payload.size(), full.payload.size()) << round;
    ASSERT_EQ(quick.source, Address::FromIpv4(full.source.ipv4(), full.source_port)) << round;
    ASSERT_EQ(quick.host.ipv4(), full.destination.ipv4()) << round;
    ASSERT_EQ(quick.port, full.port) << round;
    ASSERT_EQ(quick.congestion_mark, full.congestion_mark) << round;
  }
  EXPECT_GT(predicted_despite_damage, 0U);
}

TEST(ControlFrames, AnArpRequestGetsItsReply) {
  Frame request =
      Written([](Frame& to) { return WriteNeighbourRequest(to.data(), kAlice, kAlice4, kBob4); });
  Frame expected = FromHex(
      "ffffffffffff02000000000108060001080006040001"
      "0200000000010a0000010000000000000a000002");
  expected.resize(60);
  EXPECT_EQ(request, expected);

  const auto heard = [](base::Bytes frame) {
    const Packet packet = ParseFrame(kBob, frame);
    return packet.kind == FrameKind::kArp ? ParseNeighbourMessage(kBob, packet) : std::nullopt;
  };
  const NeighbourMessage asked = heard(request).value_or(NeighbourMessage());
  EXPECT_TRUE(asked.is_request);
  EXPECT_FALSE(
      ParseNeighbourMessage(kBob, {{base::Bytes(request).subspan(14, 27)}, FrameKind::kArp}));
  const Frame reply =
      Written([&](Frame& to) { return WriteNeighbourReply(to.data(), kBob, asked); });
  expected = FromHex(
      "02000000000102000000000208060001080006040002"
      "0200000000020a0000020200000000010a000001");
  expected.resize(60);
  EXPECT_EQ(reply, expected);

  request[22] |= std::byte{1};  // A multicast sender.
  EXPECT_FALSE(heard(request));
}

TEST(ControlFrames, OnlyASoundEchoRequestIsAnswered) {
  Frame request = With(FromHex("0200000000020200000000010800"
                               "4500001d00000000400100000a0000010a000002"
                               "080096fc0001000261"),
                       15, 0);
  const Packet icmp = ParseFrame(kBob, request);
  ASSERT_EQ(icmp.kind, FrameKind::kIcmp);
  Frame reply(request.size());
  ASSERT_EQ(WriteEchoReply(reply, kBob, icmp), reply.size());
  EXPECT_EQ(Frame(reply.begin() + 34, reply.end()), FromHex("00009efc0001000261"));
  EXPECT_EQ(WriteEchoReply(std::span(reply).subspan(1), kBob, icmp), 0U);

  const Packet answer = ParseFrame(kAlice, reply);
  ASSERT_EQ(answer.kind, FrameKind::kIcmp);
  Frame room(100);
  EXPECT_EQ(WriteEchoReply(room, kAlice, answer), 0U);
  request.back() ^= std::byte{1};
  EXPECT_EQ(WriteEchoReply(room, kBob, icmp), 0U);
}

TEST(ControlFrames, AnIcmpErrorNamesTheDatagramAndItsFate) {
  using enum link::Trouble::Kind;
  const auto refusal_of = [](const Frame& datagram) {
    return Written(
        [&](Frame& to) { return WritePortUnreachable(to, kBob, ParseFrame(kBob, datagram)); });
  };
  EXPECT_TRUE(refusal_of(DatagramToBob(kAlice, 27)).empty()) << "it would be the longer";
  EXPECT_TRUE(refusal_of(With(DatagramToBob(kAlice, 28), 0, 0xff)).empty()) << "to a group";
  Frame error = refusal_of(DatagramToBob(kAlice, 28));
  const auto read = [&](uint8_t code, uint16_t mtu = 0) {
    base::Store(&error[34], IcmpHeader{3, code, Big16(0), Big32(mtu)});
    SetChecksum(std::span(error).subspan(34), 2);
    return ParseComplaint(kAlice, ParseFrame(kAlice, error)).value_or(Complaint());
  };
  EXPECT_EQ(read(0).kind, kNoRoute);
  EXPECT_EQ(read(1).kind, kNoHost);
  EXPECT_EQ(read(13).kind, kForbidden);
  EXPECT_EQ(read(4, 1000).max_datagram_bytes, 972);
  EXPECT_EQ(read(4, 0).max_datagram_bytes, 548);
  const Complaint closed = read(3);
  EXPECT_TRUE(closed.kind == kNoListener && closed.about.destination == kBob4 &&
              closed.about.port == 2000 && closed.about.source_port == 1000);
  error.back() ^= std::byte{1};
  EXPECT_FALSE(ParseComplaint(kAlice, ParseFrame(kAlice, error)));
}

TEST(Interface, RoutesByItsOptions) {
  EXPECT_EQ(FromOptions("next_hop=02:00:00:00:0A:ff")->next_hop_mac, (Mac{2, 0, 0, 0, 10, 255}));
  const absl::StatusOr<Interface> routed = FromOptions("ip=10.0.0.1/24,gateway=10.0.0.254");
  ASSERT_TRUE(routed.ok()) << routed.status();
  EXPECT_EQ(routed->NextHop(Host("10.0.0.7")), Host("10.0.0.7"));
  EXPECT_EQ(routed->NextHop(Host("10.0.1.7")), Host("10.0.0.254"));
  EXPECT_FALSE(routed->NextHop(Host("224.0.0.1")));
  EXPECT_FALSE(kAlice.NextHop(Host("10.0.1.7")));
  EXPECT_FALSE(kAlice.NextHop(Host("10.0.0.255")));
  EXPECT_EQ(FromOptions("ip=10.0.0.0/31")->NextHop(Host("10.0.0.1")), Host("10.0.0.1"));
}

TEST(Interface, NamesTheOptionThatIsWrong) {
  for (const std::string option :
       {"ip=10.0.0.1", "ip=10.0.0/24", "ip=10.0.0.256/24", "ip=10.0.0.1/33", "ip=10.0.0.255/24",
        "ip=127.0.0.1/8", "gateway=10.0.0.1", "next_hop=02:00", "vlan=0", "vlan=4095", "dscp=64",
        "mtu=575", "mtu=x"}) {
    const std::string message(FromOptions(option).status().message());
    EXPECT_TRUE(message.starts_with(option.substr(0, option.find('=') + 1))) << message;
  }
}

TEST(NeighbourTable, BacksOffUntilAnsweredAndRefreshesWithoutAGap) {
  NeighbourTable table;
  base::Time now;
  int requests = 0;
  for (; now < base::Time(1s); now += 100us) requests += table.Find(kBob4, now).ask ? 1 : 0;
  EXPECT_EQ(requests, 11);

  table.Learn(kAlice, {false, kBob.mac, kBob4, kAlice4}, now);
  EXPECT_EQ(table.Find(kBob4, now).mac, kBob.mac);
  EXPECT_FALSE(table.Find(kBob4, now + NeighbourTable::kFreshFor - 1s).ask);
  const NeighbourTable::Answer old = table.Find(kBob4, now + NeighbourTable::kFreshFor);
  EXPECT_TRUE(old.ask);
  EXPECT_EQ(old.mac, kBob.mac);

  const Mac moved = {2, 9, 9, 9, 9, 9};
  table.Learn(kAlice, {true, moved, kBob4, kBob4}, now);
  EXPECT_EQ(table.Find(kBob4, now).mac, moved);
}

TEST(NeighbourTable, KeepsOnlyNeighboursThatConcernItAndOnlySoMany) {
  NeighbourTable table(16);
  table.Learn(kAlice, {true, kBob.mac, kBob4, Host("10.0.0.9")}, {});
  table.Learn(kAlice, {true, kBob.mac, Host("11.0.0.2"), kAlice4}, {});
  EXPECT_EQ(table.size(), 0U);
  for (uint32_t number = 0; number < 200; ++number) {
    const IpHost host = IpHost::FromIpv4(kBob4.ipv4() + number);
    table.Learn(kAlice, {true, kBob.mac, host, kAlice4}, {});
    EXPECT_LE(table.size(), 16U);
    EXPECT_TRUE(table.Find(host, {}).mac);
  }
}

}  // namespace
}  // namespace skua::net
