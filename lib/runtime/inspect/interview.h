// Asks the workers of a process for their statistics.

#ifndef SKUA_RUNTIME_INSPECT_INTERVIEW_H_
#define SKUA_RUNTIME_INSPECT_INTERVIEW_H_

#include <skua/inspect.h>

#include <vector>

#include "link/statistics.h"

namespace skua::runtime {

absl::StatusOr<std::vector<WorkerReport>> InterviewWorkers(int process,
                                                           const InspectOptions& options);

// The link::StatisticsSource of this process.
std::vector<link::WorkerStatistics> OwnStatistics(size_t max_peers);

}  // namespace skua::runtime

#endif  // SKUA_RUNTIME_INSPECT_INTERVIEW_H_
