// An inspector's side of a capture: it empties the workers' rings into one pcapng stream.

#include <skua/inspect.h>

#include <cerrno>
#include <list>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "inspect/pcapng.h"
#include "inspect/readings.h"
#include "inspect/remote_worker.h"

namespace skua {
namespace inspect {
namespace {

using SteadyClock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// One worker's recording, from the wish for it to its withdrawal.
class Recording {
 public:
  Recording(RemoteWorker worker, CaptureRing ring, const CaptureOptions& options)
      : worker_(std::move(worker)),
        ring_(std::move(ring)),
        name_(SteadyClock::now().time_since_epoch().count()) {
    worker_.page().snap_bytes =
        static_cast<uint32_t>(std::min<size_t>(options.snap_bytes, UINT16_MAX));
    worker_.page().clear_text_for = options.clear_text ? name_ : 0;
    worker_.page().capture_wanted = name_;
    worker_.Ring();
  }

  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  ~Recording() {
    worker_.page().capture_wanted = 0;
    worker_.Ring();
  }

  uint64_t identity() const { return worker_.identity(); }
  bool running() const { return worker_.page().capture_running == name_; }
  uint64_t missed() const { return running() ? worker_.page().frames_missed.load() : 0; }

  // Gives back the room of what was taken, and makes what has been recorded since available.
  void Refresh() {
    if (!running()) return;
    worker_.page().ring_taken = taken_;
    filled_ = std::clamp(worker_.page().ring_filled.load(), taken_, taken_ + kCaptureRingBytes);
  }

  std::optional<FrameRecord> Peek() const {
    FrameRecord record{};
    if (filled_ - taken_ < sizeof record) return std::nullopt;
    ring_.Get(taken_, std::as_writable_bytes(std::span(&record, 1)));
    if (filled_ - taken_ < sizeof record + record.captured_bytes) return std::nullopt;
    return record;
  }

  void Take(const FrameRecord& record, std::vector<std::byte>& payload) {
    payload.resize(record.captured_bytes);
    taken_ = ring_.Get(taken_ + sizeof record, payload);
  }

 private:
  RemoteWorker worker_;
  CaptureRing ring_;
  const uint64_t name_;
  uint64_t taken_ = 0;
  uint64_t filled_ = 0;
};

class Collector {
 public:
  Collector(int process, int output, const CaptureOptions& options)
      : process_(process), output_(output), options_(options) {}

  absl::StatusOr<CaptureResult> Run();

 private:
  absl::Status FindWorkers();
  absl::Status AwaitStart();
  absl::Status Collect();
  bool AppendOldest();
  bool KeepWithinLimit(size_t size_before);
  absl::Status Flush();

  const int process_;
  const int output_;
  const CaptureOptions& options_;
  std::list<Recording> recordings_;  // In the order of their interfaces.
  std::vector<std::byte> payload_;
  std::string pending_;
  CaptureResult result_;
};

absl::StatusOr<CaptureResult> Collector::Run() {
  pcapng::AppendSection(pending_);
  absl::Status status = FindWorkers();
  if (status.ok()) status = AwaitStart();
  auto next_search = SteadyClock::now();
  for (bool more = true; status.ok() && more && !result_.reached_limit;) {
    more = !options_.keep_going || options_.keep_going();
    if (more) std::this_thread::sleep_for(milliseconds(2));
    if (more && SteadyClock::now() >= next_search) {
      next_search = SteadyClock::now() + milliseconds(200);
      more = !absl::IsNotFound(FindWorkers());
    }
    status = Collect();
  }
  if (!status.ok()) return status;
  for (const Recording& recording : recordings_) result_.missed += recording.missed();
  return result_;
}

absl::Status Collector::FindWorkers() {
  absl::StatusOr<std::vector<RemoteWorker>> workers = RemoteWorker::OpenAll(process_);
  if (!workers.ok()) return workers.status();
  for (RemoteWorker& worker : *workers) {
    if (std::ranges::count(recordings_, worker.identity(), &Recording::identity) != 0) continue;
    if (!worker.TakeTurn(Turn::kCapture)) {
      return absl::AlreadyExistsError(
          absl::StrCat("process ", process_, " is being captured already"));
    }
    CaptureRing ring(worker.descriptor());
    if (!ring.valid()) return absl::ErrnoToStatus(errno, "cannot map the capture ring");
    const WorkerReport report = StartReport(worker.page());
    const size_t size_before = pending_.size();
    const std::string name = absl::StrCat("worker ", report.id, " on ", report.device);
    pcapng::AppendInterface(pending_, name);
    if (options_.clear_text) pcapng::AppendInterface(pending_, "clear text of " + name);
    if (!KeepWithinLimit(size_before)) break;
    recordings_.emplace_back(std::move(worker), std::move(ring), options_);
  }
  return absl::OkStatus();
}

// A worker that is not polling sends nothing either, and joins in when it does.
absl::Status Collector::AwaitStart() {
  const auto deadline = SteadyClock::now() + milliseconds(1000);
  while (!std::ranges::all_of(recordings_, &Recording::running) && SteadyClock::now() < deadline) {
    std::this_thread::sleep_for(milliseconds(1));
  }
  return Flush();
}

absl::Status Collector::Collect() {
  constexpr size_t kWriteBytes = size_t{256} << 10U;
  for (Recording& recording : recordings_) recording.Refresh();
  while (AppendOldest()) {
    if (pending_.size() < kWriteBytes) continue;
    if (absl::Status written = Flush(); !written.ok()) return written;
  }
  return Flush();
}

bool Collector::AppendOldest() {
  Recording* source = nullptr;
  FrameRecord oldest{};
  uint32_t interface = 0;
  for (uint32_t index = 0; Recording & recording : recordings_) {
    const std::optional<FrameRecord> record = recording.Peek();
    if (record && (source == nullptr || record->time_ns < oldest.time_ns)) {
      source = &recording;
      oldest = *record;
      interface = index;
    }
    ++index;
  }
  if (source == nullptr) return false;
  source->Take(oldest, payload_);
  const size_t size_before = pending_.size();
  if (options_.clear_text) interface = 2 * interface + (oldest.clear_text != 0 ? 1 : 0);
  pcapng::AppendFrame(pending_, interface, oldest, payload_);
  if (!KeepWithinLimit(size_before)) return false;
  ++result_.frames;
  return true;
}

bool Collector::KeepWithinLimit(size_t size_before) {
  result_.reached_limit |= result_.bytes + pending_.size() > options_.limit_bytes;
  if (result_.reached_limit) pending_.resize(size_before);
  return !result_.reached_limit;
}

absl::Status Collector::Flush() {
  for (std::string_view rest = pending_; !rest.empty();) {
    const ssize_t written = write(output_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot write the capture");
    }
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
  result_.bytes += pending_.size();
  pending_.clear();
  return absl::OkStatus();
}

}  // namespace
}  // namespace inspect

absl::StatusOr<CaptureResult> Capture(int process, int output, const CaptureOptions& options) {
  constexpr uint64_t kSmallestLimitBytes = 1024;
  if (options.limit_bytes < kSmallestLimitBytes) {
    return absl::InvalidArgumentError("the limit of a capture must be at least 1 KiB");
  }
  return inspect::Collector(process, output, options).Run();
}

}  // namespace skua
