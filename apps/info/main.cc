#include <iostream>

#include "absl/strings/numbers.h"
#include "common/command_line.h"
#include "common/units.h"
#include "info/commands.h"

namespace skua::info {
namespace {

constexpr const char* kPurpose =
    "With no option, lists the devices of this machine, checks its set-up, and gives the\n"
    "command that cures each finding. With a process id, shows the live statistics of a\n"
    "program that uses Skua, or captures its packets. Only its own user and root may.\n"
    "\n"
    "Commands:\n"
    "  keygen     Make a key file, or add a key to one\n"
    "  keys       List the ids of the keys in a file";

constexpr const char* kExamples =
    "  skua-info\n"
    "  skua-info --device xdp:eth0\n"
    "  skua-info --processes\n"
    "  skua-info 4242 --interval 1s\n"
    "  skua-info 4242 --format prometheus\n"
    "  skua-info 4242 --capture run.pcapng --duration 5s --snap 128\n"
    "  skua-info keygen cluster.key\n";

absl::StatusOr<int> ParseProcess(std::string_view text) {
  int process = 0;
  if (absl::SimpleAtoi(std::string(text), &process) && process > 0) return process;
  return absl::InvalidArgumentError('"' + std::string(text) +
                                    "\" is not a process id; --processes lists them");
}

// Null if the options go together.
const char* Mistake(const Options& options, bool list_processes) {
  const bool capture = !options.capture_path.empty();
  if (options.process.has_value() + !options.device.empty() + list_processes + options.strict > 1) {
    return "give only one of a process id, --device, --processes and --strict";
  }
  if (!options.process && (capture || options.interval || options.format == Format::kPrometheus)) {
    return "--capture, --interval and --format prometheus need a process id";
  }
  if (!capture && (options.limit_bytes || options.snap_bytes)) {
    return "--limit and --snap need --capture";
  }
  if (!capture && options.clear_text) return "--clear-text needs --capture";
  if (!capture && !options.interval && options.duration) {
    return "--duration needs --capture or --interval";
  }
  if (capture && options.interval) return "give only one of --capture and --interval";
  if (options.interval && options.interval->count() == 0) {
    return "--interval must be more than zero";
  }
  if (options.limit_bytes && *options.limit_bytes < 1024) return "--limit must be at least 1k";
  return nullptr;
}

absl::Status Run(const Options& options, bool list_processes) {
  if (list_processes) return ShowProcesses(options);
  if (!options.capture_path.empty()) return RunCapture(options);
  if (options.process) return ShowStatistics(options);
  return options.device.empty() ? ShowMachine(options) : ShowDevice(options);
}

int Main(std::span<char* const> arguments) {
  using apps::Into;
  const std::string_view command = arguments.empty() ? "" : arguments.front();
  if (command == "keygen") return MakeKey(arguments.subspan(1));
  if (command == "keys") return ListKeys(arguments.subspan(1));
  Options options;
  bool list_processes = false;
  apps::CommandLine line("skua-info", "[OPTION...] [PID]", kPurpose, kExamples);
  line.Add("format", "table (default), json, or with a process id prometheus",
           apps::OneOf(options.format, kFormatNames));
  line.AddSwitch("strict", "Exit with status 1 if a check finds a problem", options.strict);
  line.Add("device", "STRING", "Open this device, and show what it offers", Into(options.device));
  line.AddSwitch("processes", "List the processes that have a worker", list_processes);
  line.Add("peers", "N", "The most peers to show for a worker, by their resends (default 100)",
           Into(options.max_peers, apps::ParseCount));
  line.Add("interval", "TIME", "Show them again this often, with rates",
           Into(options.interval, apps::ParseDuration));
  line.Add("capture", "FILE", "Write the process's packets there as pcapng; - is standard output",
           Into(options.capture_path));
  line.Add("limit", "SIZE", "Stop the capture at this size (default 64M)",
           Into(options.limit_bytes, apps::ParseSize));
  line.Add("snap", "SIZE", "Capture only this much of each packet",
           Into(options.snap_bytes, apps::ParseSize));
  line.AddSwitch("clear-text", "Also capture encrypted packets as they would be with no key",
                 options.clear_text);
  line.Add("duration", "TIME", "Stop the capture or the repeating after this long",
           Into(options.duration, apps::ParseDuration));
  line.AcceptOperands([&](std::string_view text) {
    if (options.process) return absl::InvalidArgumentError("give only one process id");
    return Into(options.process, ParseProcess)(text);
  });
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (const char* mistake = Mistake(options, list_processes)) return line.Reject(mistake);

  absl::Status status = Run(options, list_processes);
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;
  std::cerr << "skua-info: " << Printable(std::string(status.message())) << '\n';
  return 1;
}

}  // namespace
}  // namespace skua::info

int main(int argc, char** argv) { return skua::info::Main(std::span(argv, argc).subspan(1)); }
