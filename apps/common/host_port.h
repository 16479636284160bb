// The text HOST:PORT, taken apart with no look-up.

#ifndef SKUA_APPS_COMMON_HOST_PORT_H_
#define SKUA_APPS_COMMON_HOST_PORT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace skua::apps {

struct HostPort {
  static absl::StatusOr<HostPort> Parse(std::string_view text);

  // Whether the host has to be looked up.
  bool is_name() const;
  bool is_wildcard() const;

  std::string ToString() const;

  std::string host;  // With no brackets.
  uint16_t port = 0;
};

// The lines with which a server starts. Scripts take the address from the first.
std::string DescribeListener(const std::string& address, bool is_wildcard);

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_HOST_PORT_H_
