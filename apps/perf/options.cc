#include "perf/options.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/device.h"
#include "common/units.h"

namespace skua::perf {
namespace {

using apps::Into;
using apps::OneOf;

constexpr uint64_t kMostPeers = 50'000;
constexpr uint64_t kMostDepth = uint64_t{1} << 20U;

// As 10,000 and 1,500 do, and 64,128 and 100,200,300 do not.
bool LooksLikeOneNumber(const std::vector<std::string>& items) {
  const auto is_padded = [](const std::string& item) {
    return item.size() > 1 && item[0] == '0' && absl::ascii_isdigit(item[1]);
  };
  if (items.size() > 1 && std::any_of(items.begin() + 1, items.end(), is_padded)) return true;
  unsigned number = 0;
  return items.size() == 2 && items[0].size() <= 3 && absl::SimpleAtoi(items[0], &number) &&
         items[1].size() == 3 && absl::SimpleAtoi(items[1], &number) &&
         !std::has_single_bit(number);
}

// A setter that hands each of the comma-separated items to `take`, after emptying `list`.
template <typename List>
apps::Setter EachItem(List& list, apps::Setter take) {
  return [&list, take](std::string_view text) {
    const std::vector<std::string> items = absl::StrSplit(std::string(text), ',');
    if (LooksLikeOneNumber(items)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", std::string(text), "' is ambiguous: a comma separates steps, not thousands. ",
          "Leave it out, or give a step its unit, as in 100B or 100/s"));
    }
    list.clear();
    absl::Status status;
    for (const std::string& item : items) status.Update(take(item));
    return status;
  };
}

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

// SIZE:WEIGHT
absl::Status AddToMix(std::string_view text, std::vector<Mix>& mixes) {
  const size_t colon = text.find(':');
  const auto size = ParseMessageSize(text.substr(0, colon));
  const auto weight =
      apps::ParseCount(colon == std::string_view::npos ? "1" : text.substr(colon + 1));
  if (!size.ok()) return size.status();
  if (!weight.ok()) return weight.status();
  if (*weight == 0 || *weight > UINT32_MAX) {
    return absl::OutOfRangeError("a weight is from 1 to 4G");
  }
  mixes.resize(1);
  mixes[0].push_back({*size, *weight});
  return absl::OkStatus();
}

void AddTrafficOptions(apps::CommandLine& line, Plan& plan) {
  line.Add("connect", "HOST:PORT,...", "The servers; a generator takes them in turn",
           EachItem(plan.servers, [&plan](std::string_view text) {
             plan.servers.emplace_back(text);
             const absl::StatusOr<uint16_t> port = PortOf(text);
             if (!port.ok() || (*port != 0 && !text.starts_with(':'))) return port.status();
             return absl::InvalidArgumentError("give the host and port that the server printed");
           }));
  AddPlacementOptions(line, plan.placement);
  line.Add("op", "tagged (default), am, write, read or datagram",
           OneOf(plan.traffic, kTrafficNames));
  line.Add(
      "size", "BYTES,...",
      "A step for each size; FIRST..LAST doubles (default " + DescribeMix(plan.mixes[0]) + ")",
      EachItem(plan.mixes, [&plan](std::string_view text) { return AddSizes(text, plan.mixes); }));
  line.Add(
      "mix", "BYTES:WEIGHT,...", "Sizes drawn at random within one step",
      EachItem(plan.mixes, [&plan](std::string_view text) { return AddToMix(text, plan.mixes); }));
  line.Add("reply",
           std::string("echo: each message is sent back\n"
                       "ack: one empty answer covers all that a poll received (default ") +
               kReplyNames[static_cast<size_t>(plan.reply)] + ")",
           OneOf(plan.reply, kReplyNames));
  line.Add("depth", "N", "The most operations in flight on a core",
           Into(plan.depth, apps::ParseCount));
  line.Add("peers", "N", "Endpoints on each core, used in turn (default 1)",
           Into(plan.peers, apps::ParseCount));
  line.Add("pattern",
           "incast (default): every core and rank loads the servers\n"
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
  line.Add("arrival", "fixed (default), poisson or burst", OneOf(plan.arrival, kArrivalNames));
  line.Add("burst", "N", "Messages due at the same instant on a core (default 32)",
           Into(plan.burst, apps::ParseCount));
  line.AddSwitch("search", "Find the highest rate that holds --max-p99, starting at --rate",
                 plan.search);
}

void AddResultOptions(apps::CommandLine& line, Plan& plan) {
  line.Add("max-p99", "TIME", "Exit with status 3 if the round trip's p99 is longer",
           Into(plan.max_p99, apps::ParseDuration));
  line.Add("min-rate", "RATE", "Exit with status 3 if the achieved rate is lower",
           Into(plan.min_rate, apps::ParseRate));
  line.Add("json", "FILE", "Write the result there", Into(plan.json_path));
  line.Add("label", "TEXT", "Names the result in the file and in a report", Into(plan.label));
  line.AddSwitch("quiet", "No live line each second", plan.quiet);
}

// An option that another would silently undo, or null.
const char* FindConflict(const apps::CommandLine& line, const Plan& plan) {
  if (line.Has("size") && line.Has("mix")) return "give only one of --size and --mix";
  if (line.Has("burst") && plan.arrival != Arrival::kBurst) return "--burst needs --arrival burst";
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
  if (plan.search && !plan.max_p99) return "--search needs a limit, such as --max-p99 50us";
  if (plan.search && plan.rates.size() > 1) return "--search starts from one --rate";
  if (plan.duration.count() == 0) return "--duration must not be zero";
  if (plan.timeout.count() == 0) return "--timeout must not be zero";
  if (plan.burst == 0) return "--burst must not be zero";
  if (plan.peers == 0 || plan.peers > kMostPeers) return "--peers is from 1 to 50k";
  if (plan.depth && (*plan.depth == 0 || *plan.depth > kMostDepth)) {
    return "--depth is from 1 to 1M";
  }
  if (plan.traffic == Traffic::kActive && !plan.placement.provider.empty()) {
    return "libfabric has no active messages: leave out --provider";
  }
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

void AddPlacementOptions(apps::CommandLine& line, Placement& placement) {
  apps::AddDeviceOption(line, placement.device);
  line.Add("provider", "NAME", "Go through this libfabric provider, not Skua's own API",
           Into(placement.provider));
  line.Add("cores", "LIST", "A pinned worker on each, such as 2 or 0-3,8 (default one, unpinned)",
           Into(placement.cores));
}

const char* FindMisplacement(const apps::CommandLine& line, const Placement& placement) {
  if (placement.uses_skua() || !line.Has("device")) return nullptr;
  return "--device and its faults are Skua's: another provider finds its device from the address";
}

absl::StatusOr<uint16_t> PortOf(std::string_view host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  const char* const end = host_and_port.data() + host_and_port.size();
  uint16_t port = 0;
  const auto [rest, error] = std::from_chars(host_and_port.data() + (colon + 1), end, port);
  if (colon == std::string_view::npos || error != std::errc() || rest != end) {
    return absl::InvalidArgumentError("'" + std::string(host_and_port) +
                                      "' is not HOST:PORT, such as 10.0.0.2:7000");
  }
  return port;
}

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

  if (plan.search && plan.rates.empty()) plan.rates = {10e3};
  if (plan.traffic == Traffic::kDatagram && plan.placement.provider.empty()) {
    plan.placement.provider = "skua";
  }
  if (line.Has("burst") && !line.Has("arrival")) plan.arrival = Arrival::kBurst;
  if (const char* conflict = FindConflict(line, plan)) return line.Reject(conflict);
  if (const char* mistake = FindMistake(plan)) return line.Reject(mistake);
  return std::nullopt;
}

}  // namespace skua::perf
