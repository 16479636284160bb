// A token bucket, for work that anyone can ask a port to do.

#ifndef SKUA_PACKET_PROTECTION_RATE_LIMIT_H_
#define SKUA_PACKET_PROTECTION_RATE_LIMIT_H_

#include <algorithm>

#include "base/clock_time.h"

namespace skua::packet {

class RateLimit {
 public:
  constexpr RateLimit(base::Duration each, unsigned burst) : each_(each), burst_(each * burst) {}

  [[nodiscard]] bool Take(base::Time now) {
    const base::Time repaid = std::max(repaid_, now) + each_;
    if (repaid > now + burst_) return false;
    repaid_ = repaid;
    return true;
  }

  // What was just taken counts for this long, if that is longer.
  void Charge(base::Duration cost) { repaid_ += std::max(cost, each_) - each_; }

 private:
  base::Duration each_;
  base::Duration burst_;
  base::Time repaid_ = base::Time::min();
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_RATE_LIMIT_H_
