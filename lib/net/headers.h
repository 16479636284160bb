// The layout of Ethernet, VLAN, IPv4 and UDP headers, and the Internet checksum.

#ifndef SKUA_NET_HEADERS_H_
#define SKUA_NET_HEADERS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace skua::net {

using Mac = std::array<uint8_t, 6>;
inline constexpr Mac kBroadcastMac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

// A number in network byte order, at any alignment.
template <typename T>
class BigEndian {
 public:
  BigEndian() = default;
  explicit BigEndian(T value) { base::Store(bytes_.data(), Swap(value)); }
  T value() const { return Swap(base::Load<T>(bytes_.data())); }

 private:
  static uint16_t Swap(uint16_t value) { return __builtin_bswap16(value); }
  static uint32_t Swap(uint32_t value) { return __builtin_bswap32(value); }

  std::array<std::byte, sizeof(T)> bytes_;
};
using Big16 = BigEndian<uint16_t>;
using Big32 = BigEndian<uint32_t>;

inline constexpr uint16_t kTypeIpv4 = 0x0800;
inline constexpr uint16_t kTypeArp = 0x0806;
inline constexpr uint16_t kTypeVlan = 0x8100;
inline constexpr uint16_t kVlanIdMask = 0x0fff;

inline constexpr uint8_t kProtocolIcmp = 1;
inline constexpr uint8_t kProtocolUdp = 17;
inline constexpr uint8_t kEcnCapable = 0b10;
inline constexpr uint8_t kEcnCongested = 0b11;
inline constexpr uint16_t kFragmentMask = 0x3fff;

struct EthernetHeader {
  Mac destination;
  Mac source;
  Big16 type;
};

struct VlanTag {
  Big16 control;
  Big16 type;
};

struct Ipv4Header {
  uint8_t version_and_words;
  uint8_t traffic_class;
  Big16 total_bytes;
  Big16 identification;
  Big16 fragment;
  uint8_t time_to_live;
  uint8_t protocol;
  Big16 checksum;
  Big32 source;
  Big32 destination;
};

struct UdpHeader {
  Big16 source_port;
  Big16 destination_port;
  Big16 total_bytes;
  Big16 checksum;
};

// What an MTU holds besides a UDP payload.
inline constexpr size_t kIpv4AndUdpBytes = sizeof(Ipv4Header) + sizeof(UdpHeader);
static_assert(kIpv4AndUdpBytes == 28);

// What a frame holds, at most, besides an MTU's worth.
inline constexpr size_t kMaxEthernetBytes = sizeof(EthernetHeader) + sizeof(VlanTag);

// Reduces a sum of words, in either byte order, to their one's complement sum.
constexpr uint16_t FoldSum(uint64_t sum) {
  sum = (sum & 0xffffffffU) + (sum >> 32U);
  sum = (sum & 0xffffU) + (sum >> 16U);
  sum = (sum & 0xffffU) + (sum >> 16U);
  return static_cast<uint16_t>(sum + (sum >> 16U));
}

// The value for a checksum field, which must be zero in `bytes`. Zero if `bytes` holds a right one.
inline uint16_t InternetChecksum(base::Bytes bytes) {
  uint64_t sum = 0;
  size_t at = 0;
  for (; at + 4 <= bytes.size(); at += 4) sum += base::Load<uint32_t>(&bytes[at]);
  for (; at < bytes.size(); ++at) sum += std::to_integer<uint64_t>(bytes[at]) << (at % 2 * 8);
  return __builtin_bswap16(static_cast<uint16_t>(~FoldSum(sum)));
}

}  // namespace skua::net

#endif  // SKUA_NET_HEADERS_H_
