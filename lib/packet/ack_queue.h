// The delayed acks of one worker, in the order in which they fall due.
//
// An ack waits a few microseconds for data to ride on. That is too short, and the cancellations are
// too many, for the timer wheel. The queue owns nothing.

#ifndef SKUA_PACKET_ACK_QUEUE_H_
#define SKUA_PACKET_ACK_QUEUE_H_

#include <algorithm>
#include <chrono>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/invariant.h"

namespace skua::packet {

// How long an ack waits for data to ride on.
inline constexpr base::Duration kAckHold = std::chrono::microseconds(5);

// A connection's place in the queue.
class OwedAck : public base::ListNode<OwedAck> {
 private:
  friend class AckQueue;

  base::Time due_;
};

class AckQueue {
 public:
  // No ack is due before this. It may be early.
  base::Time next_due() const { return next_due_; }

  // When the first ack is due, exactly.
  base::Time FirstDue() const {
    if (!urgent_.empty()) return kAtOnce;
    return held_.empty() ? base::kNever : held_.front()->due_;
  }

  // The hold starts again with each packet, so a stream draws few acks.
  void Hold(OwedAck& ack, base::Time now) {
    if (List::IsLinked(ack)) {
      if (ack.due_ == kAtOnce) return;
      List::Remove(ack);
    }
    ack.due_ = now + kAckHold;
    next_due_ = std::min(next_due_, ack.due_);
    held_.PushBack(ack);
  }

  // Due at the end of this poll.
  void Hurry(OwedAck& ack) {
    List::Remove(ack);
    next_due_ = ack.due_ = kAtOnce;
    urgent_.PushBack(ack);
  }

  static bool IsOwed(const OwedAck& ack) { return List::IsLinked(ack); }
  static void Cancel(OwedAck& ack) { List::Remove(ack); }

  // Calls `send` for each ack that is due by `deadline`. One that it does not cancel keeps its
  // place.
  template <typename Sender>
  void SendDue(base::Time deadline, Sender send) {
    for (OwedAck& ack : urgent_) send(ack);
    for (OwedAck& ack : held_) {
      if (ack.due_ > deadline) break;
      send(ack);
    }
    next_due_ = FirstDue();
  }

  void CheckInvariants() const {
    SKUA_INVARIANT(next_due_ <= FirstDue());
    base::Time previous;
    for (const OwedAck& ack : held_) {
      SKUA_INVARIANT(ack.due_ >= previous && ack.due_ != kAtOnce);
      previous = ack.due_;
    }
  }

 private:
  using List = base::List<OwedAck>;

  static constexpr base::Time kAtOnce{};

  base::Time next_due_ = base::kNever;
  List held_;
  List urgent_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_ACK_QUEUE_H_
