// What the kernel's driver says of an interface, in the calling thread's network namespace.

#ifndef SKUA_APPS_PERF_ETHTOOL_H_
#define SKUA_APPS_PERF_ETHTOOL_H_

#include <linux/ethtool.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace skua::perf {

std::optional<ethtool_drvinfo> DriverOf(std::string_view interface);
std::optional<int32_t> MegabitsOf(std::string_view interface);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_ETHTOOL_H_
