// A step's outcome in words.

#ifndef SKUA_APPS_PERF_SUMMARY_H_
#define SKUA_APPS_PERF_SUMMARY_H_

#include <string>
#include <vector>

#include "perf/tally.h"

namespace skua::perf {

// Why --max-p99 was not held; empty if it was, or if there is none.
std::string MissedLatency(const Plan& plan, const Tally& tally);
std::vector<std::string> MissedThresholds(const Plan& plan, const Tally& tally);

void PrintStep(const Plan& plan, const Step& step);

// `best` is null if no rate held.
void PrintSearchOutcome(const Plan& plan, const Step* best);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_SUMMARY_H_
