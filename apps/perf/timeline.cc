#include "perf/timeline.h"

#include <algorithm>

namespace skua::perf {
namespace {

using Interval = Timeline::Interval;

constexpr int64_t Interval::*kIntervalFields[] = {&Interval::sent,
                                                  &Interval::lost,
                                                  &Interval::arrived,
                                                  &Interval::samples,
                                                  &Interval::round_trip_sum_ns,
                                                  &Interval::round_trip_max_ns};

}  // namespace

void Interval::Add(const Interval& other) {
  const int64_t longest_ns = std::max(round_trip_max_ns, other.round_trip_max_ns);
  for (const auto field : kIntervalFields) {
    // Another process's figures may be anything, so they wrap.
    this->*field = static_cast<int64_t>(static_cast<uint64_t>(this->*field) + other.*field);
  }
  round_trip_max_ns = longest_ns;
}

Interval& Timeline::At(int64_t time_ns) {
  const uint64_t shortest = std::max<int64_t>(time_ns, 0) / kShortestIntervalNs;
  while (shortest >> doublings_ >= kMostIntervals) JoinPairs();
  const size_t index = shortest >> doublings_;
  if (index >= intervals_.size()) intervals_.resize(index + 1);
  return intervals_[index];
}

void Timeline::JoinPairs() {
  std::vector<Interval> joined((intervals_.size() + 1) / 2);
  for (size_t index = 0; index < intervals_.size(); ++index) {
    joined[index / 2].Add(intervals_[index]);
  }
  intervals_ = std::move(joined);
  ++doublings_;
}

void Timeline::Merge(Timeline other) {
  while (doublings_ < other.doublings_) JoinPairs();
  while (other.doublings_ < doublings_) other.JoinPairs();
  intervals_.resize(std::max(intervals_.size(), other.intervals_.size()));
  for (size_t index = 0; index < other.intervals_.size(); ++index) {
    intervals_[index].Add(other.intervals_[index]);
  }
}

void Timeline::Encode(Writer& writer) const {
  writer.Number(doublings_).Number(intervals_.size());
  for (const Interval& interval : intervals_) {
    for (const auto field : kIntervalFields) writer.Number(interval.*field);
  }
}

bool Timeline::Decode(Reader& reader) {
  constexpr uint64_t kMostDoublings = 30;
  const uint64_t doublings = reader.Number();
  const uint64_t count = reader.Number();
  if (doublings > kMostDoublings || count > kMostIntervals) return false;
  doublings_ = doublings;
  intervals_.resize(count);
  for (Interval& interval : intervals_) {
    for (const auto field : kIntervalFields)
      interval.*field = static_cast<int64_t>(reader.Number());
  }
  return reader.ok();
}

}  // namespace skua::perf
