// The commands of skua-blk. Each takes the words after its name, and returns an exit status.

#ifndef SKUA_APPS_BLK_COMMANDS_H_
#define SKUA_APPS_BLK_COMMANDS_H_

#include <skua/worker.h>

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "common/command_line.h"

namespace skua::blk {

int Serve(std::span<char* const> arguments);
int Bench(std::span<char* const> arguments);

// --device and --peer-timeout.
void AddWorkerOptions(apps::CommandLine& line, WorkerOptions& options);

void Say(std::string_view line);

// Prints a failure.
int ExitStatusOf(const absl::Status& status);

// From now on SIGINT and SIGTERM ask for an orderly end. The descriptor is readable after one.
int CatchInterrupts();
bool IsInterrupted();

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_COMMANDS_H_
