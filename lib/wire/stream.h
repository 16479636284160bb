// The lanes of a data packet, and the names and positions of the ordered ones. See doc/wire.md.

#ifndef SKUA_WIRE_STREAM_H_
#define SKUA_WIRE_STREAM_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/sequence.h"

namespace skua::wire {

// The first byte of a data packet's body. A data packet with no body asks only for an ack.
enum class Lane : uint8_t { kRequests, kReplies, kNotices, kChunk, kStream, kLoan, kLentRecord };

// The first two lanes are streams that every peer has. kStream carries all further ones.
inline constexpr size_t kOrderedLanes = 2;

// Counts the records of a stream. A further stream starts at zero.
using Position = base::Sequence<struct PositionTag>;

// A rewound stream goes on this far ahead, which makes every frame from before the rewind stale.
inline constexpr uint32_t kRewindDistance = 1U << 20U;

// From the lowest bit: whether it carries replies, two bits of priority, and a serial that the
// sender counts up. The first two lanes are the streams 0 and 1, and no other has the serial zero.
class StreamId {
 public:
  constexpr StreamId() = default;
  explicit constexpr StreamId(uint32_t value) : value_(value) {}
  explicit constexpr StreamId(Lane lane) : value_(static_cast<uint32_t>(lane)) {}
  constexpr StreamId(uint32_t serial, Priority priority, bool replies)
      : value_(serial << 3U | (static_cast<uint32_t>(priority) & 3U) << 1U | (replies ? 1 : 0)) {}

  constexpr uint32_t value() const { return value_; }
  constexpr uint32_t traits() const { return value_ % 8; }  // All but the serial.
  constexpr bool is_further() const { return value_ >= 8; }
  constexpr bool carries_replies() const { return (value_ & 1U) != 0; }
  constexpr Priority priority() const {
    return static_cast<Priority>(static_cast<int>((value_ / 2 + 1) % 4) - 1);
  }
  constexpr Lane lane() const { return is_further() ? Lane::kStream : static_cast<Lane>(value_); }

  constexpr bool operator==(const StreamId&) const = default;

 private:
  uint32_t value_ = 0;
};

// The lane and the position of the first record; and then, for a further stream, its id.
inline constexpr size_t kLaneHeaderBytes = 1 + sizeof(Position);
inline constexpr size_t kStreamHeaderBytes = kLaneHeaderBytes + sizeof(StreamId);

// The body of a packet on an ordered lane.
struct StreamFrame {
  StreamId stream;
  Position position;
  base::Bytes records;
};

// `body` is not empty. False if it is malformed, or of another lane.
[[nodiscard]] inline bool ParseStreamFrame(base::Bytes body, StreamFrame& frame) {
  const auto lane = base::Load<Lane>(body.data());
  const bool further = lane == Lane::kStream;
  const size_t header_bytes = further ? kStreamHeaderBytes : kLaneHeaderBytes;
  if ((!further && lane > Lane::kReplies) || body.size() <= header_bytes) return false;
  frame = {further ? base::Load<StreamId>(&body[kLaneHeaderBytes]) : StreamId(lane),
           base::Load<Position>(&body[1]), body.subspan(header_bytes)};
  return frame.stream.is_further() == further;
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_STREAM_H_
