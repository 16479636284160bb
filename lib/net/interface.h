// Who we are on an Ethernet, which of our hosts to send from, and which neighbour leads to a host.

#ifndef SKUA_NET_INTERFACE_H_
#define SKUA_NET_INTERFACE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "link/device_spec.h"
#include "link/link.h"
#include "net/headers.h"

namespace skua::net {

inline constexpr uint32_t kLocalhost = 0x7f000001;

inline constexpr uint32_t kMinMtu = 576;
inline constexpr uint32_t kMinIpv6Mtu = 1280;
inline constexpr uint32_t kMaxMtu = 9216;

// Buffers hold a packet of this size, whatever the MTU.
inline constexpr uint32_t kLeastPacketRoom = link::kMinDatagramBytes + kIpv4AndUdpBytes;

// How many addresses ip= takes.
inline constexpr size_t kMostGivenAddresses = 8;

// Whether one machine on a network could have this address. A number is IPv4, in host byte order.
constexpr bool IsUnicast(uint32_t host) {
  return host >> 24U != 0 && host >> 24U < 224 && host >> 24U != 127;
}
inline bool IsUnicast(const IpHost& host) {
  if (!host.is_ipv6()) return IsUnicast(host.ipv4());
  return !host.is_wildcard() && !host.is_loopback() && !host.is_multicast();
}

struct OwnAddress {
  bool operator==(const OwnAddress&) const = default;

  // Whether `other` is a single machine in its subnet.
  bool Covers(const IpHost& other) const;

  IpHost host;
  uint32_t prefix_bits = 0;
};

struct Interface {
  // Takes whichever of ip=, gateway=, next_hop=, vlan=, mtu= and the DSCP options are present.
  absl::Status ApplyOptions(const link::DeviceSpec& spec);

  // Also gives it to the link-local ones among the addresses and gateways.
  void SetScope(uint32_t index);

  bool Owns(const IpHost& host) const;
  bool HasFamily(bool ipv6) const;

  // Whether `other` is a single machine that is reached with no router.
  bool IsNeighbour(const IpHost& other) const;

  // The host itself, the gateway, or nothing if there is no route.
  std::optional<IpHost> NextHop(const IpHost& destination) const;

  // The first address in the subnet of the next hop, else the first of the destination's scope,
  // else the first of its family.
  std::optional<IpHost> SourceFor(const IpHost& destination) const;

  // Writes the Ethernet header, with our VLAN tag if any, and returns the end of it.
  std::byte* WriteEthernet(std::byte* to, const Mac& destination, uint16_t type) const;

  uint32_t MaxDatagramBytes(bool ipv6) const {
    return mtu - (ipv6 ? kIpv6AndUdpBytes : kIpv4AndUdpBytes);
  }

  size_t ethernet_bytes() const { return vlan == 0 ? sizeof(EthernetHeader) : kMaxEthernetBytes; }

  Mac mac{};
  std::vector<OwnAddress> addresses;  // The preferred one first.
  std::vector<IpHost> gateways;       // At most one of each family.
  uint32_t scope = 0;                 // Of link-local IPv6 hosts.
  uint32_t vlan = 0;                  // Zero: untagged.
  uint32_t dscp = 0;
  std::array<link::Mark, 4> marks{};
  uint32_t mtu = 1500;
  std::optional<Mac> next_hop_mac;  // If set, every frame goes there, and no neighbour is asked.
};

}  // namespace skua::net

#endif  // SKUA_NET_INTERFACE_H_
