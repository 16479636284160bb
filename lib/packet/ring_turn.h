// One turn of a connection that has rings: takes its neighbour's frames and cursor, and acks them.
//
// `Above` is the port's observer, by its own type. It has these, which can be inlined:
//
//   OnExpectedAck(connection, ack)                  calls Connection::Advance
//   OnAcknowledged(connection, content, flags)
//   OnWritable(connection)
//   OnLocalBody(connection, body, now, accept)      calls `accept()` if it returns kTaken

#ifndef SKUA_PACKET_RING_TURN_H_
#define SKUA_PACKET_RING_TURN_H_

#include <skua/types.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "base/counters.h"
#include "base/likely.h"
#include "packet/connection.h"
#include "packet/local/ring_pair.h"
#include "packet/observer.h"
#include "wire/ring.h"

namespace skua::packet {

template <typename Above>
class RingTurn {
 public:
  // What the port has to do afterwards.
  enum class Result : uint8_t { kNothing, kJunk, kViolation, kEnded };

  RingTurn(Connection& connection, Above& above, base::Time now)
      : connection_(connection), rings_(connection.rings()), above_(above), now_(now) {}

  Result Run(size_t budget);
  size_t frames() const { return frames_; }
  wire::Ending ending() const { return ending_; }  // With kEnded. None: it has only hung up.

 private:
  // Then the others have theirs.
  static constexpr size_t kMostFrames = 32;
  static constexpr size_t kMostBytes = size_t{64} << 10U;

  bool TakeAck(wire::PacketNumber ack, uint8_t flags);
  Result TakeCursor(uint64_t word);

  Connection& connection_;
  RingPair& rings_;
  Above& above_;
  const base::Time now_;
  size_t frames_ = 0;
  wire::Ending ending_ = wire::Ending::kNone;
};

template <typename Above>
typename RingTurn<Above>::Result RingTurn<Above>::Run(size_t budget) {
  // It is read first and taken last, so that a neighbour's end comes after all that it has sent.
  const uint64_t cursor = rings_.LoadCursor();
  const bool owed_ack = rings_.IsAckDue(now_);
  base::Counters& counters = connection_.egress().counters();
  const uint64_t borrowed = counters[base::Count::kLocalBytesRead];
  RingReader& reader = rings_.reader();
  size_t bytes = 0;
  bool is_drained = true;
  while (reader.HasFrame()) {
    if (SKUA_UNLIKELY(frames_ == std::min(budget, kMostFrames) ||
                      bytes + (counters[base::Count::kLocalBytesRead] - borrowed) >= kMostBytes)) {
      connection_.egress().context().neighbours.NoteBacklog();
      is_drained = false;
      break;
    }
    RingFrame frame;
    if (SKUA_UNLIKELY(!reader.Read(rings_.read_buffer(), frame) ||
                      !TakeAck(frame.ack, frame.flags))) {
      return Result::kJunk;
    }
    if (SKUA_UNLIKELY(connection_.state() == Connection::State::kParting)) {
      connection_.StopParting(now_);
      above_.OnWritable(connection_);
    }
    const Receipt receipt = above_.OnLocalBody(connection_, frame.body, now_,
                                               [&] { connection_.AcceptLocally(frame, now_); });
    if (SKUA_UNLIKELY(receipt == Receipt::kViolation)) return Result::kViolation;
    if (SKUA_UNLIKELY(receipt == Receipt::kNoMemory)) {
      connection_.CountDrop(base::Count::kDropReorderFull);
      connection_.AckLocally();
      Neighbourhood::SetAside(rings_);
      break;
    }
    ++frames_;
    bytes += frame.body.size();
    if ((frame.flags & wire::kAckRequest) != 0 && rings_.owes_ack()) connection_.AckLocally();
  }
  if (owed_ack && rings_.owes_ack()) connection_.AckLocally();
  if (SKUA_UNLIKELY(!is_drained)) return Result::kNothing;
  if (rings_.TakeCursor(cursor)) {
    if (const Result result = TakeCursor(cursor); result != Result::kNothing) return result;
  }
  return SKUA_UNLIKELY(rings_.has_hung_up()) ? Result::kEnded : Result::kNothing;
}

template <typename Above>
bool RingTurn<Above>::TakeAck(wire::PacketNumber ack, uint8_t flags) {
  constexpr uint8_t kHeld = wire::kRequestsHeld | wire::kRepliesHeld | wire::kStreamsHeld;
  return connection_.TakeLocalAck(ack, now_, [&] {
    if (SKUA_LIKELY((flags & kHeld) == 0)) return above_.OnExpectedAck(connection_, ack);
    connection_.Advance(
        ack, [&](const Content& content) { above_.OnAcknowledged(connection_, content, flags); });
  });
}

template <typename Above>
typename RingTurn<Above>::Result RingTurn<Above>::TakeCursor(uint64_t word) {
  const auto cursor = base::Load<wire::RingCursor>(base::BytesOf(word).data());
  if (cursor.check != wire::RingCursor::kCheck || !TakeAck(cursor.ack, cursor.flags)) {
    return Result::kJunk;
  }
  ending_ = cursor.ending;
  return ending_ == wire::Ending::kNone ? Result::kNothing : Result::kEnded;
}

}  // namespace skua::packet

#endif  // SKUA_PACKET_RING_TURN_H_
