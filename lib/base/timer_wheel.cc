#include "base/timer_wheel.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace skua::base {

void TimerWheel::Set(Timer& timer, Time due) {
  List<Timer>::Remove(timer);
  timer.due_ = due;
  if (due != kNever) Place(timer);
}

void TimerWheel::Place(Timer& timer) {
  const auto due_ns =
      static_cast<uint64_t>(std::max(timer.due_, Time()).time_since_epoch().count());
  // Rounded up, and never into the current tick: a timer set from its own expiry must wait.
  const uint64_t tick =
      std::min(std::max((due_ns + (1U << kTickShift) - 1) >> kTickShift, tick_ + 1), kLastTick);
  const unsigned level = (std::bit_width(tick ^ tick_) - 1) / kLevelBits;
  const unsigned slot = (tick >> (level * kLevelBits)) % kSlots;
  slots_[level][slot].PushBack(timer);
  occupied_[level] |= uint64_t{1} << slot;
  next_due_ = std::min(next_due_, SlotStart(level, slot));
}

Time TimerWheel::SlotStart(unsigned level, unsigned slot) const {
  const unsigned shift = level * kLevelBits;
  const uint64_t tick = ((tick_ >> shift) / kSlots * kSlots + slot) << shift;
  return Time(Duration(tick << kTickShift));
}

void TimerWheel::Collect(Time now) {
  for (;;) {
    const auto* lowest =
        std::find_if(occupied_.begin(), occupied_.end(), [](uint64_t bits) { return bits != 0; });
    if (lowest == occupied_.end()) {
      next_due_ = kNever;
      break;
    }
    const auto level = static_cast<unsigned>(lowest - occupied_.begin());
    const unsigned slot = std::countr_zero(*lowest);
    next_due_ = SlotStart(level, slot);
    if (next_due_ > now) break;
    tick_ = static_cast<uint64_t>(next_due_.time_since_epoch().count()) >> kTickShift;
    occupied_[level] &= ~(uint64_t{1} << slot);
    while (Timer* timer = slots_[level][slot].PopFront()) {
      if (timer->due_ <= now) {
        expired_.PushBack(*timer);
      } else {
        Place(*timer);
      }
    }
  }
  while (!in_order_.empty() && in_order_.front()->due_ <= now)
    expired_.PushBack(*in_order_.PopFront());
  if (!in_order_.empty()) next_due_ = std::min(next_due_, in_order_.front()->due_);
  tick_ = std::max(tick_, static_cast<uint64_t>(now.time_since_epoch().count()) >> kTickShift);
}

Timer* TimerWheel::Advance(Time now) {
  // The wheel catches up with `now` before any timer fires, so one that is set again stays out.
  if (expired_.empty()) Collect(now);
  Timer* timer = expired_.PopFront();
  if (timer == nullptr) return nullptr;
  popped_due_ = std::exchange(timer->due_, kNever);
  if (!expired_.empty()) next_due_ = std::min(next_due_, now);
  return timer;
}

}  // namespace skua::base
