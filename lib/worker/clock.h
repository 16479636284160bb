// A monotonic clock that is cheap enough to read on every poll.
//
// It scales the processor's counter, and checks itself against the kernel's clock about once a
// millisecond. Where the kernel does not trust that counter, it asks the kernel every time. Each
// worker has its own, so there is no shared state.

#ifndef SKUA_WORKER_CLOCK_H_
#define SKUA_WORKER_CLOCK_H_

#include <algorithm>
#include <cstdint>

#include "base/clock_time.h"
#include "base/likely.h"
#include "os/cpu.h"

namespace skua::worker {

class Clock {
 public:
  Clock();

  base::Time Now() {
    const uint64_t ticks = os::Ticks() - anchor_ticks_;
    if (SKUA_UNLIKELY(ticks >= trusted_ticks_)) return Anchor();
    const base::Time now = anchor_ + base::Duration((ticks * scale_) >> kScaleShift);
    return last_ = std::max(now, last_);
  }

  // What Now last returned.
  base::Time last() const { return last_; }

 private:
  static constexpr unsigned kScaleShift = 32;

  base::Time Anchor();

  uint64_t anchor_ticks_ = 0;
  uint64_t trusted_ticks_ = 0;  // How far past the anchor the scale may be used.
  uint64_t scale_ = 0;
  base::Time anchor_;
  base::Time last_;
  bool counter_usable_;
  uint64_t first_ticks_;
  base::Time first_;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_CLOCK_H_
