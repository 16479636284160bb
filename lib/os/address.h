// Hosts and ports in the forms that the kernel's sockets take.

#ifndef SKUA_OS_ADDRESS_H_
#define SKUA_OS_ADDRESS_H_

#include <netinet/in.h>
#include <skua/address.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/ip_host.h"

namespace skua::os {

enum class Family : uint8_t { kAny, kIpv4, kIpv6 };

inline Family FamilyOf(const base::IpHost& host) {
  return host.is_ipv6() ? Family::kIpv6 : Family::kIpv4;
}

inline bool IsOfFamily(const base::IpHost& host, Family family) {
  return family == Family::kAny || family == FamilyOf(host);
}

// A sockaddr_in or a sockaddr_in6. A default one is room for the kernel to fill in.
class SocketAddress {
 public:
  SocketAddress() = default;

  // Of the host's own family.
  SocketAddress(const base::IpHost& host, uint16_t port) {
    if (host.is_ipv6()) {
      *this = AsIpv6(host, port);
    } else {
      ipv4_ = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(host.ipv4())}};
    }
  }

  // Always a sockaddr_in6, with an IPv4 host in its mapped form.
  static SocketAddress AsIpv6(const base::IpHost& host, uint16_t port) {
    SocketAddress made;
    made.ipv6_ = {.sin6_family = AF_INET6,
                  .sin6_port = htons(port),
                  .sin6_addr = std::bit_cast<in6_addr>(host.octets()),
                  .sin6_scope_id = host.scope()};
    return made;
  }

  // Nothing if it is of another family, or too short. `address` need not be aligned.
  static std::optional<SocketAddress> Read(const void* address, size_t size);

  int family() const { return ipv6_.sin6_family; }
  uint16_t port() const { return ntohs(ipv6_.sin6_port); }

  // A mapped address gives its IPv4 host.
  base::IpHost host() const {
    return family() == AF_INET ? base::IpHost::FromIpv4(ntohl(ipv4_.sin_addr.s_addr))
                               : base::IpHost::FromIpv6(&ipv6_.sin6_addr, ipv6_.sin6_scope_id);
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(this); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(this); }
  socklen_t size() const { return family() == AF_INET ? sizeof ipv4_ : sizeof ipv6_; }

 private:
  union {
    sockaddr_in6 ipv6_{};
    sockaddr_in ipv4_;
  };
};

// These two are for IPv4 only.
inline sockaddr_in ToSocketAddress(Address address) {
  return {.sin_family = AF_INET,
          .sin_port = htons(address.port()),
          .sin_addr = {htonl(address.ipv4())}};
}

inline Address FromSocketAddress(const sockaddr_in& address) {
  return Address::FromIpv4(ntohl(address.sin_addr.s_addr), ntohs(address.sin_port));
}

}  // namespace skua::os

#endif  // SKUA_OS_ADDRESS_H_
