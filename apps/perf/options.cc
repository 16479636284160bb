#include "perf/options.h"

#include <algorithm>

#include "common/units.h"
#include "perf/shared_options.h"

namespace skua::perf {
namespace {

using apps::Into;
using apps::OneOf;

constexpr uint64_t kMostPeers = 50'000;
constexpr uint64_t kMostDepth = uint64_t{1} << 20U;

absl::StatusOr<uint64_t> ParseMessageSize(std::string_view text) {
  absl::StatusOr<uint64_t> size = apps::ParseSize(text);
  if (size.ok() && *size > kLargestBytes) return absl::OutOfRangeError("the limit is 64 MiB");
  return size;
}

// SIZE, or FIRST..LAST by doubling.
absl::Status AddSizes(std::string_view text, std::vector<Mix>& mixes) {
  const size_t dots = text.find("..");
  const auto first = ParseMessageSize(text.substr(0, dots));
  const auto last =
      dots == std::string_view::npos ? first : ParseMessageSize(text.substr(dots + 2));
  if (!first.ok()) return first.status();
  if (!last.ok()) return last.status();
  if (*first > *last) return absl::InvalidArgumentError("a range goes from small to large");
  for (uint64_t size = *first; size <= *last; size = std::max<uint64_t>(size * 2, 1)) {
    mixes.push_back({{size}});
  }
  return absl::OkStatus();
}

void AddTrafficOptions(apps::CommandLine& line, Plan& plan) {
  AddServersOption(line, "The servers; a generator takes them in turn", plan.servers);
  AddPlacementOptions(line, plan.placement);
  line.Add("op", "tagged (default), am, call, write, read or datagram",
           OneOf(plan.traffic, kTrafficNames));
  line.Add("deadline", "TIME", "For each call; one that misses it is lost (default none)",
           Into(plan.deadline, apps::ParseDuration));
  line.Add(
      "size", "BYTES,...",
      "A step for each size; FIRST..LAST doubles (default " + DescribeMix(plan.mixes[0]) + ")",
      EachItem(plan.mixes, [&plan](std::string_view text) { return AddSizes(text, plan.mixes); }));
  line.Add("mix", "BYTES:WEIGHT,...", "Sizes drawn at random within one step",
           EachItem(plan.mixes, [&plan](std::string_view text) {
             return AddToMix(text, ParseMessageSize, plan.mixes);
           }));
  line.Add(
      "reply",
      std::string("echo: each message is sent back;\n"
                  "ack: one empty answer covers a call, or all that a poll received (default ") +
          kReplyNames[static_cast<size_t>(plan.reply)] + ")",
      OneOf(plan.reply, kReplyNames));
  line.Add("depth", "N", "The most operations in flight on a core",
           Into(plan.depth, apps::ParseCount));
  line.Add("peers", "N", "Endpoints on each core, used in turn (default 1)",
           Into(plan.peers, apps::ParseCount));
  line.Add("pattern",
           "incast (default): every core and rank loads the servers;\n"
           "all-to-all: they load each other, and meet through the first server",
           OneOf(plan.layout, kLayoutNames));
  line.Add("duration", "TIME", "Of each step (default 2s)",
           Into(plan.duration, apps::ParseDuration));
  line.Add("warm-up", "TIME", "Unmeasured traffic before each step (default 200ms)",
           Into(plan.warm_up, apps::ParseDuration));
  line.Add("timeout", "TIME", "Give up after this long with no answer (default 15s)",
           Into(plan.timeout, apps::ParseDuration));
  line.Add("seed", "N", "For sizes and arrivals (default 1)", Into(plan.seed, apps::ParseCount));
  line.AddSwitch("verify", "Check every byte of every payload", plan.verify);
}

void AddOpenLoopOptions(apps::CommandLine& line, Plan& plan) {
  line.Add("rate", "RATE,...", "Messages a second from the whole job; a step for each",
           EachItem(plan.rates, [&plan](std::string_view text) {
             return Into(plan.rates.emplace_back(), apps::ParseRate)(text);
           }));
  AddPacingOptions(line, plan.pacing);
  line.AddSwitch("search", "Find the highest rate that holds --max-p99 and --max-loss, from --rate",
                 plan.search);
}

void AddResultOptions(apps::CommandLine& line, Plan& plan) {
  AddLatencyThreshold(line, plan.thresholds);
  line.Add("min-rate", "RATE", "Exit with status 3 if the achieved rate is lower",
           Into(plan.thresholds.min_rate, apps::ParseRate));
  line.Add("max-loss", "SHARE",
           "Exit with status 3 if more are never sent or never answered, as in 0.1%.\n"
           "Only `load`, datagrams and --deadline can lose any: see `packets` for a network's loss",
           Into(plan.thresholds.max_loss, apps::ParseShare));
  AddOutputOptions(line, plan.output);
}

// An option that another would silently undo, or null.
const char* FindConflict(const apps::CommandLine& line, const Plan& plan) {
  if (line.Has("size") && line.Has("mix")) return "give only one of --size and --mix";
  if (line.Has("reply") && IsRma(plan.traffic)) return "a write or a read has no --reply";
  return FindMisplacement(line, plan.placement);
}

// Null if there is none.
const char* FindMistake(const Plan& plan) {
  const bool datagram = plan.traffic == Traffic::kDatagram;
  const auto out_of_range = [](double rate) { return rate < 1e-3 || rate > 1e10; };
  if (plan.servers.empty()) return "--connect HOST:PORT is needed";
  if (plan.command == "load" && plan.rates.empty()) return "--rate is needed, such as --rate 20k";
  if (std::any_of(plan.rates.begin(), plan.rates.end(), out_of_range)) {
    return "--rate is from 0.001 to 10G";
  }
  if (plan.search && !plan.thresholds.max_p99 && !plan.thresholds.max_loss)
    return "--search needs a limit, such as --max-p99 50us";
  if (plan.thresholds.max_loss && plan.command != "load" && !datagram && !plan.deadline) {
    return "--max-loss could never fail here, since the transport repairs every loss: use "
           "`skua-perf packets`, or --op datagram";
  }
  if (plan.search && plan.rates.size() > 1) return "--search starts from one --rate";
  if (plan.duration.count() == 0) return "--duration must not be zero";
  if (plan.timeout.count() == 0) return "--timeout must not be zero";
  if (plan.peers == 0 || plan.peers > kMostPeers) return "--peers is from 1 to 50k";
  if (plan.depth && (*plan.depth == 0 || *plan.depth > kMostDepth)) {
    return "--depth is from 1 to 1M";
  }
  if (plan.traffic == Traffic::kActive && !plan.placement.provider.empty()) {
    return "libfabric has no active messages: leave out --provider";
  }
  if (plan.traffic == Traffic::kCall && !plan.placement.provider.empty()) {
    return "libfabric has no calls: leave out --provider";
  }
  if (plan.deadline && plan.traffic != Traffic::kCall) return "--deadline needs --op call";
  if (plan.deadline && plan.deadline->count() == 0) return "--deadline must not be zero";
  if (datagram && plan.reply != Reply::kEcho) return "datagrams may be lost, so need --reply echo";
  if (datagram && plan.largest_bytes() + sizeof(uint64_t) > kSmallBytes) {
    return "a datagram and its 8-byte header must fit in 8 KiB, and in the link's MTU";
  }
  return nullptr;
}

const char* PurposeOf(const std::string& command) {
  if (command == "latency") return "Measures the round trip, with one message in flight.";
  if (command == "rate") return "Measures the message rate, with 256 messages in flight.";
  if (command == "bandwidth") return "Measures the bandwidth, with 8 messages in flight.";
  return "Offers load at a set rate, whether or not the server keeps up. A round trip is counted\n"
         "from the time at which its message was due, so a stall shows in the percentiles.";
}

std::string ExamplesOf(const std::string& command) {
  const std::string start = "  skua-perf " + command + " --connect 10.0.0.2:7000 ";
  if (command != "load") {
    return start + "--device xdp:eth1 --cores 2\n" + start + "--size 64..1M --verify\n" + start +
           "--op write --provider 'tcp;ofi_rxm'\n";
  }
  return start + "--rate 20k --duration 2s --json result.json\n" + start +
         "--rate 100k,200k,400k --arrival poisson --mix 64:9,4k:1\n" + start +
         "--search --max-p99 50us\n" + start + "--rate 1M --peers 2000 --burst 2000\n" +
         "  mpirun -n 16" + start.substr(1) + "--rate 1M --pattern all-to-all\n";
}

}  // namespace

std::optional<int> ParsePlan(const std::string& command, std::span<char* const> arguments,
                             Plan& plan) {
  plan.command = command;
  plan.mixes = {{{command == "bandwidth" ? uint64_t{1} << 20U : 64}}};
  if (command == "rate" || command == "bandwidth") plan.reply = Reply::kAcknowledge;

  apps::CommandLine line("skua-perf " + command, "--connect HOST:PORT [OPTION...]",
                         PurposeOf(command), ExamplesOf(command));
  AddTrafficOptions(line, plan);
  if (command == "load") AddOpenLoopOptions(line, plan);
  AddResultOptions(line, plan);
  if (const auto exit_status = line.Parse(arguments)) return exit_status;

  if (line.Has("timeout")) plan.placement.timeout = plan.timeout;
  if (plan.search && plan.rates.empty()) plan.rates = {10e3};
  if (plan.traffic == Traffic::kDatagram && plan.placement.provider.empty()) {
    plan.placement.provider = "skua";
  }
  if (const char* mistake = SettlePacing(line, plan.pacing)) return line.Reject(mistake);
  if (const char* conflict = FindConflict(line, plan)) return line.Reject(conflict);
  if (const char* mistake = FindMistake(plan)) return line.Reject(mistake);
  return std::nullopt;
}

}  // namespace skua::perf
