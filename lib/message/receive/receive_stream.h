// The receiving end of a stream: the position that comes next, and the frames that came before it.
//
// After a refusal the stream is held, until a frame shows that the sender has rewound. For one of
// the first two streams, our acks carry its flag meanwhile, and do not vouch for its records.

#ifndef SKUA_MESSAGE_RECEIVE_RECEIVE_STREAM_H_
#define SKUA_MESSAGE_RECEIVE_RECEIVE_STREAM_H_

#include <cstdint>
#include <utility>

#include "base/invariant.h"
#include "base/size_class_pool.h"
#include "message/bulk/peer_transfers.h"
#include "message/receive/early_frames.h"
#include "packet/connection.h"
#include "wire/record.h"

namespace skua::message {

// The header flag by which a receiver says that its acks no longer vouch for a lane.
constexpr uint8_t HeldFlag(wire::Lane lane) {
  return lane == wire::Lane::kReplies ? wire::kRepliesHeld : wire::kRequestsHeld;
}

class ReceiveStream : public StreamCursor {
 public:
  using Frame = EarlyFrames::Frame;
  using StreamCursor::StreamCursor;

  // A stream may rest while it is held. Its first frame afterwards releases it, if need be.
  void Start(wire::Position first) {
    MoveTo(first);
    disturbed_ = held_ = true;
  }

  bool is_held() const { return held_; }
  size_t early_bytes() const { return early_.bytes(); }

  // The frame at `position` is the next, and there is nothing to do but take its records.
  bool Expects(wire::Position position) const { return position == expected() && !disturbed_; }

  // Skips the records that the sender is about to rewind.
  void Hold(packet::Connection& connection) {
    if (!id().is_further()) connection.SetStandingFlag(HeldFlag(id().lane()), true);
    Rewind();
    early_ = {};
    disturbed_ = held_ = true;
  }
  void Release(packet::Connection& connection) {
    if (!id().is_further()) connection.SetStandingFlag(HeldFlag(id().lane()), false);
    held_ = false;
    Review();
  }

  bool CanKeep(wire::Position position) const {
    return position - expected() < wire::kRewindDistance && !early_.Has(position);
  }
  void Keep(wire::Position position, Frame records) {
    early_.Add(position, std::move(records));
    Review();
  }

  // Gives up the first frame that was kept, unless it is still early.
  bool TakeKept(wire::Position& position, Frame& records) {
    if (early_.empty() || early_.first_position() > expected()) return false;
    position = early_.first_position();
    records = early_.TakeFirst();
    Review();
    return true;
  }

  bool IsIdle() const { return early_.empty() && !assembly().is_open(); }

  void CheckInvariants() const {
    SKUA_INVARIANT(disturbed_ == (held_ || !early_.empty()));
    SKUA_INVARIANT(early_.empty() || (!held_ && early_.first_position() > expected()));
    SKUA_INVARIANT(assembly().transfer == nullptr || assembly().broken == Error::kNone);
  }

 private:
  void Review() { disturbed_ = held_ || !early_.empty(); }

  bool disturbed_ = false;
  bool held_ = false;
  EarlyFrames early_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_RECEIVE_STREAM_H_
