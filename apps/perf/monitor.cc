#include "perf/monitor.h"

#include <cstdio>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/units.h"

namespace skua::perf {

Monitor::Monitor(Describe describe) : describe_(std::move(describe)) {
  if (describe_) printer_ = std::jthread([this](const std::stop_token& stop) { Print(stop); });
}

void Monitor::Add(const Tally& tally) {
  const std::lock_guard lock(mutex_);
  recent_.Merge(tally);
  if (tally.sent > 0 && !std::exchange(started_, true)) wake_.notify_all();
}

void Monitor::Print(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  // The seconds count from the first measured message.
  wake_.wait(lock, stop, [this] { return started_; });
  recent_.Clear();
  const Clock::time_point start = Clock::now();
  for (int second = 1;; ++second) {
    wake_.wait_until(lock, stop, start + std::chrono::seconds(second), [] { return false; });
    if (stop.stop_requested()) return;
    const Tally tally = recent_;
    recent_.Clear();
    lock.unlock();
    std::printf("%4d s  %s\n", second, describe_(tally).c_str());
    std::fflush(stdout);
    lock.lock();
  }
}

std::string RoundTripColumns(const apps::Histogram& round_trip_ns) {
  const auto time = [&](double percent) {
    if (round_trip_ns.count() == 0) return std::string("-");
    return apps::FormatDuration(static_cast<double>(round_trip_ns.Percentile(percent)));
  };
  return absl::StrFormat("round trip p50 %7s  p99 %7s  max %7s", time(50), time(99), time(100));
}

}  // namespace skua::perf
