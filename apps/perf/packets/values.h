// Frame sizes, rates and ports as people type them, and the speed of the line.

#ifndef SKUA_APPS_PERF_PACKETS_VALUES_H_
#define SKUA_APPS_PERF_PACKETS_VALUES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "perf/packets/plan.h"

namespace skua::perf {

absl::StatusOr<uint64_t> ParseFrameSize(std::string_view text);

// 100k, 14.88Mpps, 10Gbps, 50% or max.
absl::StatusOr<FrameRate> ParseFrameRate(std::string_view text);

// PORT or FIRST-LAST.
absl::StatusOr<PortRange> ParsePorts(std::string_view text);

// In bits a second, if the device names a Linux interface and the kernel knows its speed.
std::optional<double> FindLineRate(const std::string& device);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_VALUES_H_
