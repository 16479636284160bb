// From the command line to a plan.

#ifndef SKUA_APPS_PERF_OPTIONS_H_
#define SKUA_APPS_PERF_OPTIONS_H_

#include <optional>
#include <span>
#include <string>

#include "perf/plan.h"

namespace skua::perf {

// `command` is latency, rate, bandwidth or load. Gives a status to exit with, if there is no plan.
std::optional<int> ParsePlan(const std::string& command, std::span<char* const> arguments,
                             Plan& plan);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_OPTIONS_H_
