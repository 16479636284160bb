// From the command line to a plan.

#ifndef SKUA_APPS_PERF_OPTIONS_H_
#define SKUA_APPS_PERF_OPTIONS_H_

#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "common/command_line.h"
#include "perf/plan.h"

namespace skua::perf {

void AddPlacementOptions(apps::CommandLine& line, Placement& placement);

// What is wrong with those options, or null.
const char* FindMisplacement(const apps::CommandLine& line, const Placement& placement);

// Checks the form of HOST:PORT, and returns the port.
absl::StatusOr<uint16_t> PortOf(std::string_view host_and_port);

// `command` is latency, rate, bandwidth or load. Gives a status to exit with, if there is no plan.
std::optional<int> ParsePlan(const std::string& command, std::span<char* const> arguments,
                             Plan& plan);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_OPTIONS_H_
