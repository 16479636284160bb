#include "net/frame.h"

#include <netinet/icmp6.h>

#include <algorithm>

#include "net/checksum.h"

namespace skua::net {
namespace {

// Takes the payload for a UDP header and what follows it.
FrameKind ParseUdp(Packet& parsed) {
  const auto udp = base::Load<UdpHeader>(parsed.payload.data());
  const size_t bytes = udp.total_bytes.value();
  if (bytes < sizeof udp || bytes > parsed.payload.size() ||
      (parsed.source.is_ipv6() && udp.checksum.value() == 0)) {
    return FrameKind::kMalformed;
  }
  parsed.payload = parsed.payload.subspan(sizeof udp, bytes - sizeof udp);
  parsed.source_port = udp.source_port.value();
  parsed.port = udp.destination_port.value();
  return FrameKind::kDatagram;
}

// `packet` is at least a header long.
FrameKind ParseIpv4(const Interface& interface, base::Bytes packet, Packet& parsed) {
  const auto ip = base::Load<Ipv4Header>(packet.data());
  parsed.source = IpHost::FromIpv4(ip.source.value());
  parsed.destination = IpHost::FromIpv4(ip.destination.value());
  if (!interface.Owns(parsed.destination) || (ip.fragment.value() & kFragmentMask) != 0) {
    return FrameKind::kForeign;
  }
  const size_t header_bytes = size_t{ip.version_and_words & 0xfU} * 4;
  const size_t total_bytes = ip.total_bytes.value();
  if (ip.version_and_words >> 4U != 4 || header_bytes < sizeof ip || total_bytes > packet.size() ||
      total_bytes < header_bytes + sizeof(UdpHeader) || !IsUnicast(parsed.source) ||
      !HasRightChecksum(packet.first(header_bytes))) {
    return FrameKind::kMalformed;
  }
  parsed.whole = packet.first(total_bytes);
  parsed.payload = parsed.whole.subspan(header_bytes);
  parsed.hop_limit = ip.time_to_live;
  parsed.congestion_mark = (ip.traffic_class & kEcnCongested) == kEcnCongested;
  if (ip.protocol == kProtocolUdp) return ParseUdp(parsed);
  return ip.protocol == kProtocolIcmp ? FrameKind::kIcmp : FrameKind::kForeign;
}

bool IsDiscoveryGroup(const Interface& interface, const IpHost& group) {
  return std::ranges::any_of(interface.addresses, [&](const OwnAddress& own) {
    return own.host.is_ipv6() && (group == AllNodes() || group == SolicitedNodes(own.host));
  });
}

FrameKind ParseIpv6(const Interface& interface, base::Bytes packet, Packet& parsed) {
  if (packet.size() < sizeof(Ipv6Header)) return FrameKind::kMalformed;
  const auto ip = base::Load<Ipv6Header>(packet.data());
  parsed.source = IpHost::FromIpv6(ip.source.data(), interface.scope);
  parsed.destination = IpHost::FromIpv6(ip.destination.data(), interface.scope);
  const bool to_us = parsed.destination.is_ipv6() && interface.Owns(parsed.destination);
  if ((!to_us && !IsDiscoveryGroup(interface, parsed.destination)) ||
      (ip.next_header != kProtocolUdp && ip.next_header != kProtocolIcmpv6)) {
    return FrameKind::kForeign;
  }
  const uint32_t first = ip.version_class_and_label.value();
  const size_t total_bytes = sizeof ip + ip.payload_bytes.value();
  // A mapped source would pass for an IPv4 host.
  if (first >> 28U != 6 || total_bytes > packet.size() || total_bytes < kIpv6AndUdpBytes ||
      !parsed.source.is_ipv6()) {
    return FrameKind::kMalformed;
  }
  parsed.whole = packet.first(total_bytes);
  parsed.payload = parsed.whole.subspan(sizeof ip);
  parsed.hop_limit = ip.hop_limit;
  parsed.congestion_mark = (first >> Ipv6Header::kClassShift & kEcnCongested) == kEcnCongested;
  if (const auto type = base::Load<uint8_t>(parsed.payload.data());
      ip.next_header == kProtocolIcmpv6 &&
      (type == ND_NEIGHBOR_SOLICIT || type == ND_NEIGHBOR_ADVERT)) {
    return FrameKind::kDiscovery;
  }
  if (!to_us) return FrameKind::kForeign;
  if (!IsUnicast(parsed.source)) return FrameKind::kMalformed;
  return ip.next_header == kProtocolUdp ? ParseUdp(parsed) : FrameKind::kIcmp;
}

FrameKind ParseEthernet(const Interface& interface, base::Bytes frame, Packet& parsed) {
  // Nothing that we understand is shorter, so the reads up to the IPv4 header's end are safe.
  if (frame.size() < sizeof(EthernetHeader) + kIpv4AndUdpBytes) return FrameKind::kMalformed;
  const auto ethernet = base::Load<EthernetHeader>(frame.data());
  parsed.station = ethernet.source;
  parsed.to_group = (ethernet.destination[0] & 1U) != 0;
  uint16_t type = ethernet.type.value();
  base::Bytes packet = frame.subspan(sizeof ethernet);
  uint32_t vlan = 0;
  if (type == kTypeVlan) {
    const auto tag = base::Load<VlanTag>(packet.data());
    vlan = tag.control.value() & kVlanIdMask;
    type = tag.type.value();
    packet = packet.subspan(sizeof tag);
  }
  if (vlan != interface.vlan) return FrameKind::kForeign;
  if (type == kTypeIpv4) return ParseIpv4(interface, packet, parsed);
  if (type == kTypeIpv6) return ParseIpv6(interface, packet, parsed);
  parsed.payload = packet;
  return type == kTypeArp ? FrameKind::kArp : FrameKind::kForeign;
}

}  // namespace

Packet ParseFrame(const Interface& interface, base::Bytes frame) {
  Packet parsed;
  parsed.kind = ParseEthernet(interface, frame, parsed);
  return parsed;
}

IpHost AllNodes() {
  constexpr IpHost::Octets kGroup = {0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  return IpHost::FromIpv6(kGroup.data());
}

IpHost SolicitedNodes(const IpHost& host) {
  IpHost::Octets group = {0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff};
  std::copy(host.octets().end() - 3, host.octets().end(), group.end() - 3);
  return IpHost::FromIpv6(group.data());
}

Mac MacOfGroup(const IpHost& group) {
  const IpHost::Octets& octets = group.octets();
  return {0x33, 0x33, octets[12], octets[13], octets[14], octets[15]};
}

std::vector<Mac> DiscoveryGroups(const Interface& interface) {
  std::vector<Mac> groups;
  for (const OwnAddress& own : interface.addresses) {
    if (!own.host.is_ipv6()) continue;
    for (const Mac& group : {MacOfGroup(AllNodes()), MacOfGroup(SolicitedNodes(own.host))}) {
      if (std::ranges::count(groups, group) == 0) groups.push_back(group);
    }
  }
  return groups;
}

std::byte* WriteHeaders(std::byte* to, const Interface& interface, const Envelope& envelope,
                        size_t message_bytes) {
  const auto traffic_class = static_cast<uint8_t>(interface.dscp << 2U);
  if (envelope.destination.is_ipv6()) {
    std::byte* ip = interface.WriteEthernet(to, envelope.next_hop, kTypeIpv6);
    const uint32_t first = 6U << 28U | uint32_t{traffic_class} << Ipv6Header::kClassShift;
    base::Store(ip, Ipv6Header{.version_class_and_label = Big32(first),
                               .payload_bytes = Big16(message_bytes),
                               .next_header = envelope.protocol,
                               .hop_limit = envelope.hop_limit,
                               .source = envelope.source.octets(),
                               .destination = envelope.destination.octets()});
    return ip + sizeof(Ipv6Header);
  }
  constexpr uint16_t kDontFragment = 0x4000;
  std::byte* ip = interface.WriteEthernet(to, envelope.next_hop, kTypeIpv4);
  base::Store(ip, Ipv4Header{.version_and_words = 0x45,
                             .traffic_class = traffic_class,
                             .total_bytes = Big16(sizeof(Ipv4Header) + message_bytes),
                             .identification = Big16(0),
                             .fragment = Big16(kDontFragment),
                             .time_to_live = envelope.hop_limit,
                             .protocol = envelope.protocol,
                             .checksum = Big16(0),
                             .source = Big32(envelope.source.ipv4()),
                             .destination = Big32(envelope.destination.ipv4())});
  SetChecksum({ip, sizeof(Ipv4Header)}, offsetof(Ipv4Header, checksum));
  return ip + sizeof(Ipv4Header);
}

}  // namespace skua::net
