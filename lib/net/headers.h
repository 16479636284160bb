// The layout of Ethernet, VLAN, IPv4, IPv6, UDP and ICMP headers.

#ifndef SKUA_NET_HEADERS_H_
#define SKUA_NET_HEADERS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/ip_host.h"

namespace skua::net {

using base::IpHost;

using Mac = std::array<uint8_t, 6>;
inline constexpr Mac kBroadcastMac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

// Whether it is the address of a single station.
inline bool IsStation(const Mac& mac) { return (mac[0] & 1U) == 0 && mac != Mac{}; }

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
inline constexpr uint16_t kTypeIpv6 = 0x86dd;
inline constexpr uint16_t kTypeArp = 0x0806;
inline constexpr uint16_t kTypeVlan = 0x8100;
inline constexpr uint16_t kVlanIdMask = 0x0fff;

inline constexpr uint8_t kProtocolIcmp = 1;
inline constexpr uint8_t kProtocolUdp = 17;
inline constexpr uint8_t kProtocolIcmpv6 = 58;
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

struct Ipv6Header {
  static constexpr unsigned kClassShift = 20;
  static constexpr uint32_t kLabelMask = 0xfffff;

  Big32 version_class_and_label;
  Big16 payload_bytes;
  uint8_t next_header;
  uint8_t hop_limit;
  IpHost::Octets source;
  IpHost::Octets destination;
};

struct IcmpHeader {
  uint8_t type;
  uint8_t code;
  Big16 checksum;
  Big32 argument;
};

struct UdpHeader {
  Big16 source_port;
  Big16 destination_port;
  Big16 total_bytes;
  Big16 checksum;
};

// What an MTU holds besides a UDP payload.
inline constexpr size_t kIpv4AndUdpBytes = sizeof(Ipv4Header) + sizeof(UdpHeader);
inline constexpr size_t kIpv6AndUdpBytes = sizeof(Ipv6Header) + sizeof(UdpHeader);
static_assert(kIpv4AndUdpBytes == 28 && kIpv6AndUdpBytes == 48);

// What a frame holds, at most, besides an MTU's worth.
inline constexpr size_t kMaxEthernetBytes = sizeof(EthernetHeader) + sizeof(VlanTag);

inline size_t IpHeaderBytes(const IpHost& host) {
  return host.is_ipv6() ? sizeof(Ipv6Header) : sizeof(Ipv4Header);
}

}  // namespace skua::net

#endif  // SKUA_NET_HEADERS_H_
