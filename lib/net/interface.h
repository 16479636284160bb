// Who we are on an Ethernet, and which neighbour leads to a host. Hosts are in host byte order.

#ifndef SKUA_NET_INTERFACE_H_
#define SKUA_NET_INTERFACE_H_

#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "link/device_spec.h"
#include "link/link.h"
#include "net/headers.h"

namespace skua::net {

inline constexpr uint32_t kLocalhost = 0x7f000001;

inline constexpr uint32_t kMinMtu = link::kMinDatagramBytes + kIpv4AndUdpBytes;
inline constexpr uint32_t kMaxMtu = 9216;

constexpr bool IsLoopback(uint32_t host) { return host >> 24U == 127; }

// Whether one machine on a network could have this address.
constexpr bool IsUnicast(uint32_t host) {
  return host >> 24U != 0 && host >> 24U < 224 && !IsLoopback(host);
}

struct Interface {
  // Takes whichever of ip=, gateway=, next_hop=, vlan=, mtu= and the DSCP options are present.
  absl::Status ApplyOptions(const link::DeviceSpec& spec);

  // Whether `other` is a single machine in our subnet.
  bool IsNeighbour(uint32_t other) const;

  // The host itself, the gateway, or nothing if there is no route.
  std::optional<uint32_t> NextHop(uint32_t destination) const;

  // Writes the Ethernet header, with our VLAN tag if any, and returns the end of it.
  std::byte* WriteEthernet(std::byte* to, const Mac& destination, uint16_t type) const;

  size_t ethernet_bytes() const { return vlan == 0 ? sizeof(EthernetHeader) : kMaxEthernetBytes; }

  Mac mac{};
  uint32_t host = 0;
  uint32_t prefix_bits = 32;
  uint32_t gateway = 0;  // Zero: none.
  uint32_t vlan = 0;     // Zero: untagged.
  uint32_t dscp = 0;
  std::array<link::Mark, 4> marks{};
  uint32_t mtu = 1500;
  std::optional<Mac> next_hop_mac;  // If set, every frame goes there, and no neighbour is asked.
};

}  // namespace skua::net

#endif  // SKUA_NET_INTERFACE_H_
