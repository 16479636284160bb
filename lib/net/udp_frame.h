// UDP in IPv4 in Ethernet: a ready-made header for sending, and a quick parser for what arrives.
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
#include "net/checksum.h"
#include "net/headers.h"
#include "net/interface.h"

namespace skua::net {

// The headers of every datagram from one host to another.
class HeaderTemplate {
 public:
  // Write needs this much room in front of the payload.
  static constexpr size_t kRoomBytes = 48;

  HeaderTemplate() = default;
  HeaderTemplate(const Interface& interface, const Mac& next_hop, const IpHost& source,
                 const IpHost& destination);

  // Puts the headers in front of `payload`. The identification of a packet that may not be
  // fragmented is free (RFC 6864). It is chosen to cancel the length and the ECN bits in the
  // header's checksum, which is then the same for every packet.
  void Write(std::byte* payload, uint32_t payload_bytes, uint16_t source_port,
             uint16_t destination_port, bool ecn_capable) const {
    const uint32_t ecn = static_cast<uint32_t>(ecn_capable) * kEcnCapable;
    std::byte* ip = payload - kIpv4AndUdpBytes;
    base::Store(payload - kRoomBytes, bytes_);
    ip[offsetof(Ipv4Header, traffic_class)] |= static_cast<std::byte>(ecn);
    // The length in the upper half, and its complement in the lower.
    base::Store(ip + offsetof(Ipv4Header, total_bytes),
                Big32(payload_bytes * 0xffffU + (kIpv4AndUdpBytes + 1) * 0xffffU - ecn));
    std::byte* udp = payload - sizeof(UdpHeader);
    base::Store(udp + offsetof(UdpHeader, source_port), Big16(source_port));
    base::Store(udp + offsetof(UdpHeader, destination_port), Big16(destination_port));
    base::Store(udp + offsetof(UdpHeader, total_bytes), Big16(payload_bytes + sizeof(UdpHeader)));
  }

 private:
  std::array<std::byte, kRoomBytes> bytes_{};  // The headers fill its end.
};

// Gives `mark` to the datagram whose headers HeaderTemplate has written in front of `payload`.
void ApplyMark(std::byte* payload, link::Mark mark);

// Puts the sum of the pseudo-header into the UDP checksum of what HeaderTemplate wrote, for a NIC
// to finish.
inline void StartUdpChecksum(std::byte* ip) {
  std::byte* udp = ip + sizeof(Ipv4Header);
  base::Store(udp + offsetof(UdpHeader, checksum),
              FoldSum(uint64_t{base::Load<uint32_t>(ip + offsetof(Ipv4Header, source))} +
                      base::Load<uint32_t>(ip + offsetof(Ipv4Header, destination)) +
                      base::Load<uint16_t>(udp + offsetof(UdpHeader, total_bytes)) +
                      __builtin_bswap16(kProtocolUdp)));
}

// Header prediction: recognises nearly every datagram for one of our hosts in a few comparisons.
// Where it succeeds it agrees with ParseFrame, to which it leaves our other hosts, IPv4 options,
// congestion marks and all that is wrong.
class DatagramPredictor {
 public:
  explicit DatagramPredictor(const Interface& interface);

  // From now on it takes datagrams for `host`, and reports that as `name`. At first it takes none.
  void Expect(const IpHost& host, Address name);

  // Has every datagram appear to come from this host.
  void ReplaceSourceHost(uint32_t host);

  // Leaves `parsed` alone unless it succeeds. Out of line it costs a frame 10 instructions more.
  [[nodiscard, gnu::always_inline]] bool Parse(base::Bytes frame, link::Incoming& parsed) const {
    size_t room = 0;
    if (__builtin_sub_overflow(frame.size(), header_bytes_, &room)) [[unlikely]] {
      return false;
    }
    const std::byte* payload = frame.data() + header_bytes_;
    const std::byte* ip = payload - kIpv4AndUdpBytes;
    constexpr uint32_t kFragmentAndProtocol = 0xff00'0000U | __builtin_bswap16(kFragmentMask);
    const uint64_t destination = base::Load<uint32_t>(ip + offsetof(Ipv4Header, destination));
    if ((base::Load<uint64_t>(ip - kLeadBytes) & lead_mask_) != lead_ || destination != host_ ||
        (base::Load<uint32_t>(ip + offsetof(Ipv4Header, fragment)) & kFragmentAndProtocol) !=
            uint32_t{kProtocolUdp} << 24U) [[unlikely]] {
      return false;
    }
    // A one's complement sum is the remainder of a division by 0xffff.
    const uint64_t sum = AddWithCarry(
        AddWithCarry(base::Load<uint64_t>(ip), base::Load<uint64_t>(ip + 8)), destination);
    if (sum % 0xffffU != 0 || !unicast_[base::Load<uint8_t>(ip + offsetof(Ipv4Header, source))])
        [[unlikely]] {
      return false;
    }
    // From the top: the source port, the destination port and the length.
    const uint64_t udp = __builtin_bswap64(base::Load<uint64_t>(ip + sizeof(Ipv4Header))) >> 16U;
    const size_t payload_bytes = (udp & 0xffffU) - sizeof(UdpHeader);
    if (payload_bytes > room || base::Load<Big16>(ip + offsetof(Ipv4Header, total_bytes)).value() !=
                                    static_cast<uint16_t>(udp + sizeof(Ipv4Header))) [[unlikely]] {
      return false;
    }
    const uint32_t source = base::Load<Big32>(ip + offsetof(Ipv4Header, source)).value();
    parsed.payload = {payload, payload_bytes};
    parsed.source = Address::FromIpv4((source & kept_source_) | given_source_, udp >> 32U);
    parsed.port = udp >> 16U;
    parsed.congestion_mark = false;
    parsed.host = name_;
    return true;
  }

 private:
  static uint64_t AddWithCarry(uint64_t a, uint64_t b) {
    const bool carry = __builtin_add_overflow(a, b, &a);
    return a + static_cast<uint64_t>(carry);
  }

  // The lead is one word: any VLAN tag, the EtherType, and the first two bytes of the IPv4 header.
  static constexpr size_t kLeadBytes = 6;

  size_t header_bytes_;
  uint64_t lead_;
  uint64_t lead_mask_;
  uint64_t host_ = UINT64_MAX;  // In network byte order.
  Address name_;
  uint32_t kept_source_ = UINT32_MAX;
  uint32_t given_source_ = 0;
  std::array<bool, 256> unicast_{};  // By a host's first byte.
};

}  // namespace skua::net

#endif  // SKUA_NET_UDP_FRAME_H_
