// The connections of one worker that have sent lately, and may need a tail-loss probe.
//
// Nearly every packet is acknowledged before its probe is due, so a timer for each would be set and
// fired for nothing. Instead a sender joins this list, which is swept when its earliest probe could
// be due. Only a connection that is then still waiting, and has not moved since the sweep before,
// goes on the timer wheel. The list owns nothing.

#ifndef SKUA_PACKET_TAIL_WATCH_H_
#define SKUA_PACKET_TAIL_WATCH_H_

#include <algorithm>
#include <utility>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/invariant.h"

namespace skua::packet {

class WatchedTail : public base::ListNode<WatchedTail> {};

class TailWatch {
 public:
  base::Time next_due() const { return next_due_; }

  static bool IsWatched(const WatchedTail& tail) { return List::IsLinked(tail); }

  void Watch(WatchedTail& tail, base::Time due) {
    watched_.Add(tail);
    next_due_ = std::min(next_due_, due);
  }

  // `review(tail, time_of_previous_sweep)` says when to look at it again, or kNever to let it go.
  template <typename Reviewer>
  void Sweep(base::Time now, Reviewer review) {
    const base::Time previous = std::exchange(last_sweep_, now);
    next_due_ = base::kNever;
    for (WatchedTail& tail : watched_) {
      const base::Time due = review(tail, previous);
      if (due == base::kNever) List::Remove(tail);
      next_due_ = std::min(next_due_, due);
    }
  }

  void CheckInvariants() const { SKUA_INVARIANT(watched_.empty() || next_due_ != base::kNever); }

 private:
  using List = base::List<WatchedTail>;

  base::Time next_due_ = base::kNever;
  base::Time last_sweep_;
  List watched_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_TAIL_WATCH_H_
