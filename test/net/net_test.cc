#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/random.h"
#include "net/arp_table.h"
#include "net/control_frames.h"
#include "net/interface.h"
#include "net/udp_frame.h"

namespace skua::net {
namespace {

using namespace std::chrono_literals;
using Frame = std::vector<std::byte>;

constexpr Interface kAlice{.mac = {2, 0, 0, 0, 0, 1}, .host = 0x0a000001, .prefix_bits = 24};
constexpr Interface kBob{.mac = {2, 0, 0, 0, 0, 2}, .host = 0x0a000002, .prefix_bits = 24};

Frame FromHex(const std::string& hex) {
  Frame frame;
  for (size_t at = 0; at < hex.size(); at += 2) {
    frame.push_back(static_cast<std::byte>(std::stoi(hex.substr(at, 2), nullptr, 16)));
  }
  return frame;
}

Frame DatagramToBob(const Interface& from, size_t payload_bytes, bool ecn_capable = true) {
  Frame room(HeaderTemplate::kRoomBytes + payload_bytes, std::byte{0xab});
  HeaderTemplate(from, kBob.mac, kBob.host)
      .Write(room.data() + HeaderTemplate::kRoomBytes, payload_bytes, 1000, 2000, ecn_capable);
  const size_t bytes = from.ethernet_bytes() + kIpv4AndUdpBytes + payload_bytes;
  return {room.end() - static_cast<ptrdiff_t>(bytes), room.end()};
}

// Changes a byte of an untagged frame, and mends the IPv4 checksum.
Frame With(Frame frame, size_t at, uint8_t value) {
  frame[at] = std::byte{value};
  base::Store(&frame[24], Big16(0));
  base::Store(&frame[24], Big16(InternetChecksum({&frame[14], 20})));
  return frame;
}

FrameKind KindAtBob(const Frame& frame) {
  link::Incoming parsed{};
  return ParseFrame(kBob, frame, parsed);
}

absl::StatusOr<Interface> FromOptions(const std::string& options) {
  Interface interface;
  const absl::Status status =
      interface.ApplyOptions(*link::DeviceSpec::Parse("packet:x," + options));
  if (!status.ok()) return status;
  return interface;
}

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
    alice.host += (size * 2654435761U) % 0x70000000;
    const Frame frame = DatagramToBob(alice, size, size % 2 == 0);
    link::Incoming parsed{};
    ASSERT_EQ(ParseFrame(kBob, frame, parsed), FrameKind::kDatagram) << size;
    ASSERT_EQ(parsed.payload.size(), size);
    ASSERT_EQ(parsed.source, Address::FromIpv4(alice.host, 1000));
    ASSERT_EQ(parsed.port, 2000);
    ASSERT_FALSE(parsed.congestion_mark);
    ASSERT_EQ(frame[15], std::byte(size % 2 == 0 ? kEcnCapable : 0));
  }
}

TEST(UdpFrame, IgnoresPaddingAndReportsCongestion) {
  Frame frame = With(DatagramToBob(kAlice, 3), 15, kEcnCongested);
  frame.resize(60);
  link::Incoming parsed{};
  ASSERT_EQ(ParseFrame(kBob, frame, parsed), FrameKind::kDatagram);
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
    link::Incoming parsed{};
    const FrameKind kind = ParseFrame(kBob, frame, parsed);
    if (kind == FrameKind::kForeign || kind == FrameKind::kMalformed) continue;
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
    const DatagramPredictor predictor(bob);
    Frame frame = DatagramToBob(alice, random.Below(40), random.Below(2) == 0);
    link::Incoming quick{};
    ASSERT_TRUE(predictor.Parse(frame, quick)) << round;

    frame[random.Below(bob.ethernet_bytes() + kIpv4AndUdpBytes)] = std::byte(random.Next());
    if (std::byte* ip = &frame[bob.ethernet_bytes()]; random.Below(4) != 0) {
      base::Store(ip + 10, Big16(0));
      base::Store(ip + 10, Big16(InternetChecksum({ip, 20})));
    }
    if (random.Below(4) == 0) frame.resize(random.Below(90));
    if (!predictor.Parse(frame, quick)) continue;
    ++predicted_despite_damage;
    link::Incoming full{};
    ASSERT_EQ(ParseFrame(bob, frame, full), FrameKind::kDatagram) << round;
    ASSERT_EQ(quick.payload.data(), full.payload.data()) << round;
    ASSERT_EQ(quick.payload.size(), full.payload.size()) << round;
    ASSERT_EQ(quick.source, full.source) << round;
    ASSERT_EQ(quick.port, full.port) << round;
    ASSERT_EQ(quick.congestion_mark, full.congestion_mark) << round;
  }
  EXPECT_GT(predicted_despite_damage, 0U);
}

TEST(ControlFrames, AnArpRequestGetsItsReply) {
  Frame request(kArpFrameBytes);
  WriteArpRequest(request.data(), kAlice, kBob.host);
  Frame expected = FromHex(
      "ffffffffffff02000000000108060001080006040001"
      "0200000000010a0000010000000000000a000002");
  expected.resize(kArpFrameBytes);
  EXPECT_EQ(request, expected);

  link::Incoming parsed{};
  ASSERT_EQ(ParseFrame(kBob, request, parsed), FrameKind::kArp);
  const Arp asked = ParseArp(parsed.payload).value_or(Arp{});
  EXPECT_TRUE(asked.is_request);
  EXPECT_FALSE(ParseArp(parsed.payload.first(27)));
  Frame reply(kArpFrameBytes);
  WriteArpReply(reply.data(), kBob, asked);
  expected = FromHex(
      "02000000000102000000000208060001080006040002"
      "0200000000020a0000020200000000010a000001");
  expected.resize(kArpFrameBytes);
  EXPECT_EQ(reply, expected);

  request[22] |= std::byte{1};  // A multicast sender.
  EXPECT_FALSE(ParseArp(parsed.payload));
}

TEST(ControlFrames, OnlyASoundEchoRequestIsAnswered) {
  Frame request = With(FromHex("0200000000020200000000010800"
                               "4500001d00000000400100000a0000010a000002"
                               "080096fc0001000261"),
                       15, 0);
  link::Incoming icmp{};
  ASSERT_EQ(ParseFrame(kBob, request, icmp), FrameKind::kIcmp);
  Frame reply(request.size());
  ASSERT_EQ(WriteEchoReply(reply, kBob, request, icmp), reply.size());
  EXPECT_EQ(Frame(reply.begin() + 34, reply.end()), FromHex("00009efc0001000261"));
  EXPECT_EQ(WriteEchoReply(std::span(reply).subspan(1), kBob, request, icmp), 0U);

  link::Incoming answer{};
  ASSERT_EQ(ParseFrame(kAlice, reply, answer), FrameKind::kIcmp);
  Frame room(100);
  EXPECT_EQ(WriteEchoReply(room, kAlice, reply, answer), 0U);
  request.back() ^= std::byte{1};
  EXPECT_EQ(WriteEchoReply(room, kBob, request, icmp), 0U);
}

TEST(Interface, RoutesByItsOptions) {
  EXPECT_EQ(FromOptions("next_hop=02:00:00:00:0A:ff")->next_hop_mac, (Mac{2, 0, 0, 0, 10, 255}));
  const absl::StatusOr<Interface> routed = FromOptions("ip=10.0.0.1/24,gateway=10.0.0.254");
  ASSERT_TRUE(routed.ok()) << routed.status();
  EXPECT_EQ(routed->NextHop(0x0a000007), 0x0a000007U);
  EXPECT_EQ(routed->NextHop(0x0a000107), 0x0a0000feU);
  EXPECT_FALSE(routed->NextHop(0xe0000001));
  EXPECT_FALSE(kAlice.NextHop(0x0a000107));
  EXPECT_FALSE(kAlice.NextHop(0x0a0000ff));
  EXPECT_EQ(FromOptions("ip=10.0.0.0/31")->NextHop(0x0a000001), 0x0a000001U);
}

TEST(Interface, NamesTheOptionThatIsWrong) {
  for (const std::string option :
       {"ip=10.0.0.1", "ip=10.0.0/24", "ip=10.0.0.256/24", "ip=10.0.0.1/33", "ip=10.0.0.255/24",
        "ip=127.0.0.1/8", "gateway=10.0.0.1", "next_hop=02:00", "vlan=0", "vlan=4095", "dscp=64",
        "mtu=576", "mtu=x"}) {
    const std::string message(FromOptions(option).status().message());
    EXPECT_TRUE(message.starts_with(option.substr(0, option.find('=') + 1))) << message;
  }
}

TEST(ArpTable, BacksOffUntilAnsweredAndRefreshesWithoutAGap) {
  ArpTable table;
  base::Time now;
  int requests = 0;
  for (; now < base::Time(1s); now += 100us) requests += table.Find(kBob.host, now).ask ? 1 : 0;
  EXPECT_EQ(requests, 11);

  table.Learn(kAlice, {false, kBob.mac, kBob.host, kAlice.host}, now);
  EXPECT_EQ(table.Find(kBob.host, now).mac, kBob.mac);
  EXPECT_FALSE(table.Find(kBob.host, now + ArpTable::kFreshFor - 1s).ask);
  const ArpTable::Answer old = table.Find(kBob.host, now + ArpTable::kFreshFor);
  EXPECT_TRUE(old.ask);
  EXPECT_EQ(old.mac, kBob.mac);

  const Mac moved = {2, 9, 9, 9, 9, 9};
  table.Learn(kAlice, {true, moved, kBob.host, kBob.host}, now);
  EXPECT_EQ(table.Find(kBob.host, now).mac, moved);
}

TEST(ArpTable, KeepsOnlyNeighboursThatConcernItAndOnlySoMany) {
  ArpTable table(16);
  table.Learn(kAlice, {true, kBob.mac, kBob.host, 0x0a000009}, {});
  table.Learn(kAlice, {true, kBob.mac, 0x0b000002, kAlice.host}, {});
  EXPECT_EQ(table.size(), 0U);
  for (uint32_t host = kBob.host; host < kBob.host + 200; ++host) {
    table.Learn(kAlice, {true, kBob.mac, host, kAlice.host}, {});
    EXPECT_LE(table.size(), 16U);
    EXPECT_TRUE(table.Find(host, {}).mac);
  }
}

}  // namespace
}  // namespace skua::net
