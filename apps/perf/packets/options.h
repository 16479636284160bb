// From the command line to a plan for packets.

#ifndef SKUA_APPS_PERF_PACKETS_OPTIONS_H_
#define SKUA_APPS_PERF_PACKETS_OPTIONS_H_

#include <optional>
#include <span>

#include "perf/packets/plan.h"

namespace skua::perf {

// Each gives a status to exit with, if there is no plan.
std::optional<int> ParsePacketsPlan(std::span<char* const> arguments, PacketPlan& plan);
std::optional<int> ParseRfc2544Plan(std::span<char* const> arguments, PacketPlan& plan);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_OPTIONS_H_
