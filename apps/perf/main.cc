// skua-perf: a benchmark and a load generator, for Skua and for any libfabric provider.

#include "common/command_line.h"
#include "perf/commands.h"

int main(int count, char** words) {
  namespace perf = skua::perf;
  const auto measure = [](const char* command) { return std::bind_front(perf::Measure, command); };
  return skua::apps::RunSubcommand(
      "skua-perf", "Measures and stresses Skua, or any libfabric provider.",
      "  skua-perf serve --listen 127.0.0.1:7000 &\n"
      "  skua-perf latency --connect 127.0.0.1:7000\n"
      "  skua-perf load --connect 127.0.0.1:7000 --rate 20k --duration 2s --json result.json\n"
      "  skua-perf packets --connect 127.0.0.1:7000 --frame-size 64 --rate 100k\n"
      "  skua-perf report result.json\n",
      {{"serve", "Answer the commands below", perf::Serve},
       {"latency", "Round trips, one at a time", measure("latency")},
       {"rate", "Small messages, as fast as they go", measure("rate")},
       {"bandwidth", "Large messages, as fast as they go", measure("bandwidth")},
       {"load", "Open-loop traffic at a set rate", measure("load")},
       {"packets", "Plain frames at a set rate, with true loss", perf::Packets},
       {"rfc2544", "Throughput, latency, loss and bursts, as RFC 2544 has them", perf::Rfc2544},
       {"qualify", "Check two hosts and their NICs, and say what to cure", perf::Qualify},
       {"report", "Turn result files into a page or CSV, and compare two", perf::Report}},
      {words + 1, words + count});
}
