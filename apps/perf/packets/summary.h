// The outcome of packet trials in words.

#ifndef SKUA_APPS_PERF_PACKETS_SUMMARY_H_
#define SKUA_APPS_PERF_PACKETS_SUMMARY_H_

#include <string>
#include <vector>

#include "perf/packets/rfc2544.h"
#include "perf/tally.h"

namespace skua::perf {

// For the live line.
std::string DescribePacketSecond(Direction direction, const Tally& tally);

void PrintTrial(const PacketPlan& plan, const Trial& trial, const std::vector<std::string>& missed);

void PrintEstimate(const PacketPlan& plan, double seconds);
void PrintProgress(const Progress& progress);
void PrintRfc2544(const PacketPlan& plan, const Rfc2544Result& result);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_SUMMARY_H_
