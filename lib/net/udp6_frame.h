// UDP in IPv6 in Ethernet: a ready-made header for sending, and a quick parser for what arrives.
//
// IPv6 demands a UDP checksum, so every datagram gets one, and one without is refused. As over
// IPv4, its value is not verified here.

#ifndef SKUA_NET_UDP6_FRAME_H_
#define SKUA_NET_UDP6_FRAME_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/host_cache.h"
#include "link/link.h"
#include "net/checksum.h"
#include "net/headers.h"
#include "net/interface.h"

namespace skua::net {

// The flow label of our datagrams. Like the zero checksum over IPv4, it tells a receiver that the
// frame is one datagram, and not a train that a kernel has yet to split.
inline constexpr uint32_t kRawFlowLabel = 0xd5c0a;

// The headers of every datagram from one host to another.
class Ipv6HeaderTemplate {
 public:
  // Write needs this much room in front of the payload.
  static constexpr size_t kRoomBytes = 80;

  Ipv6HeaderTemplate() = default;
  Ipv6HeaderTemplate(const Interface& interface, const Mac& next_hop, const IpHost& source,
                     const IpHost& destination);

  // Puts the headers in front of `payload`. The checksum field gets the sum of the pseudo-header,
  // for a NIC or FinishUdpChecksum to go on from.
  void Write(std::byte* payload, uint32_t payload_bytes, uint16_t source_port,
             uint16_t destination_port, bool ecn_capable) const {
    std::byte* ip = payload - kIpv6AndUdpBytes;
    std::byte* udp = payload - sizeof(UdpHeader);
    base::Store(payload - kRoomBytes, bytes_);
    ip[1] |= static_cast<std::byte>(static_cast<unsigned>(ecn_capable) * kEcnCapable << 4U);
    const uint16_t length = __builtin_bswap16(payload_bytes + sizeof(UdpHeader));
    uint16_t sum = 0;
    const bool carry =
        __builtin_add_overflow(base::Load<uint16_t>(&bytes_[kRoomBytes - 2]), length, &sum);
    base::Store(ip + offsetof(Ipv6Header, payload_bytes), length);
    base::Store(udp + offsetof(UdpHeader, source_port), Big16(source_port));
    base::Store(udp + offsetof(UdpHeader, destination_port), Big16(destination_port));
    base::Store(udp + offsetof(UdpHeader, total_bytes), length);
    base::Store(udp + offsetof(UdpHeader, checksum), static_cast<uint16_t>(sum + carry));
  }

 private:
  // The headers fill its end. Their checksum field has the pseudo-header's sum without the length.
  std::array<std::byte, kRoomBytes> bytes_{};
};

// Completes the checksum that Write began. The payload is `size` bytes at `payload`, then `tail`.
inline void FinishUdpChecksum(std::byte* payload, size_t size, base::Bytes tail = {}) {
  uint64_t sum = SumWords({payload - sizeof(UdpHeader), sizeof(UdpHeader) + size});
  // At an odd offset, each byte is in the other half of its word.
  if (!tail.empty()) sum += uint64_t{FoldSum(SumWords(tail))} << (size % 2 * 8);
  // The remainder is never 0xffff, so the checksum is never the zero that means "none".
  base::Store(payload - sizeof(uint16_t), static_cast<uint16_t>(~(sum % 0xffffU)));
}

// Gives `mark` to the datagram whose headers are in front of `payload`.
void ApplyIpv6Mark(std::byte* payload, link::Mark mark);

// As DatagramPredictor is for IPv4.
class Ipv6Predictor {
 public:
  Ipv6Predictor(const Interface& interface, base::HostCache& hosts);

  // From now on it takes datagrams for `host`, and reports that as `name`. At first it takes none.
  void Expect(const IpHost& host, Address name);

  // Leaves `parsed` alone unless it succeeds. Notes the source in the cache.
  [[nodiscard, gnu::always_inline]] bool Parse(base::Bytes frame, link::Incoming& parsed) const {
    size_t room = 0;
    if (__builtin_sub_overflow(frame.size(), header_bytes_, &room)) [[unlikely]] {
      return false;
    }
    const std::byte* payload = frame.data() + header_bytes_;
    const std::byte* ip = payload - kIpv6AndUdpBytes;
    const std::byte* source = ip + offsetof(Ipv6Header, source);
    const std::byte* destination = ip + offsetof(Ipv6Header, destination);
    // A source that starts with 0 or 0xff may be unspecified, loopback, mapped or a group.
    if ((base::Load<uint64_t>(ip - kLeadBytes) & lead_mask_) != lead_ ||
        base::Load<uint64_t>(destination) != host_[0] ||
        base::Load<uint64_t>(destination + 8) != host_[1] ||
        base::Load<uint8_t>(ip + offsetof(Ipv6Header, next_header)) != kProtocolUdp ||
        static_cast<uint8_t>(base::Load<uint8_t>(source) + 1) <= 1) [[unlikely]] {
      return false;
    }
    // From the top: the source port, the destination port, the length and the checksum.
    const uint64_t udp = __builtin_bswap64(base::Load<uint64_t>(ip + sizeof(Ipv6Header)));
    const auto length = static_cast<uint16_t>(udp >> 16U);
    const size_t payload_bytes = length - sizeof(UdpHeader);
    if (payload_bytes > room || static_cast<uint16_t>(udp) == 0 ||
        base::Load<Big16>(ip + offsetof(Ipv6Header, payload_bytes)).value() != length)
        [[unlikely]] {
      return false;
    }
    parsed.payload = {payload, payload_bytes};
    parsed.source = hosts_.NoteIpv6(IpHost::FromIpv6(source, scope_), udp >> 48U);
    parsed.port = udp >> 32U;
    parsed.congestion_mark = false;
    parsed.host = name_;
    return true;
  }

 private:
  // The lead is one word: any VLAN tag, the EtherType, and the first two bytes of the IPv6 header.
  static constexpr size_t kLeadBytes = 6;

  base::HostCache& hosts_;
  size_t header_bytes_ = SIZE_MAX;
  uint64_t lead_;
  uint64_t lead_mask_;
  std::array<uint64_t, 2> host_{};
  Address name_;
  uint32_t scope_;
  uint32_t ethernet_bytes_;
};

}  // namespace skua::net

#endif  // SKUA_NET_UDP6_FRAME_H_
