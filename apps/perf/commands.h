// The subcommands. Each takes the words after its name, and returns the exit status.

#ifndef SKUA_APPS_PERF_COMMANDS_H_
#define SKUA_APPS_PERF_COMMANDS_H_

#include <cstdio>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace skua::perf {

inline constexpr int kMissedExitStatus = 3;
inline constexpr int kInterruptedExitStatus = 130;

int Serve(std::span<char* const> arguments);
int Measure(const std::string& command, std::span<char* const> arguments);
int Report(std::span<char* const> arguments);

// Prints an error, and gives the status to exit with.
inline int Conclude(const absl::Status& status) {
  if (status.ok()) return 0;
  std::fflush(stdout);
  std::fprintf(stderr, "skua-perf: %s\n", std::string(status.message()).c_str());
  return 1;
}

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_COMMANDS_H_
