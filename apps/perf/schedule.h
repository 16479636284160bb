// When each message of a step is due, and how long it is. Neither depends on what the server does.

#ifndef SKUA_APPS_PERF_SCHEDULE_H_
#define SKUA_APPS_PERF_SCHEDULE_H_

#include <algorithm>
#include <cmath>
#include <random>

#include "perf/plan.h"

namespace skua::perf {

// Times are nanoseconds since the step began.
class Schedule {
 public:
  // `rate` is this generator's share, per second; zero if messages are not due by the clock.
  // `phase`, from 0 to 1, keeps the fixed rates of several generators from falling together.
  Schedule(const Pacing& pacing, Mix mix, double rate, double phase, uint64_t seed)
      : arrival_(pacing.arrival),
        burst_(pacing.arrival == Arrival::kBurst ? pacing.burst : 1),
        gap_ns_(rate > 0 ? 1e9 / rate : 0),
        offset_ns_(pacing.arrival == Arrival::kFixed ? phase * gap_ns_ : 0),
        mix_(std::move(mix)),
        random_(seed) {
    for (WeightedSize& size : mix_) size.weight = total_weight_ += size.weight;
    RestartAt(0);
    DrawSize();
  }

  int64_t due_ns() const { return static_cast<int64_t>(due_ns_); }
  size_t size() const { return size_; }

  void Advance() {
    if (--left_in_burst_ == 0) {
      left_in_burst_ = burst_;
      due_ns_ += gap_ns_ * (arrival_ == Arrival::kPoisson ? exponential_(random_)
                                                          : static_cast<double>(burst_));
    }
    if (mix_.size() > 1) DrawSize();
  }

  // Leaves that many out.
  void Skip(uint64_t count) { due_ns_ += gap_ns_ * static_cast<double>(count); }

  // About when the one was due that came `count` before the next.
  int64_t DueNsBefore(uint64_t count) const {
    return static_cast<int64_t>(due_ns_ - gap_ns_ * static_cast<double>(count + burst_ - 1));
  }

  void RestartAt(int64_t time_ns) {
    due_ns_ = static_cast<double>(time_ns) + offset_ns_;
    left_in_burst_ = burst_;
  }

  // About how many messages, from the next one on, are due before that time.
  uint64_t CountDueBefore(int64_t time_ns) const {
    if (gap_ns_ == 0 || due_ns() >= time_ns) return 0;
    return static_cast<uint64_t>(std::ceil((static_cast<double>(time_ns) - due_ns_) / gap_ns_));
  }

 private:
  void DrawSize() {
    const uint64_t draw = random_() % total_weight_;
    size_ = std::find_if(mix_.begin(), mix_.end(), [draw](const WeightedSize& size) {
              return draw < size.weight;
            })->bytes;
  }

  Arrival arrival_;
  uint64_t burst_;
  double gap_ns_;
  double offset_ns_;
  Mix mix_;  // With running totals for weights.
  uint64_t total_weight_ = 0;
  std::mt19937_64 random_;
  std::exponential_distribution<double> exponential_;
  double due_ns_ = 0;
  uint64_t left_in_burst_ = 0;
  size_t size_ = 0;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_SCHEDULE_H_
