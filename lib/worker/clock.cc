#include "worker/clock.h"

#include <chrono>
#include <fstream>
#include <string>

namespace skua::worker {
namespace {

base::Time KernelTime() { return base::Time(std::chrono::steady_clock::now().time_since_epoch()); }

// The kernel uses the counter only if it is steady, and in step on every core.
bool KernelTrustsCounter() {
  std::string source;
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
  return source == "tsc" || source == "arch_sys_counter";
}

}  // namespace

Clock::Clock()
    : counter_usable_(KernelTrustsCounter()), first_ticks_(os::Ticks()), first_(KernelTime()) {}

base::Time Clock::Anchor() {
  constexpr base::Duration kLeastBaseline = std::chrono::milliseconds(5);
  constexpr base::Duration kMostBaseline = std::chrono::seconds(10);
  constexpr double kTrustedNs = 1e6;
  anchor_ = KernelTime();
  anchor_ticks_ = os::Ticks();
  trusted_ticks_ = 0;
  const base::Duration baseline = anchor_ - first_;
  if (counter_usable_ && baseline >= kLeastBaseline && anchor_ticks_ > first_ticks_) {
    const double ns_per_tick =
        static_cast<double>(baseline.count()) / static_cast<double>(anchor_ticks_ - first_ticks_);
    scale_ = static_cast<uint64_t>(ns_per_tick * static_cast<double>(uint64_t{1} << kScaleShift));
    trusted_ticks_ = static_cast<uint64_t>(kTrustedNs / ns_per_tick);
  }
  // Measure afresh now and then, as the two clocks part when a machine is suspended or moved.
  if (baseline > kMostBaseline) {
    first_ = anchor_;
    first_ticks_ = anchor_ticks_;
  }
  return last_ = std::max(last_, anchor_);
}

}  // namespace skua::worker
