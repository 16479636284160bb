#include <sched.h>
#include <skua/launcher.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <latch>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace skua {
namespace {

// Empty where a thread is not to be pinned.
using CoreList = std::vector<std::optional<unsigned>>;

absl::StatusOr<CoreList> ParseCores(const std::string& text) {
  if (text.empty()) return CoreList(1);
  const auto invalid = [&](const std::string& cause) {
    return absl::InvalidArgumentError(
        absl::StrCat("core list \"", text, "\": ", cause, "; write it like 2 or 0-3,8"));
  };
  CoreList cores;
  for (const std::string& item : std::vector<std::string>(absl::StrSplit(text, ','))) {
    const size_t dash = item.find('-');
    unsigned first = 0;
    unsigned last = 0;
    if (!absl::SimpleAtoi(item.substr(0, dash), &first) ||
        !absl::SimpleAtoi(dash == std::string::npos ? item : item.substr(dash + 1), &last) ||
        first > last || last >= CPU_SETSIZE) {
      return invalid(absl::StrCat("\"", item, "\" is not a core or a rising range of cores"));
    }
    for (unsigned core = first; core <= last; ++core) {
      if (std::find(cores.begin(), cores.end(), core) != cores.end()) {
        return invalid(absl::StrCat("core ", core, " is listed twice"));
      }
      cores.emplace_back(core);
    }
  }
  return cores;
}

absl::StatusOr<Worker> OpenOn(std::optional<unsigned> core, const WorkerOptions& options) {
  if (core) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(*core, &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "cannot run on core ", *core, ": it does not exist, or this process may not use it"));
    }
  }
  return Worker::Open(options);
}

}  // namespace

absl::Status Launch(const WorkerOptions& options, std::string_view cores,
                    const std::function<absl::Status(const Lcore&)>& body) {
  const absl::StatusOr<CoreList> list = ParseCores(std::string(cores));
  if (!list.ok()) return list.status();
  const size_t count = list->size();
  std::vector<absl::Status> results(count);
  std::latch opened(static_cast<ptrdiff_t>(count));
  std::atomic<bool> failed = false;

  const auto run = [&](size_t index) {
    absl::StatusOr<Worker> worker = OpenOn((*list)[index], options);
    results[index] = worker.status();
    if (!worker.ok()) failed = true;
    opened.arrive_and_wait();
    if (!failed) results[index] = body({*worker, index, count});
  };
  std::vector<std::thread> threads;
  for (size_t index = 0; index < count; ++index) {
    try {
      threads.emplace_back(run, index);
    } catch (const std::system_error& error) {
      results[index] = absl::ErrnoToStatus(error.code().value(), "cannot start a worker's thread");
      failed = true;
      opened.count_down();
    }
  }
  absl::Status first_error;
  for (std::thread& thread : threads) thread.join();
  for (const absl::Status& result : results) first_error.Update(result);
  return first_error;
}

}  // namespace skua
