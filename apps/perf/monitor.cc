#include "perf/monitor.h"

#include <cstdio>
#include <utility>

#include "common/units.h"

namespace skua::perf {

Monitor::Monitor(bool prints) {
  if (prints) printer_ = std::jthread([this](const std::stop_token& stop) { Print(stop); });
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
    const auto time = [&](double percent) {
      if (tally.round_trip_ns.count() == 0) return std::string("-");
      return apps::FormatDuration(static_cast<double>(tally.round_trip_ns.Percentile(percent)));
    };
    std::printf("%4d s  sent %7s/s  done %7s/s %10s  round trip p50 %7s  p99 %7s  max %7s\n",
                second, apps::FormatCount(static_cast<double>(tally.sent)).c_str(),
                apps::FormatCount(static_cast<double>(tally.completed)).c_str(),
                apps::FormatBandwidth(static_cast<double>(tally.bytes)).c_str(), time(50).c_str(),
                time(99).c_str(), time(100).c_str());
    std::fflush(stdout);
    lock.lock();
  }
}

}  // namespace skua::perf
