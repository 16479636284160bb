// UDP in IPv4 in Ethernet: a ready-made header for sending, and the parser for what arrives.
//
// The UDP checksum is neither computed nor verified here. Skua's packets carry a CRC32C, and on
// virtual interfaces the kernel leaves the field unfinished.

#ifndef SKUA_NET_UDP_FRAME_H_
#define SKUA_NET_UDP_FRAME_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "link/link.h"
#include "net/headers.h"
#include "net/interface.h"

namespace skua::net {

// The headers of every datagram to one host.
class HeaderTemplate {
 public:
  // Write needs this much room in front of the payload.
  static constexpr size_t kRoomBytes = 48;

  HeaderTemplate() = default;
  HeaderTemplate(const Interface& interface, const Mac& next_hop, uint32_t destination);

  // Puts the headers in front of `payload`.
  void Write(std::byte* payload, size_t payload_bytes, uint16_t source_port,
             uint16_t destination_port, bool ecn_capable) const {
    const auto ip_bytes = static_cast<uint16_t>(payload_bytes + kIpv4AndUdpBytes);
    const uint8_t ecn = ecn_capable ? kEcnCapable : 0;
    uint32_t sum = header_sum_ + ip_bytes + ecn;
    sum = (sum + (sum >> 16U)) & 0xffffU;
    std::byte* ip = payload - kIpv4AndUdpBytes;
    base::Store(payload - kRoomBytes, bytes_);
    base::Store<uint8_t>(ip + offsetof(Ipv4Header, traffic_class), traffic_class_ | ecn);
    base::Store(ip + offsetof(Ipv4Header, total_bytes), Big16(ip_bytes));
    base::Store(ip + offsetof(Ipv4Header, checksum), Big16(static_cast<uint16_t>(~sum)));
    std::byte* udp = payload - sizeof(UdpHeader);
    base::Store(udp + offsetof(UdpHeader, source_port), Big16(source_port));
    base::Store(udp + offsetof(UdpHeader, destination_port), Big16(destination_port));
    base::Store(udp + offsetof(UdpHeader, total_bytes), Big16(ip_bytes - sizeof(Ipv4Header)));
  }

 private:
  std::array<std::byte, kRoomBytes> bytes_{};  // The headers fill its end.
  uint16_t header_sum_ = 0;
  uint8_t traffic_class_ = 0;
};

// The header of a packet that may not be fragmented, with its checksum.
Ipv4Header MakeIpv4Header(const Interface& interface, uint32_t destination, uint8_t protocol,
                          uint16_t total_bytes);

enum class FrameKind : uint8_t {
  kDatagram,
  kArp,
  kIcmp,
  kForeign,  // For another host, VLAN or protocol, or a fragment.
  kMalformed,
};

// Sorts a received frame. For a datagram it fills all of `parsed`. For ARP and ICMP, the payload
// is the message, and ICMP has a source host.
[[nodiscard]] inline FrameKind ParseFrame(const Interface& interface, base::Bytes frame,
                                          link::Incoming& parsed) {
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
  if (vlan != interface.vlan) [[unlikely]] {
    return FrameKind::kForeign;
  }
  if (type != kTypeIpv4) [[unlikely]] {
    parsed.payload = packet;
    return type == kTypeArp ? FrameKind::kArp : FrameKind::kForeign;
  }

  const std::byte* ip = packet.data();
  if (read32(ip + offsetof(Ipv4Header, destination)) != interface.host ||
      (read16(ip + offsetof(Ipv4Header, fragment)) & kFragmentMask) != 0) [[unlikely]] {
    return FrameKind::kForeign;
  }
  const auto first = base::Load<uint8_t>(ip);
  const size_t header_bytes = size_t{first & 0xfU} * 4;
  const size_t total_bytes = read16(ip + offsetof(Ipv4Header, total_bytes));
  const uint32_t source = read32(ip + offsetof(Ipv4Header, source));
  if (first >> 4U != 4 || header_bytes < sizeof(Ipv4Header) || total_bytes > packet.size() ||
      total_bytes < header_bytes + sizeof(UdpHeader) || !IsUnicast(source)) [[unlikely]] {
    return FrameKind::kMalformed;
  }
  // The usual size is spelt out so that its sum is unrolled.
  if ((header_bytes == sizeof(Ipv4Header) ? InternetChecksum({ip, sizeof(Ipv4Header)})
                                          : InternetChecksum({ip, header_bytes})) != 0) {
    return FrameKind::kMalformed;
  }

  const base::Bytes message(ip + header_bytes, total_bytes - header_bytes);
  const auto protocol = base::Load<uint8_t>(ip + offsetof(Ipv4Header, protocol));
  if (protocol != kProtocolUdp) [[unlikely]] {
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

}  // namespace skua::net

#endif  // SKUA_NET_UDP_FRAME_H_
