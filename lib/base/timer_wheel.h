// A hierarchical timer wheel with a tick of about a microsecond.
//
// Setting and cancelling take constant time, and a poll with nothing due is one comparison,
// however many timers wait. A timer never fires early. The wheel does not own its timers; one that
// is destroyed cancels itself. Not thread-safe.

#ifndef SKUA_BASE_TIMER_WHEEL_H_
#define SKUA_BASE_TIMER_WHEEL_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/likely.h"

namespace skua::base {

class Timer : public ListNode<Timer> {
 public:
  // kNever when not set.
  Time due() const { return due_; }

 private:
  friend class TimerWheel;

  Time due_ = kNever;
};

class TimerWheel {
 public:
  // Sets or moves `timer`. kNever cancels it.
  void Set(Timer& timer, Time due);

  // The same for one that is not set, and a time that is to come. It takes far fewer steps if that
  // is after all others that were set so. That is the rule for timeouts of one length.
  void SetLast(Timer& timer, Time due) {
    const Timer* last = in_order_.back();
    if (SKUA_UNLIKELY(due == kNever || (last != nullptr && due < last->due_)))
      return Set(timer, due);
    timer.due_ = due;
    in_order_.PushBack(timer);
    next_due_ = std::min(next_due_, due);
  }

  // No timer is due before this. It can be early, while a distant timer moves down the levels.
  Time next_due() const { return next_due_; }

  // Removes and returns one timer that is due, or null when none is left.
  Timer* PopDue(Time now) { return now < next_due_ ? nullptr : Advance(now); }
  Time popped_due() const { return popped_due_; }  // What the last of those was set to.

 private:
  static constexpr unsigned kTickShift = 10;
  static constexpr unsigned kLevelBits = 6;
  static constexpr unsigned kSlots = 1U << kLevelBits;
  static constexpr unsigned kLevels = 9;  // Enough for any 63-bit time.
  static constexpr uint64_t kLastTick = uint64_t{INT64_MAX} >> kTickShift;

  Timer* Advance(Time now);
  void Collect(Time now);
  void Place(Timer& timer);
  Time SlotStart(unsigned level, unsigned slot) const;

  // A timer sits at the level of the highest digit in which its tick differs from `tick_`.
  uint64_t tick_ = 0;
  Time next_due_ = kNever;
  Time popped_due_;
  List<Timer> expired_;
  List<Timer> in_order_;
  std::array<uint64_t, kLevels> occupied_{};  // A set bit may be stale after a cancellation.
  std::array<std::array<List<Timer>, kSlots>, kLevels> slots_;
};

}  // namespace skua::base

#endif  // SKUA_BASE_TIMER_WHEEL_H_
