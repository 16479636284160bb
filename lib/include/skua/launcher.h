// Runs one worker on each of a list of cores, each to completion on its own pinned thread.

#ifndef SKUA_LAUNCHER_H_
#define SKUA_LAUNCHER_H_

#include <skua/worker.h>

#include <cstddef>
#include <functional>
#include <string_view>

#include "absl/status/status.h"

#pragma GCC visibility push(default)

namespace skua {

struct Lcore {
  Worker& worker;
  size_t index;  // Among the `count` that were launched.
  size_t count;
};

// `cores` is a list such as "2" or "0-3,8"; empty gives one thread that is not pinned. Each worker
// opens on its own core, so its memory is local. If all open, `body` runs on each. Returns when all
// have returned, with the first error. The caller's affinity does not change.
SKUA_ABI_2 absl::Status Launch(const WorkerOptions& options, std::string_view cores,
                               const std::function<absl::Status(const Lcore&)>& body);

}  // namespace skua

#pragma GCC visibility pop

#endif  // SKUA_LAUNCHER_H_
