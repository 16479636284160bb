// Asks the workers of a process for their statistics.

#ifndef SKUA_INSPECT_STATS_QUERY_H_
#define SKUA_INSPECT_STATS_QUERY_H_

#include <skua/inspect.h>

#include <vector>

#include "link/statistics.h"

namespace skua::inspect {

absl::StatusOr<std::vector<WorkerReport>> QueryWorkers(int process, const InspectOptions& options);

// The link::StatisticsSource of this process.
std::vector<link::WorkerStatistics> OwnStatistics(size_t max_peers);

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_STATS_QUERY_H_
