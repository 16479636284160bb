#include <gtest/gtest.h>

#include "base/random.h"
#include "net/icmp.h"
#include "net/neighbour_frames.h"
#include "net/udp6_frame.h"
#include "stations.h"

namespace skua::net {
namespace {

using Kind = link::Trouble::Kind;

constexpr size_t kIpAt = sizeof(EthernetHeader);
constexpr size_t kMessageAt = kIpAt + sizeof(Ipv6Header);

// RFC 8200's, a byte at a time, for an untagged frame. Zero if its checksum is right.
uint16_t PlainChecksum(const Frame& frame) {
  uint32_t sum = frame.size() - kMessageAt + std::to_integer<uint32_t>(frame[kIpAt + 6]);
  for (size_t at = kIpAt + 8; at < frame.size(); ++at) {
    sum += std::to_integer<uint32_t>(frame[at]) << (at % 2 == 0 ? 8U : 0U);
  }
  while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
  return ~sum;
}

// Changes a byte of an ICMPv6 frame, and mends the checksum.
Frame IcmpWith(Frame frame, size_t at, uint8_t value) {
  frame[at] = std::byte{value};
  base::Store(&frame[kMessageAt + 2], Big16(0));
  base::Store(&frame[kMessageAt + 2], Big16(PlainChecksum(frame)));
  return frame;
}

// The last `tail_bytes` of the payload are summed apart, as those of a zero-copy send are.
Frame Ipv6ToBob(const Interface& from, const Frame& payload, size_t tail_bytes = 0) {
  Frame room(Ipv6HeaderTemplate::kRoomBytes + payload.size());
  std::byte* start = room.data() + Ipv6HeaderTemplate::kRoomBytes;
  std::copy_n(payload.begin(), payload.size() - tail_bytes, start);
  Ipv6HeaderTemplate(from, kBob.mac, kAlice6, kBob6).Write(start, payload.size(), 1000, 2000, true);
  FinishUdpChecksum(start, payload.size() - tail_bytes, base::Bytes(payload).last(tail_bytes));
  std::ranges::copy(payload, start);
  return {start - kIpv6AndUdpBytes - from.ethernet_bytes(), start + payload.size()};
}

std::optional<NeighbourMessage> HeardBy(const Interface& interface, const Frame& frame) {
  const Packet packet = ParseFrame(interface, frame);
  if (packet.kind != FrameKind::kDiscovery) return std::nullopt;
  return ParseNeighbourMessage(interface, packet);
}

Frame Solicitation() {
  return Written(
      [](Frame& to) { return WriteNeighbourRequest(to.data(), kAlice, kAlice6, kBob6); });
}

TEST(Ipv6Frame, HasTheStandardLayoutAndTakesAMark) {
  Interface alice = kAlice;
  alice.dscp = 46;
  Frame frame = Ipv6ToBob(alice, FromHex("abab"));
  EXPECT_EQ(frame, FromHex("02000000000202000000000186dd6bad5c0a000a1140"
                           "fd000000000000000000000000000001fd000000000000000000000000000002"
                           "03e807d0000a4e72abab"));
  ApplyIpv6Mark(&frame[kIpAt + kIpv6AndUdpBytes], link::Mark(8));
  EXPECT_EQ(base::Load<Big32>(&frame[kIpAt]).value(), 0x622d5c0aU);
}

TEST(Ipv6Frame, HasARightChecksumAtEverySizeHoweverItIsSplit) {
  base::Random random(1);
  for (size_t size = 0; size <= 9168; size += size < 300 ? 1 : 97) {
    Frame payload(size, std::byte{0xff});
    if (size % 5 != 0) std::ranges::generate(payload, [&] { return std::byte(random.Next()); });
    const Frame frame = Ipv6ToBob(kAlice, payload, random.Below(2) * random.Below(size + 1));
    ASSERT_EQ(PlainChecksum(frame), 0) << size;
    const Packet parsed = ParseFrame(kBob, frame);
    ASSERT_EQ(parsed.kind, FrameKind::kDatagram) << size;
    ASSERT_TRUE(std::ranges::equal(parsed.payload, payload));
    ASSERT_EQ(parsed.source, kAlice6);
  }
}

TEST(Ipv6Frame, SendsASumOfZeroAsAllOnesAndRefusesNone) {
  Frame frame = Ipv6ToBob(kAlice, FromHex("fa1d"));
  EXPECT_EQ(base::Load<uint16_t>(&frame[kMessageAt + 6]), 0xffff);
  base::Store(&frame[kMessageAt + 6], uint16_t{0});
  EXPECT_EQ(ParseFrame(kBob, frame).kind, FrameKind::kMalformed);
}

TEST(Ipv6Frame, DoesNotPassForIpv4AndGivesLinkLocalHostsTheirScope) {
  const auto with_host = [](size_t at, const IpHost& host) {
    Frame frame = Ipv6ToBob(kAlice, {});
    base::Store(&frame[kIpAt + at], host.octets());
    return frame;
  };
  for (const char* source : {"10.0.0.1", "::", "::1", "ff02::1"}) {
    EXPECT_EQ(ParseFrame(kBob, with_host(8, Host(source))).kind, FrameKind::kMalformed) << source;
  }
  EXPECT_EQ(ParseFrame(kBob, with_host(24, kBob4)).kind, FrameKind::kForeign);
  EXPECT_EQ(ParseFrame(kBob, with_host(24, AllNodes())).kind, FrameKind::kForeign);
  Interface bob = kBob;
  bob.SetScope(7);
  EXPECT_EQ(ParseFrame(bob, with_host(8, Host("fe80::1"))).source.scope(), 7U);
}

TEST(Ipv6Frame, PredictionTakesPlainDatagramsAndNeverDisagreesWithTheParser) {
  base::Random random(2);
  base::HostCache hosts;
  for (int round = 0; round < 50'000; ++round) {
    Interface alice = kAlice;
    Interface bob = kBob;
    alice.vlan = bob.vlan = random.Below(2) * 7;
    alice.dscp = random.Below(64);
    Ipv6Predictor predictor(bob, hosts);
    Frame frame = Ipv6ToBob(alice, Frame(random.Below(40)));
    link::Incoming quick{};
    ASSERT_FALSE(predictor.Parse(frame, quick));
    predictor.Expect(kBob6, hosts.Note(kBob6, 0));
    ASSERT_TRUE(predictor.Parse(frame, quick)) << round;

    frame[random.Below(bob.ethernet_bytes() + kIpv6AndUdpBytes)] = std::byte(random.Next());
    if (random.Below(4) == 0) frame.resize(random.Below(110));
    const Packet full = ParseFrame(bob, frame);
    if (!predictor.Parse(frame, quick)) continue;
    ASSERT_EQ(full.kind, FrameKind::kDatagram) << round;
    ASSERT_EQ(quick.payload.data(), full.payload.data()) << round;
    ASSERT_EQ(quick.payload.size(), full.payload.size()) << round;
    ASSERT_EQ(hosts.Find(quick.source), full.source) << round;
    ASSERT_EQ(quick.source.port(), full.source_port) << round;
    ASSERT_EQ(quick.port, full.port) << round;
    ASSERT_FALSE(full.congestion_mark) << round;
  }
}

TEST(Discovery, ASolicitationGoesToItsGroupAndGetsItsAdvertisement) {
  const Frame request = Solicitation();
  EXPECT_EQ(Frame(request.begin(), request.begin() + 6), FromHex("3333ff000002"));
  EXPECT_EQ(PlainChecksum(request), 0);
  EXPECT_EQ(ParseFrame(kAlice, request).kind, FrameKind::kForeign);
  const NeighbourMessage asked = HeardBy(kBob, request).value_or(NeighbourMessage());
  EXPECT_TRUE(asked.is_request && asked.sender_host == kAlice6 && asked.target_host == kBob6);

  const Frame reply =
      Written([&](Frame& to) { return WriteNeighbourReply(to.data(), kBob, asked); });
  const NeighbourMessage answer = HeardBy(kAlice, reply).value_or(asked);
  EXPECT_TRUE(!answer.is_request && answer.sender_host == kBob6 && answer.sender_mac == kBob.mac);
}

TEST(Discovery, RefusesWhatIsUnsoundOrHasPassedARouter) {
  const Frame good = Solicitation();
  EXPECT_FALSE(HeardBy(kBob, IcmpWith(good, kIpAt + 7, 254)));
  EXPECT_FALSE(HeardBy(kBob, IcmpWith(good, kMessageAt + 1, 1)));     // The code.
  EXPECT_FALSE(HeardBy(kBob, IcmpWith(good, kMessageAt + 8, 0xff)));  // A group as the target.
  EXPECT_FALSE(HeardBy(kBob, IcmpWith(good, kMessageAt + 25, 0)));    // The option's length.
  EXPECT_FALSE(HeardBy(kBob, IcmpWith(good, kMessageAt + 25, 2)));
  EXPECT_FALSE(HeardBy(kBob, IcmpWith(good, kMessageAt + 26, 1)));  // A group as the station.
  Frame flipped = good;
  flipped.back() ^= std::byte{2};
  EXPECT_FALSE(HeardBy(kBob, flipped));
}

TEST(Discovery, DefendsItsAddressToAllNodes) {
  const Frame probe = IcmpWith(IcmpWith(Solicitation(), kIpAt + 8, 0), kIpAt + 23, 0);
  const NeighbourMessage asked = HeardBy(kBob, probe).value_or(NeighbourMessage());
  ASSERT_TRUE(asked.is_request);
  const Frame reply =
      Written([&](Frame& to) { return WriteNeighbourReply(to.data(), kBob, asked); });
  EXPECT_EQ(ParseFrame(kAlice, reply).destination, AllNodes());
  EXPECT_TRUE(HeardBy(kAlice, reply));
}

TEST(Icmpv6, AnErrorNamesTheDatagramAndItsFate) {
  const auto refusal_of = [](size_t payload_bytes) {
    const Frame datagram = Ipv6ToBob(kAlice, Frame(payload_bytes));
    return Written(
        [&](Frame& to) { return WritePortUnreachable(to, kBob, ParseFrame(kBob, datagram)); });
  };
  const auto read = [](const Frame& frame) {
    return ParseComplaint(kAlice, ParseFrame(kAlice, frame)).value_or(Complaint());
  };
  EXPECT_TRUE(refusal_of(47).empty()) << "it would be the longer";
  const Frame refusal = refusal_of(48);
  const Complaint complaint = read(refusal);
  EXPECT_EQ(complaint.kind, Kind::kNoListener);
  EXPECT_EQ(complaint.about.destination, kBob6);
  EXPECT_EQ(std::pair(complaint.about.source_port, complaint.about.port),
            (std::pair<uint16_t, uint16_t>(1000, 2000)));
  EXPECT_EQ(read(IcmpWith(refusal, kMessageAt + 1, 0)).kind, Kind::kNoRoute);
  EXPECT_EQ(read(IcmpWith(refusal, kMessageAt + 1, 1)).kind, Kind::kForbidden);
  EXPECT_EQ(read(IcmpWith(refusal, kMessageAt + 1, 3)).kind, Kind::kNoHost);
  EXPECT_EQ(read(IcmpWith(refusal, kMessageAt + 8 + 23, 9)).kind, Kind::kNone) << "not ours";

  const Frame too_big = IcmpWith(refusal, kMessageAt, 2);
  EXPECT_EQ(read(IcmpWith(too_big, kMessageAt + 6, 6)).max_datagram_bytes, 6 * 256 - 48);
  EXPECT_EQ(read(too_big).max_datagram_bytes, 1280 - 48);
}

TEST(Interface, TakesBothFamiliesAndPicksASourceForEach) {
  const absl::StatusOr<Interface> both =
      FromOptions("ip=10.0.0.1/24|fe80::1/64|fd00::1/64|fd01::1/64,gateway=fe80::99|10.0.0.254");
  ASSERT_TRUE(both.ok()) << both.status();
  EXPECT_EQ(both->NextHop(Host("fd01::7")), Host("fd01::7"));
  EXPECT_EQ(both->NextHop(Host("fd02::7")), Host("fe80::99"));
  EXPECT_EQ(both->NextHop(Host("10.9.0.1")), Host("10.0.0.254"));
  EXPECT_FALSE(both->NextHop(Host("fe80::7%9"))) << "another interface's";
  EXPECT_FALSE(both->NextHop(Host("ff02::1")));
  for (const auto& [to, from] : {std::pair("fd01::7", "fd01::1"),
                                 {"fd02::7", "fd00::1"},
                                 {"fe80::7", "fe80::1"},
                                 {"10.9.0.1", "10.0.0.1"}}) {
    EXPECT_EQ(both->SourceFor(Host(to)), Host(from)) << to;
  }
  EXPECT_FALSE(FromOptions("ip=fd00::1/64")->SourceFor(kBob4));
  for (const char* wrong :
       {"ip=fd00::1/129", "ip=ff02::1/64", "ip=fd00::1/64|fd00::1/64", "ip=fd00::1/64,mtu=1279",
        "ip=10.0.0.1/24,gateway=fe80::1", "ip=fd00::1/64,gateway=fd01::1",
        "ip=fd00::1/64,gateway=fd00::2|fd00::3"}) {
    EXPECT_FALSE(FromOptions(wrong).ok()) << wrong;
  }
}

}  // namespace
}  // namespace skua::net
