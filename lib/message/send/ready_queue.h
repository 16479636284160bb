// The peers of one worker that have something to send, and the choice between now and later.
//
// The first 16 sends after a poll leave at once. More than that is a stream, and from then on sends
// are batched: small messages to one peer share frames, and frames to all peers share a burst. A
// batch leaves when it has 128 messages, 32 frames or 32 KiB, and at the next poll or flush.
// A stream goes on across polls for as long as its batches keep coming.

#ifndef SKUA_MESSAGE_SEND_READY_QUEUE_H_
#define SKUA_MESSAGE_SEND_READY_QUEUE_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/invariant.h"
#include "base/likely.h"
#include "message/agenda.h"

namespace skua::message {

struct ExpressTag;

// A peer's place in the queue, and among those with work above the normal priority.
class Ready : public base::ListNode<Ready>, public base::ListNode<ExpressTag> {};

class ReadyQueue {
 public:
  using List = base::List<Ready>;
  using ExpressList = base::List<Ready, ExpressTag>;

  ReadyQueue(Agenda& agenda, bool coalesce)
      : agenda_(agenda), message_weight_(coalesce ? kBatchWeight / 128 : kFrameWeight) {}

  List& peers() { return peers_; }
  ExpressList& express() { return express_; }
  bool empty() const { return peers_.empty(); }

  // Its work leaves with the next transmission, whenever that is.
  void Add(Ready& peer) { peers_.Add(peer); }

  // It is served before the others. That is in addition to its place in the queue.
  void AddExpress(Ready& peer) { express_.Add(peer); }

  // Its work is not to be batched.
  void AddUrgently(Ready& peer) {
    Add(peer);
    weight_ = kBatchWeight;
    agenda_.Urge();
  }

  // The peer has a new operation. With `more`, the caller has said that another follows.
  void OnSubmitted(Ready& peer, size_t bytes, bool more) {
    size_t least = message_weight_;
    if (!List::IsLinked(peer)) {
      peers_.PushBack(peer);
      least = kFrameWeight;
    }
    weight_ += std::max(bytes, least);
    if (!more) ++sends_;
    if (weight_ >= (more ? kBatchWeight : due_weight_)) agenda_.Urge();
  }

  // Whether a new operation may skip the queue. The second question needs a reading of the clock.
  bool MaySkip() const { return sends_ < kSendsAtOnce && peers_.empty(); }
  bool IsStreaming(base::Time now) const { return now < stream_ends_; }
  void OnSkipped() { ++sends_; }

  // For a transmission outside a poll: whether what is queued should wait for a fuller batch.
  bool ShouldHold(base::Time now) {
    if (SKUA_LIKELY(sends_ <= kSendsAtOnce && !IsStreaming(now))) return false;
    due_weight_ = kBatchWeight;
    return weight_ < kBatchWeight;
  }

  // What is queued is about to leave. A sender may wait a round trip before its next batch.
  void OnTransmit(base::Duration round_trip, base::Time now) {
    weight_ = 0;
    if (due_weight_ == 0 || sends_ < kLeastBatch) return;
    stream_ends_ = now + std::min(kStreamGap + 2 * round_trip, kLongestStreamGap);
  }

  void OnPoll() { sends_ = due_weight_ = 0; }

  void CheckInvariants() const { SKUA_INVARIANT(due_weight_ == 0 || due_weight_ == kBatchWeight); }

 private:
  static constexpr uint32_t kSendsAtOnce = 16;
  static constexpr uint32_t kLeastBatch = 8;
  static constexpr base::Duration kStreamGap = std::chrono::microseconds(20);
  static constexpr base::Duration kLongestStreamGap = std::chrono::microseconds(200);

  // An operation weighs its bytes, but no less than its share of the other two limits.
  static constexpr uint32_t kBatchWeight = 32U << 10U;
  static constexpr uint32_t kFrameWeight = kBatchWeight / 32;

  Agenda& agenda_;
  List peers_;
  const size_t message_weight_;
  size_t weight_ = 0;
  uint32_t sends_ = 0;       // Since the last poll.
  uint32_t due_weight_ = 0;  // Zero unless sends are being batched.
  base::Time stream_ends_;
  ExpressList express_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_READY_QUEUE_H_
