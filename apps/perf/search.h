// Finds the highest rate that holds: doubles or halves until it has one rate that holds and one
// that does not, and then bisects until they are within 3% of each other.

#ifndef SKUA_APPS_PERF_SEARCH_H_
#define SKUA_APPS_PERF_SEARCH_H_

#include <optional>

#include "perf/plan.h"

namespace skua::perf {

class RateSearch {
 public:
  explicit RateSearch(double first_rate) : first_rate_(first_rate) {}

  // The rate to try now, unless the search is over.
  std::optional<double> next() const {
    if (steps_ == Plan::kSearchSteps) return std::nullopt;
    if (failed_ == 0) return held_ == 0 ? first_rate_ : held_ * 2;
    if (held_ == 0) return failed_ > first_rate_ / 16 ? std::optional(failed_ / 2) : std::nullopt;
    return failed_ > held_ * 1.03 ? std::optional((held_ + failed_) / 2) : std::nullopt;
  }

  void Report(double rate, bool held) {
    (held ? held_ : failed_) = rate;
    ++steps_;
  }

 private:
  double first_rate_;
  double held_ = 0;
  double failed_ = 0;
  int steps_ = 0;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_SEARCH_H_
