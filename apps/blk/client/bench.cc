// skua-blk bench: a closed loop that keeps a fixed number of requests open.

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "blk/client/poll_loop.h"
#include "blk/commands.h"
#include "common/histogram.h"
#include "common/interrupt.h"
#include "common/output.h"
#include "common/units.h"

namespace skua::blk {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kMostBlockBytes = 1 << 20;
constexpr uint64_t kMostDepth = 1024;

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
  InitiatorOptions initiator;
  std::string volume;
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
  explicit Driver(PollLoop loop) : loop_(std::move(loop)) {}

  uint64_t volume_bytes() const { return volume_bytes_; }
  std::string target() const { return loop_.target(); }

  absl::Status Connect(const std::string& name) {
    const PollLoop::Volumes found = loop_.Inquire(name);
    if (!found.ok()) return found.status();
    if (found->empty()) return absl::NotFoundError("the target described no volume");
    volume_bytes_ = found->front().size_bytes;
    Check(skua_blk_volume_open(loop_.initiator(), &found->front(), &volume_));
    return status_;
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
    while (open != 0 && status_.ok()) {
      ended_.clear();
      status_.Update(loop_.Turn(now));
      now = Clock::now();
      for (Slot* slot : ended_) {
        if (now >= begin) outcome.latency_ns.Record((now - slot->submitted).count());
        --open;
        issue(*slot);
      }
    }
    outcome.seconds = std::chrono::duration<double>(now - begin).count();
    return status_;
  }

 private:
  struct Slot {
    Driver* driver;
    iovec buffer;
    Clock::time_point submitted;
  };

  static void OnEnded(void* user, const skua_blk_result* result) {
    Slot& slot = *static_cast<Slot*>(user);
    if (result->error == 0) return slot.driver->ended_.push_back(&slot);
    slot.driver->status_.Update(absl::UnavailableError(result->text));
  }

  void Check(skua_error error) {
    if (error != SKUA_OK) status_.Update(absl::InternalError(skua_describe(error)));
  }

  void Prepare(const Load& load) {
    issued_ = 0;
    memory_.resize((load.depth * load.block_bytes + 7) / 8);
    std::generate(memory_.begin(), memory_.end(), std::ref(random_));
    slots_.clear();
    auto* const memory = reinterpret_cast<std::byte*>(memory_.data());
    for (size_t i = 0; i < load.depth; ++i) {
      slots_.push_back({this, {memory + i * load.block_bytes, load.block_bytes}});
    }
  }

  void Issue(const Load& load, Slot& slot, Clock::time_point now) {
    const uint64_t block = load.is_random() ? random_() : issued_;
    ++issued_;
    const skua_blk_request request = {
        .size = sizeof request,
        .operation = load.reads() ? SKUA_BLK_READ : SKUA_BLK_WRITE,
        .offset = block % (volume_bytes_ / load.block_bytes) * load.block_bytes,
        .length = load.block_bytes,
        .buffers = &slot.buffer,
        .buffer_count = 1,
        .done = OnEnded,
        .user = &slot};
    slot.submitted = now;
    Check(skua_blk_submit(volume_, &request));
  }

  skua_blk_volume* volume_ = nullptr;
  uint64_t volume_bytes_ = 0;
  std::mt19937_64 random_;
  uint64_t issued_ = 0;
  std::vector<uint64_t> memory_;
  std::vector<Slot> slots_;
  std::vector<Slot*> ended_;
  absl::Status status_;  // The first failure.
  PollLoop loop_;        // Goes first, since its requests may hold all the above.
};

absl::Status Report(const BenchOptions& options, const std::string& target,
                    const Outcome& outcome) {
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
  const nlohmann::ordered_json result = {{"format", "skua-blk-bench"},
                                         {"version", 1},
                                         {"skua_version", SKUA_VERSION},
                                         {"target", target},
                                         {"device", options.initiator.worker.device},
                                         {"pattern", load.name()},
                                         {"block_bytes", load.block_bytes},
                                         {"depth", load.depth},
                                         {"duration_s", outcome.seconds},
                                         {"requests", outcome.latency_ns.count()},
                                         {"iops", outcome.iops()},
                                         {"bytes_per_s", bytes_per_s},
                                         {"latency_us", latency_us},
                                         {"volume", options.volume}};
  return apps::WriteFile(
      options.json_path,
      result.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

absl::Status Measure(const BenchOptions& options) {
  if (absl::Status status = apps::CheckWritable(options.json_path); !status.ok()) return status;
  absl::StatusOr<PollLoop> loop = PollLoop::Open(options.initiator);
  if (!loop.ok()) return loop.status();
  Driver driver(*std::move(loop));
  if (absl::Status status = driver.Connect(options.volume); !status.ok()) return status;
  const uint64_t blocks = driver.volume_bytes() / options.load.block_bytes;
  if (blocks == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the volume's ", driver.volume_bytes(), " bytes are less than a block"));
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
  AddConnectOption(line, options.initiator);
  line.Add("volume", "NAME", "Which of its volumes (default: its default one)",
           apps::Into(options.volume));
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
  AddWorkerOptions(line, options.initiator.worker);
  line.RefuseRepeats(/*last_wins=*/{"connect", "pattern", "block-size", "depth", "duration",
                                    "warm-up", "json", "device", "peer-timeout"});
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (options.initiator.target.empty()) return line.Reject("--connect HOST:PORT is needed");
  if (load.block_bytes == 0 || load.block_bytes > kMostBlockBytes) {
    return line.Reject("--block-size must be from 1 to 1M");
  }
  if (load.depth == 0 || load.depth > kMostDepth) {
    return line.Reject("--depth must be from 1 to 1024");
  }
  if (load.duration.count() == 0) return line.Reject("--duration must not be zero");
  const int exit_status = apps::Conclude(Measure(options));
  return apps::IsInterrupted() ? apps::kInterruptedExitStatus : exit_status;
}

}  // namespace skua::blk
