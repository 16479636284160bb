#include "perf/packets/options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/device.h"
#include "common/units.h"
#include "perf/packets/values.h"
#include "perf/shared_options.h"

namespace skua::perf {
namespace {

using apps::Into;
using apps::OneOf;

// A comma cannot be for thousands here, since no frame is that long.
absl::Status SetFrameSizes(std::string_view text, std::vector<Mix>& sizes) {
  sizes.clear();
  absl::Status status;
  for (const std::string& item : std::vector<std::string>(absl::StrSplit(std::string(text), ','))) {
    if (absl::AsciiStrToLower(item) == "imix") {
      sizes.push_back(Imix());
    } else {
      status.Update(Into(sizes.emplace_back(1).front().bytes, ParseFrameSize)(item));
    }
  }
  return status;
}

absl::StatusOr<PortRange> ParseFlows(std::string_view text) {
  const absl::StatusOr<uint64_t> count = apps::ParseCount(text);
  if (!count.ok()) return count.status();
  if (*count >= 1 && *count <= PortRange::kMostPorts) return PortRange{0, *count};
  return absl::OutOfRangeError("give from 1 to 4096; --destination-ports multiplies them");
}

void AddFrameOptions(apps::CommandLine& line, PacketPlan& plan, const std::string& sizes) {
  AddServersOption(line, "The far end. With several, the cores take them in turn", plan.servers);
  apps::AddDeviceOption(line, plan.placement.device);
  AddCoresOption(line, plan.placement);
  line.Add("reflector",
           "skua (default): `skua-perf serve`, which counts each direction;\n"
           "echo: whatever returns each datagram, such as testpmd or a UDP echo;\n"
           "none: only send, and leave the counting to the far end",
           OneOf(plan.far_end, kFarEndNames));
  line.Add("direction",
           "both (default): every frame comes back;\n"
           "one-way: only the frames that are sampled for latency do",
           OneOf(plan.direction, kDirectionNames));
  line.Add("frame-size", "BYTES,...",
           "From 64 to 9234 with the FCS, or imix; a step for each.\nOver IPv6 the shortest is 84 "
           "(default " +
               sizes + ")",
           [&plan](std::string_view text) { return SetFrameSizes(text, plan.sizes); });
  line.Add("mix", "BYTES:WEIGHT,...", "Sizes that are mixed within one step",
           EachItem(plan.sizes, [&plan](std::string_view text) {
             return AddToMix(text, ParseFrameSize, plan.sizes);
           }));
  line.Add("line-rate", "BITS", "Such as 10Gbps (default the speed of the device's interface)",
           Into(plan.line_bits_per_s, apps::ParseBitRate));
  line.Add("flows", "N", "Send from that many free ports in turn (default one on each core)",
           Into(plan.source_ports, ParseFlows));
  line.Add("source-ports", "FIRST-LAST", "Send from these ports instead",
           Into(plan.source_ports, ParsePorts));
  line.Add("destination-ports", "FIRST-LAST",
           "Send to each of these, from each source port. The server opens them\n"
           "(default a free one; with another reflector, that of --connect)",
           Into(plan.destination_ports, ParsePorts));
  line.Add("timeout", "TIME", "Give up after this long with no answer (default 15s)",
           Into(plan.timeout, apps::ParseDuration));
  line.Add("seed", "N", "For sizes and arrivals (default 1)", Into(plan.seed, apps::ParseCount));
}

// Null if the options go together.
const char* FindFrameConflict(const apps::CommandLine& line, const PacketPlan& plan) {
  if (line.Has("frame-size") && line.Has("mix")) return "give only one of --frame-size and --mix";
  if (line.Has("flows") && line.Has("source-ports")) {
    return "give only one of --flows and --source-ports";
  }
  if (plan.far_end == FarEnd::kEcho && plan.direction == Direction::kOneWay) {
    return "--direction one-way needs `skua-perf serve` to count, or --reflector none";
  }
  if (plan.far_end == FarEnd::kNone && line.Has("direction") &&
      plan.direction == Direction::kBoth) {
    return "nothing comes back with --reflector none";
  }
  if (plan.far_end == FarEnd::kNone && (plan.thresholds.any() || plan.min_rate)) {
    return "nothing is counted with --reflector none, so no threshold can hold";
  }
  if (plan.destination_ports && plan.destination_ports->count < plan.servers.size()) {
    return "--destination-ports is shared out among the servers, so needs a port for each";
  }
  return nullptr;
}

const char* FindFrameMistake(const PacketPlan& plan) {
  constexpr auto kLongestTime = std::chrono::hours(24);
  std::vector<FrameRate> rates = plan.rates;
  if (plan.min_rate) rates.push_back(*plan.min_rate);
  if (plan.servers.empty()) return "--connect HOST:PORT is needed";
  if (plan.line_bits_per_s && (*plan.line_bits_per_s < 1e3 || *plan.line_bits_per_s > 1e13)) {
    return "--line-rate is from 1kbps to 10Tbps";
  }
  if (plan.min_rate && plan.min_rate->unit == FrameRate::Unit::kMost) {
    return "--min-rate needs a figure";
  }
  for (const Mix& sizes : plan.sizes) {
    uint64_t weight = 0;
    for (const WeightedSize& size : sizes) weight += size.weight;
    if (weight > 10'000) return "the weights of --mix add up to at most 10k";
    for (const FrameRate& rate : rates) {
      if (rate.unit == FrameRate::Unit::kShareOfLine && !plan.line_bits_per_s) {
        return "the device's speed is unknown, so a rate in % needs --line-rate, such as 10Gbps";
      }
      const double frames = plan.FramesPerSecond(rate, sizes);
      if (rate.unit != FrameRate::Unit::kMost && (frames < 1e-3 || frames > 1e10)) {
        return "a rate is from 0.001 to 10G frames a second";
      }
    }
  }
  if (plan.duration.count() == 0 || plan.duration > kLongestTime) {
    return "--duration is above zero, and at most 24h";
  }
  if (plan.timeout.count() == 0 || plan.timeout > std::chrono::hours(1)) {
    return "--timeout is above zero, and at most 1h";
  }
  return plan.wait > std::chrono::minutes(1) ? "--wait is at most 1min" : nullptr;
}

std::optional<int> Settle(const apps::CommandLine& line, PacketPlan& plan) {
  plan.has_default_sizes = !line.Has("frame-size") && !line.Has("mix");
  if (line.Has("timeout")) plan.placement.timeout = plan.timeout;
  if (!plan.line_bits_per_s) plan.line_bits_per_s = FindLineRate(plan.placement.device);
  if (const char* conflict = FindFrameConflict(line, plan)) return line.Reject(conflict);
  if (const char* mistake = FindFrameMistake(plan)) return line.Reject(mistake);
  if (plan.far_end == FarEnd::kNone) {
    plan.direction = Direction::kOneWay;
    if (!line.Has("wait")) plan.wait = std::chrono::milliseconds(50);  // For the link to empty.
  }
  return std::nullopt;
}

absl::Status AddBenchmark(std::string_view text, std::vector<Benchmark>& benchmarks) {
  const absl::StatusOr<size_t> index = apps::ParseChoice(text, kBenchmarkNames);
  if (index.ok()) benchmarks.push_back(static_cast<Benchmark>(*index));
  return index.status();
}

}  // namespace

std::optional<int> ParsePacketsPlan(std::span<char* const> arguments, PacketPlan& plan) {
  plan = {.command = "packets", .sizes = {{{64}}}};
  apps::CommandLine line(
      "skua-perf packets", "--connect HOST:PORT --rate RATE [OPTION...]",
      "Sends plain UDP frames at a set rate, each once, and counts what becomes of them.\n"
      "A generator that cannot reach its rate says so, and exits with status 3.",
      "  skua-perf packets --connect 10.0.0.2:7000 --frame-size 64 --rate 100k --max-loss 0.1%\n"
      "  skua-perf packets --connect 10.0.0.2:7000 --device xdp:eth1 --frame-size imix --rate 50%\n"
      "  skua-perf packets --connect 10.0.0.2:7000 --rate 5Gbps --flows 256 --cores 2-5\n"
      "  skua-perf packets --connect 10.0.0.2:7 --reflector echo --rate 10k --duration 1min\n");
  AddFrameOptions(line, plan, "64");
  line.Add("rate", "RATE,...",
           "Of all cores together, a step for each: frames a second (100k), bits of\n"
           "the line (10Gbps), a share of the line rate (50%), or max",
           EachItem(plan.rates, [&plan](std::string_view text) {
             return Into(plan.rates.emplace_back(), ParseFrameRate)(text);
           }));
  AddPacingOptions(line, plan.pacing);
  line.Add("duration", "TIME", "Of each step (default 2s)",
           Into(plan.duration, apps::ParseDuration));
  line.Add("wait", "TIME", "A frame is lost once none has come for this long (default 500ms)",
           Into(plan.wait, apps::ParseDuration));
  line.Add("max-loss", "SHARE", "Exit with status 3 if more are lost, as in 0 or 0.1%",
           Into(plan.thresholds.max_loss, apps::ParseShare));
  AddLatencyThreshold(line, plan.thresholds);
  line.Add("min-rate", "RATE", "Exit with status 3 if frames arrive at a lower rate",
           Into(plan.min_rate, ParseFrameRate));
  AddOutputOptions(line, plan.output);
  if (const auto exit_status = line.Parse(arguments)) return exit_status;

  if (const auto exit_status = Settle(line, plan)) return exit_status;
  if (plan.rates.empty()) return line.Reject("--rate is needed, such as 100k, 1Gbps, 50% or max");
  if (const char* mistake = SettlePacing(line, plan.pacing)) return line.Reject(mistake);
  const auto is_most = [](FrameRate rate) { return rate.unit == FrameRate::Unit::kMost; };
  if (plan.pacing.arrival != Arrival::kFixed && std::ranges::any_of(plan.rates, is_most)) {
    return line.Reject("--rate max leaves no gaps, so takes no --arrival or --burst");
  }
  return std::nullopt;
}

std::optional<int> ParseRfc2544Plan(std::span<char* const> arguments, PacketPlan& plan) {
  using std::chrono::milliseconds;
  plan = {.command = "rfc2544",
          .duration = std::chrono::seconds(10),
          .benchmarks = {Benchmark::kThroughput, Benchmark::kLatency, Benchmark::kLoss,
                         Benchmark::kBackToBack}};
  for (const uint64_t bytes : kStandardFrameBytes) plan.sizes.push_back({{bytes}});
  apps::CommandLine line(
      "skua-perf rfc2544", "--connect HOST:PORT [OPTION...]",
      "Runs the benchmarks of RFC 2544 for each frame size: throughput, latency at that rate,\n"
      "the frame loss curve and back-to-back frames. It overloads the path on purpose, so use\n"
      "it only on a network that is set aside for tests.",
      "  skua-perf rfc2544 --connect 10.0.0.2:7000 --device xdp:eth1 --json switch.json\n"
      "  skua-perf rfc2544 --connect 10.0.0.2:7000 --line-rate 1Gbps --duration 1s --tests "
      "throughput\n"
      "  skua-perf rfc2544 --connect 10.0.0.2:7000 --device xdp:eth1 --duration 60s --repeat 50\n");
  AddFrameOptions(line, plan, "64,128,256,512,1024,1280,1518");
  line.Add("tests", "throughput|latency|loss|back-to-back,...", "Which to run (default all)",
           EachItem(plan.benchmarks, [&plan](std::string_view text) {
             return AddBenchmark(text, plan.benchmarks);
           }));
  line.Add("duration", "TIME", "Of a trial, and twice that for latency (default 10s; the RFC 60s)",
           Into(plan.duration, apps::ParseDuration));
  line.Add("repeat", "N", "Runs of latency and of back-to-back (default 3; the RFC 20 and 50)",
           Into(plan.repeats, apps::ParseCount));
  line.Add("resolution", "SHARE", "A search ends this close to the limit (default 0.5%)",
           Into(plan.resolution, apps::ParseShare));
  line.Add("wait", "TIME",
           "A frame is lost once none has come for this long\n"
           "(default a fifth of --duration, from 250ms to the RFC's 2s)",
           Into(plan.wait, apps::ParseDuration));
  line.Add("max-loss", "SHARE", "What a throughput trial may lose and pass (default 0, as the RFC)",
           Into(plan.thresholds.max_loss, apps::ParseShare));
  AddLatencyThreshold(line, plan.thresholds);
  line.Add("min-rate", "RATE", "Exit with status 3 if a throughput is lower: 1M, 9Gbps or 99%",
           Into(plan.min_rate, ParseFrameRate));
  AddOutputOptions(line, plan.output);
  if (const auto exit_status = line.Parse(arguments)) return exit_status;

  if (!line.Has("wait")) {
    plan.wait = std::clamp<std::chrono::nanoseconds>(plan.duration / 5, milliseconds(250),
                                                     milliseconds(2000));
  }
  // Latency is measured at the throughput.
  if (plan.Includes(Benchmark::kLatency) && !plan.Includes(Benchmark::kThroughput)) {
    plan.benchmarks.insert(plan.benchmarks.begin(), Benchmark::kThroughput);
  }
  if (plan.far_end == FarEnd::kNone) return line.Reject("RFC 2544 needs a reflector");
  if (const auto exit_status = Settle(line, plan)) return exit_status;
  if (plan.duration > std::chrono::hours(1)) return line.Reject("--duration is at most 1h");
  if (plan.repeats == 0 || plan.repeats > 100) return line.Reject("--repeat is from 1 to 100");
  if (plan.resolution < 1e-5 || plan.resolution > 0.5) {
    return line.Reject("--resolution is from 0.001% to 50%");
  }
  if (plan.thresholds.max_p99 && !plan.Includes(Benchmark::kLatency)) {
    return line.Reject("--max-p99 needs latency among the --tests");
  }
  if ((plan.min_rate || plan.thresholds.max_loss) && !plan.Includes(Benchmark::kThroughput)) {
    return line.Reject("--min-rate and --max-loss need throughput among the --tests");
  }
  return std::nullopt;
}

}  // namespace skua::perf
