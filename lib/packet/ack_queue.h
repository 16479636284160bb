// The delayed acks of one worker, in the order in which they fall due.
//
// An ack waits a few microseconds for data to ride on. That is too short, and the cancellations are
// too many, for the timer wheel. The queue owns nothing.

#ifndef SKUA_PACKET_ACK_QUEUE_H_
#define SKUA_PACKET_ACK_QUEUE_H_

#include <chrono>
#include <utility>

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
  // When the first ack is due.
  base::Time next_due() const { return owed_.empty() ? base::kNever : owed_.front()->due_; }

  bool IsDue(base::Time now) const { return !owed_.empty() && owed_.front()->due_ <= now; }

  // The hold starts again with each packet, so a stream draws few acks.
  void Hold(OwedAck& ack, base::Time now) {
    if (List::IsLinked(ack)) {
      if (ack.due_ == kAtOnce || ack.due_ == now + kAckHold) return;
      List::Remove(ack);
    }
    ack.due_ = now + kAckHold;
    owed_.PushBack(ack);
  }

  // Due at the end of this poll.
  void Hurry(OwedAck& ack) {
    List::Remove(ack);
    ack.due_ = kAtOnce;
    owed_.PushFront(ack);
  }

  static bool IsOwed(const OwedAck& ack) { return List::IsLinked(ack); }
  static void Cancel(OwedAck& ack) { List::Remove(ack); }

  // Calls `send` for each ack that is due by `deadline`. One that it does not cancel keeps its
  // place.
  template <typename Sender>
  void SendDue(base::Time deadline, Sender send) {
    for (OwedAck& ack : owed_) {
      if (ack.due_ > deadline) break;
      send(ack);
    }
  }

  void CheckInvariants() const {
    base::Time previous;
    for (const OwedAck& ack : owed_) SKUA_INVARIANT(std::exchange(previous, ack.due_) <= ack.due_);
  }

 private:
  using List = base::List<OwedAck>;

  static constexpr base::Time kAtOnce{};

  List owed_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_ACK_QUEUE_H_
