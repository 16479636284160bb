// A step's counts and round trips over time, in bounded memory however long it runs: when there are
// too many intervals, they join in pairs.

#ifndef SKUA_APPS_PERF_TIMELINE_H_
#define SKUA_APPS_PERF_TIMELINE_H_

#include <cstdint>
#include <vector>

#include "perf/protocol.h"

namespace skua::perf {

class Timeline {
 public:
  static constexpr int64_t kShortestIntervalNs = 10'000'000;
  static constexpr size_t kMostIntervals = 256;

  struct Interval {
    void Add(const Interval& other);

    int64_t sent = 0;
    int64_t lost = 0;     // Of those. A receiver takes off what its sender has added.
    int64_t arrived = 0;  // Whenever they were sent.
    int64_t samples = 0;
    int64_t round_trip_sum_ns = 0;
    int64_t round_trip_max_ns = 0;
  };

  // Valid until the next call. Times count from the start of the step.
  Interval& At(int64_t time_ns);

  void Merge(Timeline other);
  void Encode(Writer& writer) const;
  [[nodiscard]] bool Decode(Reader& reader);

  int64_t interval_ns() const { return kShortestIntervalNs << doublings_; }
  const std::vector<Interval>& intervals() const { return intervals_; }

 private:
  void JoinPairs();

  uint64_t doublings_ = 0;
  std::vector<Interval> intervals_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_TIMELINE_H_
