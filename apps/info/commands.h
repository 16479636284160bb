// What skua-info can be asked to do. Each prints its result.

#ifndef SKUA_APPS_INFO_COMMANDS_H_
#define SKUA_APPS_INFO_COMMANDS_H_

#include <skua/inspect.h>

#include <chrono>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "info/text.h"

namespace skua::info {

struct Options {
  Format format = Format::kTable;
  bool strict = false;
  std::string device;
  std::optional<int> process;
  size_t max_peers = InspectOptions().max_peers;
  std::optional<std::chrono::nanoseconds> interval;
  std::optional<std::chrono::nanoseconds> duration;
  std::string capture_path;
  std::optional<uint64_t> limit_bytes;
  std::optional<uint64_t> snap_bytes;
  bool clear_text = false;
};

absl::Status ShowMachine(const Options& options);
absl::Status ShowDevice(const Options& options);
absl::Status ShowProcesses(const Options& options);
absl::Status ShowStatistics(const Options& options);
absl::Status RunCapture(const Options& options);

// These have command lines of their own, and give the status to exit with.
int MakeKey(std::span<char* const> arguments);
int ListKeys(std::span<char* const> arguments);

}  // namespace skua::info

#endif  // SKUA_APPS_INFO_COMMANDS_H_
