// The limits that a step must hold. None holds for lack of evidence: what was lost or never sent
// counts against it, and a step that measured nothing misses them all.

#ifndef SKUA_APPS_PERF_THRESHOLDS_H_
#define SKUA_APPS_PERF_THRESHOLDS_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/histogram.h"

namespace skua::perf {

struct Thresholds {
  bool any() const { return max_p99 || min_rate || max_loss; }

  std::optional<std::chrono::nanoseconds> max_p99;
  std::optional<double> min_rate;  // Per second.
  std::optional<double> max_loss;  // From 0 to 1.
};

struct Evidence {
  const apps::Histogram& round_trip_ns;
  uint64_t untimed = 0;  // Would be in the histogram, had they been sent and answered.
  uint64_t offered = 0;
  uint64_t missing = 0;  // Of those: lost, or never sent.
  double achieved_per_s = 0;
  double asked_per_s = 0;  // Zero unless it was paced.
};

// Each threshold that was not held, in words.
std::vector<std::string> Missed(const Thresholds& thresholds, const Evidence& evidence);

// Whether `part` is more than that share of `whole`.
bool ExceedsShare(uint64_t part, uint64_t whole, double share);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_THRESHOLDS_H_
