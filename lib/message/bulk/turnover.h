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
  base::Duration Of(uint64_t budget, base::Time now) const {
    return std::clamp(TimeFor(budget, now), round_trip_, kLongest + 4 * round_trip_);
  }

  // Whether that many bytes in that time is about all that the link can do.
  bool IsFull(uint64_t bytes, base::Duration time, base::Time now) const {
    return has_sample_ && TimeFor(bytes, now) > time - time / 16;
  }

  // The link has delivered `bytes` during a lap of a peer with this round trip.
  void Add(uint64_t bytes, base::Duration lap, base::Duration round_trip, base::Time now) {
    if (has_sample_ && TimeFor(bytes, now) < lap && now - when_ < kMostDoublings * kDoublingTime) {
      return;
    }
    has_sample_ = true;
    byte_ns_ = static_cast<double>(lap.count()) / static_cast<double>(bytes);
    round_trip_ = round_trip;
    when_ = now;
  }

 private:
  // Beyond this and some round trips, nobody may keep the budget waiting.
  static constexpr base::Duration kLongest = std::chrono::milliseconds(1);
  static constexpr base::Duration kDoublingTime = std::chrono::milliseconds(16);
  static constexpr int64_t kMostDoublings = 8;

  // A sample doubles as it ages, so that the estimate can follow a link that has slowed down.
  base::Duration TimeFor(uint64_t bytes, base::Time now) const {
    if (!has_sample_) return kLongest;
    const int64_t doublings = std::clamp<int64_t>((now - when_) / kDoublingTime, 0, kMostDoublings);
    const double nanoseconds = byte_ns_ * static_cast<double>(bytes << doublings);
    return base::Duration(static_cast<int64_t>(std::min(nanoseconds, 1e12)));
  }

  bool has_sample_ = false;
  double byte_ns_ = 0;
  base::Duration round_trip_{};
  base::Time when_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_TURNOVER_H_
