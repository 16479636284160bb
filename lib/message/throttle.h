// Tells senders to slow down, and later that they may go on.
//
// Credit is only a hint, so a record may arrive that cannot be taken. It is refused along with all
// that follows it in its lane, and the sender, which still has them, sends them again: as headers
// only, after a pause, or without the one that was rejected. Until the sender has done so, our acks
// carry the lane's held flag. Being refused costs no congestion window and starts no deadline.

#ifndef SKUA_MESSAGE_THROTTLE_H_
#define SKUA_MESSAGE_THROTTLE_H_

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "message/peer.h"

namespace skua::message {

struct Shared;

// Answers and transfers that one peer's requests may have us hold.
inline constexpr size_t kMaxDebts = 4096;

// A peer can add completions that no operation of ours accounts for, up to this many unread.
inline constexpr size_t kMaxUnreadCompletions = size_t{1} << 16U;

inline bool HasRoomForCompletion(const Inbox& inbox) {
  return inbox.receives.queue == nullptr || inbox.receives.queue->size() < kMaxUnreadCompletions;
}

class Throttle {
 public:
  explicit Throttle(Shared& shared) : shared_(shared) {}

  bool CanOweMore(Peer& peer) const;

  // Refuses the next record of the lane.
  void Refuse(Peer& peer, wire::Lane which, Outcome outcome, uint32_t channel);

  // A hint, given before memory runs out.
  void AskForHeadersOnly(Peer& peer);

  // A receive was posted, and its message may be one that a paused sender holds.
  void OnReceivePosted() { receive_posted_ = true; }

  // Lets senders go on whose reason to wait has passed.
  void Review(base::Time now) {
    if (!peers_.empty()) ReviewPeers(now);
  }
  base::Time NextDeadline() const;

 private:
  void ReviewPeers(base::Time now);
  bool MustStayPaused(Peer& peer) const;
  void Tell(Peer& peer, wire::Notice flow);

  Shared& shared_;
  base::List<Peer, ThrottleTag> peers_;
  base::Time last_review_;
  bool receive_posted_ = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_THROTTLE_H_
