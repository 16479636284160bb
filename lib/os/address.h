// The kernel's IPv4 addresses, for drivers that use its sockets.

#ifndef SKUA_OS_ADDRESS_H_
#define SKUA_OS_ADDRESS_H_

#include <netinet/in.h>
#include <skua/address.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace skua::os {

inline sockaddr_in ToSocketAddress(Address address) {
  return {.sin_family = AF_INET,
          .sin_port = htons(address.port()),
          .sin_addr = {htonl(address.ipv4())}};
}

inline Address FromSocketAddress(const sockaddr_in& address) {
  return Address::FromIpv4(ntohl(address.sin_addr.s_addr), ntohs(address.sin_port));
}

// "192.0.2.1"
std::string HostToString(uint32_t host);

// One address of one interface. Numbers are in host byte order.
struct InterfaceAddress {
  // A loopback interface owns its whole subnet.
  bool Owns(uint32_t other) const {
    return other == host || (loopback && ((other ^ host) & netmask) == 0);
  }

  std::string interface;
  uint32_t host = 0;
  uint32_t netmask = 0;
  bool up = false;
  bool running = false;
  bool loopback = false;
};

// Those of the calling thread's network namespace, primary addresses first.
std::vector<InterfaceAddress> ListInterfaceAddresses();

// The primary address of the interface `name`. With no name: of the interface of the default
// route, else of the first one that is running, else of loopback.
absl::StatusOr<InterfaceAddress> FindInterfaceAddress(std::string_view name);

}  // namespace skua::os

#endif  // SKUA_OS_ADDRESS_H_
