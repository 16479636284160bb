// The commands of skua-blk. Each takes the words after its name, and returns an exit status.

#ifndef SKUA_APPS_BLK_COMMANDS_H_
#define SKUA_APPS_BLK_COMMANDS_H_

#include <skua/worker.h>

#include <span>

#include "common/command_line.h"

namespace skua::blk {

int Serve(std::span<char* const> arguments);
int List(std::span<char* const> arguments);
int Bench(std::span<char* const> arguments);

// --device, --peer-timeout and --keepalive.
void AddWorkerOptions(apps::CommandLine& line, WorkerOptions& options);

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_COMMANDS_H_
