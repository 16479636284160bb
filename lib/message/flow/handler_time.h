// Shares a worker's time among the requests for slow handlers.
//
// Frames wait in a link in order of arrival, so a backlog of such requests would keep everything
// behind it waiting. Instead they get a slice of time. What is left in the link then is refused,
// which costs next to nothing, and waits at its senders. A priority's slice counts only its own
// requests and those above it.

#ifndef SKUA_MESSAGE_FLOW_HANDLER_TIME_H_
#define SKUA_MESSAGE_FLOW_HANDLER_TIME_H_

#include <skua/types.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

#include "base/clock_time.h"
#include "message/agenda.h"
#include "message/turns.h"

namespace skua::message {

// Whether one handler is slow. A few of its calls are timed, and all of them while it is.
class HandlerPace {
 public:
  static constexpr base::Duration kSlow = std::chrono::microseconds(2);

  bool TimesThisCall() {
    if (untimed_calls_ == 0) return true;
    --untimed_calls_;
    return false;
  }
  bool is_slow() const { return slow_calls_ != 0; }

  void OnTimed(base::Duration taken) {
    slow_calls_ = taken >= kSlow ? kRemembered : slow_calls_ - (is_slow() ? 1 : 0);
    untimed_calls_ = is_slow() ? 0 : kUntimed;
  }

 private:
  static constexpr uint32_t kUntimed = 63;
  static constexpr uint32_t kRemembered = 16;

  uint32_t untimed_calls_ = 0;
  uint32_t slow_calls_ = 0;  // Until the last slow one is forgotten.
};

class HandlerTime {
 public:
  static constexpr base::Duration kSlice = std::chrono::milliseconds(2);

  // Without a clock, no handler is slow.
  HandlerTime(Agenda& agenda, std::function<base::Time()> clock)
      : agenda_(agenda), clock_(std::move(clock)) {}

  base::Time Now() const { return clock_ ? clock_() : agenda_.now(); }
  base::Duration typical_call() const { return typical_call_; }

  // With few senders a refusal leaves the handlers idle for a round trip, so a slice lasts many of
  // those. The round trip alone would not do: it includes the wait for our own slices.
  base::Duration SliceFor(base::Duration round_trip) const {
    return std::max(kSlice, 8 * std::min(round_trip, idle_after_refusal_));
  }

  void OnRefused() { has_refused_ = true; }

  bool IsUsedUp(Priority priority, base::Duration round_trip) const {
    return std::accumulate(spent_.begin() + static_cast<ptrdiff_t>(RankOf(priority)), spent_.end(),
                           base::Duration()) >= SliceFor(round_trip);
  }

  void Charge(Priority priority, base::Duration taken) {
    if (taken < HandlerPace::kSlow) return;
    typical_call_ += (taken - typical_call_) / 4;
    spent_[RankOf(priority)] += taken;
    const base::Time now = Now();
    if (std::exchange(has_refused_, false)) idle_after_refusal_ = now - taken - last_call_;
    last_call_ = now;
    agenda_.set_now(last_call_);  // Or what the poll sends would seem to have left long before.
    has_work_ = true;
    agenda_.AddChore();
  }

  // At the end of each poll while it has work. A slice starts afresh when nothing waits in the
  // links, or when other traffic has had the worker to itself for as long.
  bool has_work() const { return has_work_; }
  void Review(bool links_are_drained, base::Time now) {
    if (!links_are_drained && now - last_call_ < kSlice) return;
    spent_ = {};
    has_work_ = false;
  }

 private:
  Agenda& agenda_;
  const std::function<base::Time()> clock_;
  std::array<base::Duration, kPriorities> spent_{};
  base::Duration typical_call_ = HandlerPace::kSlow;
  base::Time last_call_;
  base::Duration idle_after_refusal_{};
  bool has_refused_ = false;
  bool has_work_ = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_FLOW_HANDLER_TIME_H_
