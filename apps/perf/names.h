// A transport's names for endpoints. Those of Skua are socket addresses of either family, through
// its own API and through the provider, so the two transports can meet.

#ifndef SKUA_APPS_PERF_NAMES_H_
#define SKUA_APPS_PERF_NAMES_H_

#include <skua/address.h>

#include <string>

#include "absl/status/statusor.h"

namespace skua::perf {

std::string NameOf(Address address);

// Looks nothing up.
absl::StatusOr<Address> AddressOfName(const std::string& name);

// "HOST:PORT" for a name that is a socket address; otherwise the name's own text.
std::string DescribeName(const std::string& name);

// A server knows neither which of its hosts we can reach nor what a NAT calls it, so only the port
// of `name` counts. These two leave a name alone unless both are socket addresses.
std::string OnHostOf(const std::string& server, std::string name);

// The scope of a link-local address is an interface of whoever wrote it. Ours is the server's.
std::string InScopeOf(const std::string& server, std::string name);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_NAMES_H_
