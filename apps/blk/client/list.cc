// skua-blk list: the volumes that a target offers to this initiator.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "blk/client/poll_loop.h"
#include "blk/commands.h"
#include "common/interrupt.h"
#include "common/output.h"
#include "common/units.h"

namespace skua::blk {
namespace {

using Volumes = std::span<const skua_blk_volume_info>;

bool Has(const skua_blk_volume_info& volume, uint64_t flag) { return (volume.flags & flag) != 0; }

std::string FormatId(const skua_blk_volume_info& volume) {
  return absl::StrCat(absl::Hex(volume.id, absl::kZeroPad16));
}

std::string Notes(const skua_blk_volume_info& volume) {
  std::vector<std::string> notes = {Has(volume, SKUA_BLK_READ_ONLY) ? "read-only" : "writable"};
  if (Has(volume, SKUA_BLK_DEFAULT)) notes.emplace_back("default");
  if (Has(volume, SKUA_BLK_HAS_EXTENTS)) notes.emplace_back("extents");
  if (Has(volume, SKUA_BLK_UNIDENTIFIED)) notes.emplace_back("unidentified");
  return absl::StrJoin(notes, ", ");
}

void PrintTable(Volumes volumes) {
  if (volumes.empty()) return apps::Say("the target has no volume for this initiator");
  int width = 6;
  for (const auto& each : volumes) width = std::max<int>(width, std::strlen(each.name));
  std::printf("%-*s  %10s  %7s  %-16s  %s\n", width, "NAME", "SIZE", "BLOCK", "ID", "NOTES");
  for (const skua_blk_volume_info& volume : volumes) {
    std::printf("%-*s  %10s  %7s  %s  %s\n", width, volume.name[0] == '\0' ? "(none)" : volume.name,
                apps::FormatSize(volume.size_bytes).c_str(),
                apps::FormatSize(volume.block_bytes).c_str(), FormatId(volume).c_str(),
                Notes(volume).c_str());
  }
}

void PrintJson(const std::string& target, Volumes volumes) {
  nlohmann::ordered_json result = {{"format", "skua-blk-list"},
                                   {"version", 1},
                                   {"target", target},
                                   {"volumes", nlohmann::ordered_json::array()}};
  for (const skua_blk_volume_info& volume : volumes) {
    result["volumes"].push_back({{"name", volume.name},
                                 {"id", FormatId(volume)},
                                 {"size_bytes", volume.size_bytes},
                                 {"block_bytes", volume.block_bytes},
                                 {"read_only", Has(volume, SKUA_BLK_READ_ONLY)},
                                 {"default", Has(volume, SKUA_BLK_DEFAULT)},
                                 {"extents", Has(volume, SKUA_BLK_HAS_EXTENTS)},
                                 {"identified", !Has(volume, SKUA_BLK_UNIDENTIFIED)}});
  }
  std::puts(result.dump(1, ' ', false, nlohmann::json::error_handler_t::replace).c_str());
}

absl::Status Print(const InitiatorOptions& options, bool as_json) {
  absl::StatusOr<PollLoop> loop = PollLoop::Open(options);
  if (!loop.ok()) return loop.status();
  const PollLoop::Volumes volumes = loop->Inquire(std::nullopt);
  if (!volumes.ok()) return volumes.status();
  as_json ? PrintJson(loop->target(), *volumes) : PrintTable(*volumes);
  return std::fflush(stdout) == 0 ? absl::OkStatus() : apps::FileError("write", "the list");
}

}  // namespace

int List(std::span<char* const> arguments) {
  InitiatorOptions options;
  bool as_json = false;
  apps::CommandLine line("skua-blk list", "--connect HOST:PORT [OPTION...]",
                         "Lists the volumes that a target offers to this initiator.",
                         "  skua-blk list --connect 127.0.0.1:7000\n"
                         "  skua-blk list --connect store:7000 --json | jq -r '.volumes[].name'\n");
  AddConnectOption(line, options);
  line.AddSwitch("json", "Print JSON in place of the table", as_json);
  AddWorkerOptions(line, options.worker);
  line.RefuseRepeats();
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (options.target.empty()) return line.Reject("--connect HOST:PORT is needed");
  const int exit_status = apps::Conclude(Print(options, as_json));
  return apps::IsInterrupted() ? apps::kInterruptedExitStatus : exit_status;
}

}  // namespace skua::blk
