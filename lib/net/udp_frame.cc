#include "net/udp_frame.h"

#include <span>

namespace skua::net {

Ipv4Header MakeIpv4Header(const Interface& interface, uint32_t destination, uint8_t protocol,
                          uint16_t total_bytes) {
  constexpr uint16_t kDontFragment = 0x4000;
  Ipv4Header header{.version_and_words = 0x45,
                    .traffic_class = static_cast<uint8_t>(interface.dscp << 2U),
                    .total_bytes = Big16(total_bytes),
                    .identification = Big16(0),
                    .fragment = Big16(kDontFragment),
                    .time_to_live = 64,
                    .protocol = protocol,
                    .checksum = Big16(0),
                    .source = Big32(interface.host),
                    .destination = Big32(destination)};
  header.checksum = Big16(InternetChecksum(std::as_bytes(std::span(&header, 1))));
  return header;
}

HeaderTemplate::HeaderTemplate(const Interface& interface, const Mac& next_hop,
                               uint32_t destination) {
  const Ipv4Header header = MakeIpv4Header(interface, destination, kProtocolUdp, 0);
  std::byte* start = &bytes_[kRoomBytes - kIpv4AndUdpBytes - interface.ethernet_bytes()];
  base::Store(interface.WriteEthernet(start, next_hop, kTypeIpv4), header);
}

void ApplyMark(std::byte* payload, link::Mark mark) {
  std::byte* ip = payload - kIpv4AndUdpBytes;
  auto header = base::Load<Ipv4Header>(ip);
  const uint8_t dscp = mark.DscpOr(header.traffic_class >> 2U);
  header.traffic_class = dscp << 2U | (header.traffic_class & kEcnCongested);
  header.checksum = Big16(0);
  header.checksum = Big16(InternetChecksum(std::as_bytes(std::span(&header, 1))));
  base::Store(ip, header);
}

FrameKind ParseFrame(const Interface& interface, base::Bytes frame, link::Incoming& parsed) {
  // Nothing that we understand is shorter, so the reads up to the IPv4 header's end are safe.
  if (frame.size() < sizeof(EthernetHeader) + kIpv4AndUdpBytes) return FrameKind::kMalformed;
  const auto read16 = [](const std::byte* at) { return base::Load<Big16>(at).value(); };
  const auto read32 = [](const std::byte* at) { return base::Load<Big32>(at).value(); };

  uint16_t type = read16(&frame[offsetof(EthernetHeader, type)]);
  base::Bytes packet = frame.subspan(sizeof(EthernetHeader));
  uint32_t vlan = 0;
  if (type == kTypeVlan) {
    vlan = read16(packet.data()) & kVlanIdMask;
    type = read16(&packet[offsetof(VlanTag, type)]);
    packet = packet.subspan(sizeof(VlanTag));
  }
  if (vlan != interface.vlan) {
    return FrameKind::kForeign;
  }
  if (type != kTypeIpv4) {
    parsed.payload = packet;
    return type == kTypeArp ? FrameKind::kArp : FrameKind::kForeign;
  }

  const std::byte* ip = packet.data();
  if (read32(ip + offsetof(Ipv4Header, destination)) != interface.host ||
      (read16(ip + offsetof(Ipv4Header, fragment)) & kFragmentMask) != 0) {
    return FrameKind::kForeign;
  }
  const auto first = base::Load<uint8_t>(ip);
  const size_t header_bytes = size_t{first & 0xfU} * 4;
  const size_t total_bytes = read16(ip + offsetof(Ipv4Header, total_bytes));
  const uint32_t source = read32(ip + offsetof(Ipv4Header, source));
  if (first >> 4U != 4 || header_bytes < sizeof(Ipv4Header) || total_bytes > packet.size() ||
      total_bytes < header_bytes + sizeof(UdpHeader) || !IsUnicast(source)) {
    return FrameKind::kMalformed;
  }
  if (InternetChecksum({ip, header_bytes}) != 0) return FrameKind::kMalformed;

  const base::Bytes message(ip + header_bytes, total_bytes - header_bytes);
  const auto protocol = base::Load<uint8_t>(ip + offsetof(Ipv4Header, protocol));
  if (protocol != kProtocolUdp) {
    parsed = {.payload = message, .source = Address::FromIpv4(source, 0)};
    return protocol == kProtocolIcmp ? FrameKind::kIcmp : FrameKind::kForeign;
  }
  const size_t udp_bytes = read16(&message[offsetof(UdpHeader, total_bytes)]);
  if (udp_bytes < sizeof(UdpHeader) || udp_bytes > message.size()) return FrameKind::kMalformed;
  parsed.payload = message.subspan(sizeof(UdpHeader), udp_bytes - sizeof(UdpHeader));
  parsed.source = Address::FromIpv4(source, read16(&message[offsetof(UdpHeader, source_port)]));
  parsed.port = read16(&message[offsetof(UdpHeader, destination_port)]);
  parsed.congestion_mark = (base::Load<uint8_t>(ip + offsetof(Ipv4Header, traffic_class)) &
                            kEcnCongested) == kEcnCongested;
  return FrameKind::kDatagram;
}

DatagramPredictor::DatagramPredictor(const Interface& interface)
    : header_bytes_(interface.ethernet_bytes() + kIpv4AndUdpBytes),
      host_(__builtin_bswap32(interface.host)) {
  // Of the traffic class, only the bit that a congestion mark has and our own packets lack.
  uint64_t lead = uint64_t{kTypeIpv4} << 16U | 0x4500U;
  uint64_t mask = 0xffff'ff00U | (kEcnCongested & ~kEcnCapable);
  if (interface.vlan != 0) {
    lead |= (uint64_t{kTypeVlan} << 16U | interface.vlan) << 32U;
    mask |= (uint64_t{0xffff} << 16U | kVlanIdMask) << 32U;
  }
  lead_ = __builtin_bswap64(lead);
  lead_mask_ = __builtin_bswap64(mask);
  for (uint32_t first = 0; first < unicast_.size(); ++first)
    unicast_[first] = IsUnicast(first << 24U);
}

void DatagramPredictor::ReplaceSourceHost(uint32_t host) {
  kept_source_ = 0;
  given_source_ = host;
}

}  // namespace skua::net
