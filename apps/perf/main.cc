// skua-perf: a benchmark and a load generator, for Skua and for any libfabric provider.

#include "common/command_line.h"
#include "perf/commands.h"

int main(int count, char** words) {
  const std::span<char* const> arguments(words + 1, words + count);
  const std::string command = arguments.empty() ? "" : arguments.front();
  if (command == "serve") return skua::perf::Serve(arguments.subspan(1));
  if (command == "report") return skua::perf::Report(arguments.subspan(1));
  if (command == "latency" || command == "rate" || command == "bandwidth" || command == "load") {
    return skua::perf::Measure(command, arguments.subspan(1));
  }

  const skua::apps::CommandLine line(
      "skua-perf", "COMMAND [OPTION...]",
      "Measures and stresses Skua, or any libfabric provider. Each command has its own --help.\n\n"
      "Commands:\n"
      "  serve      Answer the commands below\n"
      "  latency    Round trips, one at a time\n"
      "  rate       Small messages, as fast as they go\n"
      "  bandwidth  Large messages, as fast as they go\n"
      "  load       Open-loop traffic at a set rate\n"
      "  report     Turn result files into a page of plots",
      "  skua-perf serve --listen 127.0.0.1:7000 &\n"
      "  skua-perf latency --connect 127.0.0.1:7000\n"
      "  skua-perf load --connect 127.0.0.1:7000 --rate 20k --duration 2s --json result.json\n"
      "  skua-perf report result.json\n");
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  return line.Reject("a command is needed: serve, latency, rate, bandwidth, load or report");
}
