// The subcommands. Each takes the words after its name, and returns the exit status.

#ifndef SKUA_APPS_PERF_COMMANDS_H_
#define SKUA_APPS_PERF_COMMANDS_H_

#include <span>
#include <string>

#include "common/interrupt.h"

namespace skua::perf {

inline constexpr int kMissedExitStatus = 3;

// Of a run that did not fail.
inline int ExitStatusOf(bool missed) {
  if (missed) return kMissedExitStatus;
  return apps::IsInterrupted() ? apps::kInterruptedExitStatus : 0;
}

int Serve(std::span<char* const> arguments);
int Measure(const std::string& command, std::span<char* const> arguments);
int Packets(std::span<char* const> arguments);
int Rfc2544(std::span<char* const> arguments);
int Qualify(std::span<char* const> arguments);
int Report(std::span<char* const> arguments);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_COMMANDS_H_
