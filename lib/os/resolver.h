// From what a user writes to hosts: numbers of either family, and names.

#ifndef SKUA_OS_RESOLVER_H_
#define SKUA_OS_RESOLVER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"
#include "os/address.h"

namespace skua::os {

struct HostAndPort {
  std::string host;  // Without brackets. Empty for ":PORT".
  uint16_t port = 0;
};

// "NAME:7000", "192.0.2.1:7000", "[2001:db8::1]:7000" or ":7000".
absl::StatusOr<HostAndPort> SplitHostAndPort(std::string_view text);

// Whether ResolveHost would take it for a number, right or wrong, and so ask no name server.
bool IsNumericHost(std::string_view host);

// At least one host, best first: those with a route before those without, and then IPv4 before
// IPv6. A number may be in brackets, and a link-local one needs its scope. A name may block.
absl::StatusOr<std::vector<base::IpHost>> ResolveHost(std::string_view host,
                                                      Family family = Family::kAny);

}  // namespace skua::os

#endif  // SKUA_OS_RESOLVER_H_
