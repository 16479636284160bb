// How long a link takes to deliver its budget of grants, going by the quickest recent lap. A queue
// in front of the link would have delayed that lap too, so a peer that takes far longer is slow for
// reasons of its own.

#ifndef SKUA_MESSAGE_BULK_TURNOVER_H_
#define SKUA_MESSAGE_BULK_TURNOVER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::message {

class Turnover {
 public:
  // A sample doubles as it ages, so that the estimate can follow a link that has slowed down.
  base::Duration At(base::Time now) const {
    const int64_t doublings = std::clamp<int64_t>((now - when_) / kDoublingTime, 0, kMostDoublings);
    return std::min(sample_ * (int64_t{1} << doublings), longest_);
  }

  // The budget is `laps` times what the link delivered during this one.
  void Add(base::Duration lap, double laps, base::Duration round_trip, base::Time now) {
    const base::Duration longest = kLongest + 4 * round_trip;
    const auto sample = std::chrono::ceil<base::Duration>(
        std::min<std::chrono::duration<double, std::nano>>(lap * std::max(laps, 1.0), longest));
    if (sample > At(now) && now - when_ < kMostDoublings * kDoublingTime) return;
    sample_ = sample;
    longest_ = longest;
    when_ = now;
  }

 private:
  // Beyond this and some round trips, nobody may keep the budget waiting.
  static constexpr base::Duration kLongest = std::chrono::milliseconds(1);
  static constexpr base::Duration kDoublingTime = std::chrono::milliseconds(16);
  static constexpr int64_t kMostDoublings = 8;

  base::Duration sample_ = kLongest;
  base::Duration longest_ = kLongest;
  base::Time when_ = base::Time() - kMostDoublings * kDoublingTime;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_TURNOVER_H_
