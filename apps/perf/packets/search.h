// Finds the highest load that holds, below a ceiling, in few trials.
//
// It is a binary search that first tries a guess: what got through in a trial that failed is
// usually close to the limit. A guess only chooses the next trial, and the bounds come from trials
// alone.

#ifndef SKUA_APPS_PERF_PACKETS_SEARCH_H_
#define SKUA_APPS_PERF_PACKETS_SEARCH_H_

#include <algorithm>
#include <optional>

namespace skua::perf {

class LimitSearch {
 public:
  static constexpr int kMostTrials = 32;

  // It ends when the bounds are within the share `resolution` of each other, or within `grain`.
  LimitSearch(double ceiling, double resolution, double grain)
      : resolution_(resolution), grain_(grain), failed_(ceiling), next_(ceiling) {}

  std::optional<double> next() const { return next_; }

  // `delivered` is what got through, in the load's own unit.
  void Report(bool held, double delivered) {
    const double load = *next_;
    (held ? held_ : failed_) = load;
    if (++trials_ == kMostTrials || failed_ - held_ <= std::max(failed_ * resolution_, grain_)) {
      return next_.reset();
    }
    if (!held && guesses_ < kMostGuesses && delivered * (1 - resolution_) > held_ &&
        delivered < load * (1 - resolution_)) {
      ++guesses_;
      step_ = 0.95 * resolution_;
      next_ = delivered * (1 - step_ / 2);
      return;
    }
    // Away from a guess in growing steps, for as long as those are shorter than a bisection's.
    const double half = (failed_ - held_) / 2;
    const double step = guesses_ == 0 ? half : std::min(std::max(load * step_, grain_), half);
    step_ *= 4;
    next_ = held ? load + step : load - step;
  }

 private:
  static constexpr int kMostGuesses = 3;

  double resolution_;
  double grain_;
  double held_ = 0;
  double failed_;
  std::optional<double> next_;
  double step_ = 0;
  int guesses_ = 0;
  int trials_ = 0;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_SEARCH_H_
