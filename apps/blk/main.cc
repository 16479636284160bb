// skua-blk: a block target on Skua, and its benchmark.

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "blk/commands.h"
#include "common/units.h"

namespace skua::blk {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> interrupt_descriptor = -1;

}  // namespace

void AddWorkerOptions(apps::CommandLine& line, WorkerOptions& options) {
  if (const char* device = std::getenv("FI_SKUA_DEVICE")) options.device = device;
  line.Add("device", "DEVICE",
           "memif:NAME, xdp:IFACE, udp:IFACE and so on;\ndefault: FI_SKUA_DEVICE, or else udp",
           apps::Into(options.device));
  line.Add("peer-timeout", "TIME", "How long the other side may be silent; default: 10s",
           [&options](std::string_view text) {
             const auto timeout = apps::ParseDuration(text);
             if (timeout.ok()) {
               options.settings.peer_timeout =
                   std::chrono::ceil<std::chrono::milliseconds>(*timeout);
             }
             return timeout.status();
           });
}

void Say(std::string_view line) {
  std::fprintf(stderr, "skua-blk: %.*s\n", static_cast<int>(line.size()), line.data());
}

int ExitStatusOf(const absl::Status& status) {
  if (!status.ok()) Say(std::string(status.message()));
  return status.ok() ? 0 : 1;
}

int CatchInterrupts() {
  interrupt_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action = {};
  action.sa_handler = [](int) {
    interrupted = true;
    eventfd_write(interrupt_descriptor, 1);
  };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  return interrupt_descriptor;
}

bool IsInterrupted() { return interrupted.load(std::memory_order_relaxed); }

}  // namespace skua::blk

int main(int count, char** words) {
  const std::span<char* const> arguments(words + 1, words + count);
  const std::string command = arguments.empty() ? "" : arguments.front();
  if (command == "serve") return skua::blk::Serve(arguments.subspan(1));
  if (command == "bench") return skua::blk::Bench(arguments.subspan(1));

  const skua::apps::CommandLine line(
      "skua-blk", "COMMAND [OPTION...]",
      "A block target on Skua. Each command has its own --help.\n\n"
      "Commands:\n"
      "  serve  Export a file, a block device or RAM\n"
      "  bench  Measure a target's IOPS and latency",
      "  skua-blk serve --listen 127.0.0.1:7000 --file disk.img --size 1G &\n"
      "  skua-blk bench --connect 127.0.0.1:7000 --depth 32\n"
      "  nbdkit -U - skua target=127.0.0.1:7000 --run 'nbdinfo \"$uri\"'\n");
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  return line.Reject("a command is needed: serve or bench");
}
