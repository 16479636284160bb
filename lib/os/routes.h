// What the kernel's routes say: the way to a destination, and which address is this host's own.
//
// Every call asks anew, in the calling thread's network namespace. It takes some tens of
// microseconds, sends no packet and waits for nobody. Any thread may call.

#ifndef SKUA_OS_ROUTES_H_
#define SKUA_OS_ROUTES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"
#include "os/address.h"
#include "os/interfaces.h"

namespace skua::os {

struct Route {
  std::optional<base::IpHost> source;   // Nothing if this host has no address for it.
  std::optional<base::IpHost> gateway;  // It may be IPv6 on a route for IPv4.
  uint32_t interface = 0;
  uint32_t mtu = 0;    // The route's own, or one learned by ICMP. Zero: the interface's.
  bool local = false;  // The destination is this host.
};

struct RouteLimits {
  std::optional<base::IpHost> source;  // For rules that go by it.
  uint32_t interface = 0;              // The index of the one to leave by. Zero: any.
};

// The route that a socket would take, by all rules and tables. The code is kNotFound only if there
// is none or it forbids, with a message such as "no route to 10.1.0.5".
absl::StatusOr<Route> FindRoute(const base::IpHost& destination, const RouteLimits& limits = {});

struct DefaultRoute {
  Route route;
  bool sources_differ = false;  // It has several next hops, and `route` is by the first.
};

// Nothing if there is none. `family` is not kAny.
absl::StatusOr<std::optional<DefaultRoute>> FindDefaultRoute(Family family);

// The hosts that routes through a gateway name as their source, among the first few thousand.
absl::StatusOr<std::vector<base::IpHost>> ListRouteSources();

struct AddressChoice {
  base::IpHost host;
  uint8_t prefix_bits = 0;
  std::string interface;  // The one that has the address.
  uint32_t mtu = 0;       // Of the named interface, or else of the one that packets leave by.
  bool guess = false;     // Another address might have been the right one.
  std::string reason;     // "10.9.0.1 on eth0 is the source of the default route"
};

// The address to publish when there is no destination to go by: the default route's source, and
// failing that the best address that is not a container bridge's. IPv4 goes first, unless only IPv6
// can reach other hosts. With a name or label in `interface`, it is one of that interface's.
absl::StatusOr<AddressChoice> ChooseOwnAddress(Family family = Family::kAny,
                                               std::string_view interface = {});

// The same, for a caller that has the list already.
absl::StatusOr<AddressChoice> ChooseOwnAddress(std::span<const Interface> interfaces, Family family,
                                               std::string_view interface);

}  // namespace skua::os

#endif  // SKUA_OS_ROUTES_H_
