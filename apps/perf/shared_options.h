// Options that several commands have, and lists of values.

#ifndef SKUA_APPS_PERF_SHARED_OPTIONS_H_
#define SKUA_APPS_PERF_SHARED_OPTIONS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/command_line.h"
#include "perf/plan.h"

namespace skua::perf {

// Hands each of the comma-separated items to `take`.
absl::Status ForEachItem(std::string_view text, const apps::Setter& take);

// A setter that does so after emptying `list`.
template <typename List>
apps::Setter EachItem(List& list, apps::Setter take) {
  return [&list, take](std::string_view text) {
    list.clear();
    return ForEachItem(text, take);
  };
}

// Adds SIZE:WEIGHT to the one mix of `mixes`.
using SizeParser = absl::StatusOr<uint64_t> (*)(std::string_view text);
absl::Status AddToMix(std::string_view text, SizeParser parse_size, std::vector<Mix>& mixes);

void AddServersOption(apps::CommandLine& line, const std::string& help,
                      std::vector<std::string>& servers);
void AddPlacementOptions(apps::CommandLine& line, Placement& placement);
void AddCoresOption(apps::CommandLine& line, Placement& placement);
void AddPacingOptions(apps::CommandLine& line, Pacing& pacing);
void AddLatencyThreshold(apps::CommandLine& line, Thresholds& thresholds);
void AddOutputOptions(apps::CommandLine& line, Output& output);

// After parsing, these two say what is wrong with their options, or give null.
const char* FindMisplacement(const apps::CommandLine& line, const Placement& placement);
const char* SettlePacing(const apps::CommandLine& line, Pacing& pacing);

// Checks the form of HOST:PORT, and returns the port.
absl::StatusOr<uint16_t> PortOf(std::string_view host_and_port);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_SHARED_OPTIONS_H_
