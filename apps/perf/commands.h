// The subcommands. Each takes the words after its name, and returns the exit status.

#ifndef SKUA_APPS_PERF_COMMANDS_H_
#define SKUA_APPS_PERF_COMMANDS_H_

#include <span>
#include <string>

namespace skua::perf {

inline constexpr int kMissedExitStatus = 3;

int Serve(std::span<char* const> arguments);
int Measure(const std::string& command, std::span<char* const> arguments);
int Report(std::span<char* const> arguments);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_COMMANDS_H_
