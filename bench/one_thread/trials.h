// What the timed programs of this folder share: their command line, their timing and their output.

#ifndef SKUA_BENCH_ONE_THREAD_TRIALS_H_
#define SKUA_BENCH_ONE_THREAD_TRIALS_H_

#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "common/command_line.h"

namespace skua::bench {

// By name. Each measures for about the time given, and returns nanoseconds.
using Trials = std::map<std::string, std::function<double(std::chrono::nanoseconds)>>;

// Runs the trials that `arguments` name, prints a line of JSON for each, and gives the exit status.
int RunTrials(apps::CommandLine& line, std::span<char* const> arguments, const Trials& trials);

// The median of what `batch` returns, called again and again for `duration`. A median leaves out
// the batches in which the thread lost its processor.
double MedianOver(std::chrono::nanoseconds duration, const std::function<double()>& batch);

// Calls `step` with each index below `count`.
template <typename Step>
double NanosecondsEach(size_t count, Step step) {
  const auto start = std::chrono::steady_clock::now();
  for (size_t index = 0; index < count; ++index) step(index);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(count);
}

}  // namespace skua::bench

#endif  // SKUA_BENCH_ONE_THREAD_TRIALS_H_
