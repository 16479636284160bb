// The kernel's interfaces and their addresses, in the calling thread's network namespace.

#ifndef SKUA_OS_INTERFACES_H_
#define SKUA_OS_INTERFACES_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"

namespace skua::os {

struct OwnAddress {
  // A loopback interface owns the whole subnet of an IPv4 address.
  bool Owns(const base::IpHost& other) const {
    return other == host ||
           (on_loopback && !host.is_ipv6() && host.SharesPrefix(other, prefix_bits));
  }

  base::IpHost host;
  uint8_t prefix_bits = 0;
  std::string label;  // "eth0:1", or else the interface's name.
  bool on_loopback = false;
  bool host_scope = false;  // Of no use to another host.
  bool link_scope = false;  // Of no use beyond a router.
  bool secondary = false;   // IPv4: not the first of its subnet. IPv6: a temporary address.
  bool deprecated = false;
  bool tentative = false;  // Not yet found unique, or found a duplicate. It cannot be bound.
};

struct Interface {
  // How sure it is that the interface leads only to this host's containers or virtual machines.
  enum class ForGuests : uint8_t { kNo, kByItsPorts, kByItsName };

  std::string name;
  uint32_t index = 0;
  uint32_t mtu = 0;
  std::string kind;     // "bridge", "veth" and so on. Empty for hardware and loopback.
  uint32_t master = 0;  // The index of its bridge, bond or VRF.
  bool up = false;
  bool running = false;  // It has a carrier.
  bool loopback = false;
  ForGuests for_guests = ForGuests::kNo;
  std::vector<OwnAddress> addresses;  // IPv4 first, and primary ones before their secondaries.
};

// In the order of their indices.
absl::StatusOr<std::vector<Interface>> ListInterfaces();

// The interface `name`, if it is up. For a label such as "eth0:1", it has only that label's
// addresses.
absl::StatusOr<Interface> FindInterface(std::span<const Interface> interfaces,
                                        std::string_view name);

// Null if `host` is not an address of any.
const Interface* FindOwner(std::span<const Interface> interfaces, const base::IpHost& host);

}  // namespace skua::os

#endif  // SKUA_OS_INTERFACES_H_
