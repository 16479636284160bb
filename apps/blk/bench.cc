// skua-blk bench: a closed loop that keeps a fixed number of requests open.

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "blk/commands.h"
#include "blk/idler.h"
#include "blk/initiator.h"
#include "common/histogram.h"
#include "common/interrupt.h"
#include "common/keys.h"
#include "common/output.h"
#include "common/units.h"

namespace skua::blk {
namespace {

enum class Pattern : uint8_t { kRandomRead, kRandomWrite, kRead, kWrite };
constexpr std::array kPatternNames = {"randread", "randwrite", "read", "write"};

struct Load {
  bool reads() const { return pattern == Pattern::kRandomRead || pattern == Pattern::kRead; }
  bool is_random() const { return pattern <= Pattern::kRandomWrite; }
  const char* name() const { return kPatternNames[static_cast<size_t>(pattern)]; }

  Pattern pattern = Pattern::kRandomRead;
  uint64_t block_bytes = 4096;
  uint64_t depth = 1;
  std::chrono::nanoseconds warm_up = std::chrono::milliseconds(200);
  std::chrono::nanoseconds duration = std::chrono::seconds(2);
  uint64_t most_requests = UINT64_MAX;
};

struct BenchOptions {
  WorkerOptions worker;
  std::optional<TargetName> target;
  Load load;
  bool fill = false;
  std::string json_path;
};

struct Outcome {
  apps::Histogram latency_ns;
  double seconds = 0;

  double iops() const {
    return seconds > 0 ? static_cast<double>(latency_ns.count()) / seconds : 0;
  }
};

class Driver {
 public:
  Driver(Worker& worker, std::unique_ptr<Initiator> initiator)
      : idler_(worker, std::chrono::milliseconds(2), apps::CatchInterrupts()),
        initiator_(std::move(initiator)) {}

  const Description& volume() const { return volume_; }
  Address target() const { return initiator_->target(); }

  absl::Status Connect() {
    slots_.assign(1, {.call = {.data = &volume_}});
    initiator_->Submit(slots_[0].call);
    for (ended_.clear(); ended_.empty(); Turn(Clock::now())) {
      if (apps::IsInterrupted()) {
        return absl::CancelledError("interrupted before the target answered");
      }
    }
    return Check(slots_[0].call);
  }

  // After a failure, requests may still be open: the driver can only be destroyed.
  absl::Status Run(const Load& load, Outcome& outcome) {
    Prepare(load);
    Clock::time_point now = Clock::now();
    const Clock::time_point begin = now + load.warm_up;
    size_t open = 0;
    const auto issue = [&](Slot& slot) {
      if (now - begin >= load.duration || issued_ == load.most_requests || apps::IsInterrupted()) {
        return;
      }
      Issue(load, slot, now);
      ++open;
    };
    for (Slot& slot : slots_) issue(slot);
    while (open != 0) {
      ended_.clear();
      Turn(now);
      now = Clock::now();
      for (const Call* call : ended_) {
        if (!call->ok()) return Check(*call);
        Slot& slot = *static_cast<Slot*>(call->owner);
        if (now >= begin) outcome.latency_ns.Record((now - slot.submitted).count());
        --open;
        issue(slot);
      }
    }
    outcome.seconds = std::chrono::duration<double>(now - begin).count();
    return absl::OkStatus();
  }

 private:
  struct Slot {
    Call call;
    Clock::time_point submitted;
  };

  static absl::Status Check(const Call& call) {
    return call.ok() ? absl::OkStatus() : absl::UnavailableError(DescribeFailure(call));
  }

  void Prepare(const Load& load) {
    issued_ = 0;
    memory_.resize((load.depth * load.block_bytes + 7) / 8);
    std::generate(memory_.begin(), memory_.end(), std::ref(random_));
    slots_.assign(load.depth, {});
    for (size_t i = 0; i < slots_.size(); ++i) {
      slots_[i].call.data = reinterpret_cast<std::byte*>(memory_.data()) + i * load.block_bytes;
      slots_[i].call.owner = &slots_[i];
    }
  }

  void Issue(const Load& load, Slot& slot, Clock::time_point now) {
    const uint64_t block = load.is_random() ? random_() : issued_;
    ++issued_;
    slot.call.request = {
        .command = load.reads() ? Command::kRead : Command::kWrite,
        .length = static_cast<uint32_t>(load.block_bytes),
        .volume = volume_.volume,
        .offset = block % (volume_.size_bytes / load.block_bytes) * load.block_bytes};
    slot.submitted = now;
    initiator_->Submit(slot.call);
  }

  void Turn(Clock::time_point now) {
    if (idler_.IsDrowsy(initiator_->Step(now, ended_))) idler_.Sleep(initiator_->LongestSleep(now));
  }

  Description volume_;
  std::mt19937_64 random_;
  uint64_t issued_ = 0;
  std::vector<uint64_t> memory_;
  std::vector<Slot> slots_;
  std::vector<Call*> ended_;
  Idler idler_;
  std::unique_ptr<Initiator> initiator_;  // Goes first, since it may hold the memory above.
};

absl::Status Report(const BenchOptions& options, Address target, const Outcome& outcome) {
  const Load& load = options.load;
  const double bytes_per_s = outcome.iops() * static_cast<double>(load.block_bytes);
  std::printf("%s of %s at depth %lu: %s IOPS, %s\nLatency, from request to answer: %s\n",
              load.name(), apps::FormatSize(load.block_bytes).c_str(), load.depth,
              apps::FormatCount(outcome.iops()).c_str(), apps::FormatBandwidth(bytes_per_s).c_str(),
              FormatPercentiles(outcome.latency_ns).c_str());
  if (options.json_path.empty()) return absl::OkStatus();

  nlohmann::ordered_json latency_us = {{"mean", outcome.latency_ns.mean() / 1e3}};
  for (const auto& [name, percent] : apps::kPercentiles) {
    latency_us[name] = static_cast<double>(outcome.latency_ns.Percentile(percent)) / 1e3;
  }
  const nlohmann::ordered_json result = {
      {"format", "skua-blk-bench"},      {"version", 1},
      {"skua_version", SKUA_VERSION},    {"target", target.ToString()},
      {"device", options.worker.device}, {"pattern", load.name()},
      {"block_bytes", load.block_bytes}, {"depth", load.depth},
      {"duration_s", outcome.seconds},   {"requests", outcome.latency_ns.count()},
      {"iops", outcome.iops()},          {"bytes_per_s", bytes_per_s},
      {"latency_us", latency_us}};
  return apps::WriteFile(
      options.json_path,
      result.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

absl::Status Measure(const BenchOptions& options) {
  if (absl::Status status = apps::CheckWritable(options.json_path); !status.ok()) return status;
  absl::StatusOr<Worker> worker = Worker::Open(options.worker);
  if (!worker.ok()) return worker.status();
  auto initiator = Initiator::Open(*worker, *options.target, options.worker.settings);
  if (!initiator.ok()) return initiator.status();
  Driver driver(*worker, *std::move(initiator));
  if (absl::Status status = driver.Connect(); !status.ok()) return status;
  const uint64_t blocks = driver.volume().size_bytes / options.load.block_bytes;
  if (blocks == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the volume's ", driver.volume().size_bytes, " bytes are less than a block"));
  }
  if (options.fill) {
    const Load fill = {.pattern = Pattern::kWrite,
                       .block_bytes = options.load.block_bytes,
                       .depth = 32,
                       .duration = std::chrono::nanoseconds::max(),
                       .most_requests = blocks};
    Outcome ignored;
    if (absl::Status status = driver.Run(fill, ignored); !status.ok()) return status;
  }
  Outcome outcome;
  if (absl::Status status = driver.Run(options.load, outcome); !status.ok()) return status;
  if (outcome.latency_ns.count() == 0) return absl::CancelledError("no request was measured");
  return Report(options, driver.target(), outcome);
}

// Nothing is polled yet, and a name that is mistyped should not take a timeout to show.
absl::StatusOr<TargetName> LookUp(std::string_view text) {
  absl::StatusOr<TargetName> target = TargetName::Parse(text);
  if (!target.ok() || !target->resolver) return target;
  NameLookup::Answer addresses = target->resolver();
  if (!addresses.ok()) return addresses.status();
  target->addresses = *std::move(addresses);
  return target;
}

}  // namespace

int Bench(std::span<char* const> arguments) {
  BenchOptions options;
  Load& load = options.load;
  apps::CommandLine line(
      "skua-blk bench", "--connect HOST:PORT [OPTION...]",
      "Measures a target's IOPS and latency. Writes and --fill destroy the volume's contents.",
      "  skua-blk bench --connect 127.0.0.1:7000\n"
      "  skua-blk bench --connect 10.0.0.2:7000 --device xdp:eth1 --depth 128 --json result.json\n"
      "  skua-blk bench --connect 127.0.0.1:7000 --fill --pattern read --block-size 128k\n");
  line.Add("connect", "HOST:PORT", "The target", apps::Into(options.target, LookUp));
  line.Add("pattern", "randread (default), randwrite, read or write",
           apps::OneOf(load.pattern, kPatternNames));
  line.Add("block-size", "SIZE", "Of each request, up to 1M (default 4k)",
           apps::Into(load.block_bytes, apps::ParseSize));
  line.Add("depth", "N", "Requests kept open, up to 1024 (default 1)",
           apps::Into(load.depth, apps::ParseCount));
  line.Add("duration", "TIME", "Of the measured requests (default 2s)",
           apps::Into(load.duration, apps::ParseDuration));
  line.Add("warm-up", "TIME", "Unmeasured requests before those (default 200ms)",
           apps::Into(load.warm_up, apps::ParseDuration));
  line.AddSwitch("fill", "First write every block, so that reads find no holes", options.fill);
  line.Add("json", "FILE", "Also write the result here", apps::Into(options.json_path));
  AddWorkerOptions(line, options.worker);
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (!options.target) return line.Reject("--connect HOST:PORT is needed");
  if (load.block_bytes == 0 || load.block_bytes > kMaxTransferBytes) {
    return line.Reject("--block-size must be from 1 to 1M");
  }
  if (load.depth == 0 || load.depth > kMaxDepth) {
    return line.Reject("--depth must be from 1 to 1024");
  }
  if (load.duration.count() == 0) return line.Reject("--duration must not be zero");
  options.worker.log = [](LogLevel, std::string_view text) {
    if (apps::IsNewsOfKeyFile(text)) apps::Say(text);
  };
  const int exit_status = apps::Conclude(Measure(options));
  return apps::IsInterrupted() ? apps::kInterruptedExitStatus : exit_status;
}

}  // namespace skua::blk
