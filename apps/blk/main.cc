// skua-blk: a block target on Skua, and its benchmark.

#include "blk/commands.h"
#include "common/device.h"
#include "common/units.h"

namespace skua::blk {
namespace {

absl::StatusOr<std::chrono::milliseconds> ParseMilliseconds(std::string_view text) {
  const auto time = apps::ParseDuration(text);
  if (!time.ok()) return time.status();
  return std::chrono::ceil<std::chrono::milliseconds>(*time);
}

}  // namespace

void AddWorkerOptions(apps::CommandLine& line, WorkerOptions& options) {
  apps::AddDeviceOption(line, options.device);
  line.Add("peer-timeout", "TIME", "How long the other side may be silent (default 10s)",
           apps::Into(options.settings.peer_timeout, ParseMilliseconds));
  line.Add("keepalive", "TIME",
           "The side that connected sends a packet after this much silence,\n"
           "to keep a NAT or a firewall open; 0 is off (default 15s)",
           apps::Into(options.settings.keepalive, ParseMilliseconds));
}

}  // namespace skua::blk

int main(int count, char** words) {
  return skua::apps::RunSubcommand(
      "skua-blk", "A block target on Skua.",
      "  skua-blk serve --listen 127.0.0.1:7000 --file disk.img --size 1G &\n"
      "  skua-blk bench --connect 127.0.0.1:7000 --depth 32\n"
      "  nbdkit -U - skua target=127.0.0.1:7000 --run 'nbdinfo \"$uri\"'\n",
      {{"serve", "Export files, block devices and RAM", skua::blk::Serve},
       {"list", "List a target's volumes", skua::blk::List},
       {"bench", "Measure a target's IOPS and latency", skua::blk::Bench}},
      {words + 1, words + count});
}
