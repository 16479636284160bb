// The memory that two neighbours share: a ring of frames in each direction. See doc/wire.md.

#ifndef SKUA_WIRE_RING_H_
#define SKUA_WIRE_RING_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "wire/packet.h"

namespace skua::wire {

// A frame is a data packet whose header has the size of its body in place of `ack_delay`, and a
// stamp in place of `connection` and `number`. The stamp is written last.
inline constexpr size_t kStampOffset = offsetof(Header, connection);
// From each stamp to the next. A body may end in the middle of an old stamp. If stamps counted up
// by one, the bytes that it leaves there could complete one that is yet to come.
inline constexpr uint64_t kStampStep = 0x9e3779b97f4a7c15;
inline constexpr size_t kRingLineBytes = 64;

// In Header::flags: the next frame is at the start of the ring's other area.
inline constexpr uint8_t kLeavesArea = 0x02;
// There too: nobody waits for this frame's ack.
inline constexpr uint8_t kAckMayWait = 0x08;

constexpr size_t RingFrameBytes(size_t body_bytes) {
  return (kHeaderBytes + body_bytes + kRingLineBytes - 1) / kRingLineBytes * kRingLineBytes;
}

// Where a ring's frames lie. One that ends at or past the span is followed by one at the start.
struct RingArea {
  constexpr size_t Start(size_t side) const { return offset + side * bytes; }
  constexpr size_t span() const { return bytes - frame_bytes; }
  constexpr size_t max_body_bytes() const { return frame_bytes - kHeaderBytes; }

  size_t offset;
  size_t bytes;
  size_t frame_bytes;  // Of the longest.
};

// Why a side has ended the connection.
enum class Ending : uint8_t { kNone, kClosed, kForgotten, kKeyRemoved };

// What a ring's reader has taken, as one word. That is zero until it has something to say.
struct RingCursor {
  static constexpr uint16_t kCheck = 0x5c0a;

  PacketNumber ack;
  uint8_t flags = 0;
  Ending ending = Ending::kNone;
  uint16_t check = kCheck;
};
static_assert(sizeof(RingCursor) == sizeof(uint64_t));

struct RingControl {
  // The reader writes these four.
  alignas(kRingLineBytes) std::atomic<uint64_t> cursor;
  std::atomic<uint32_t> borrowing;  // Counts up, and is odd while a loan is being read.
  // The bits to set in its doorbell. None while it watches the ring.
  alignas(kRingLineBytes) std::atomic<uint64_t> bell;
  std::atomic<uint32_t> refuses_loans;

  // The writer counts here how often it has taken back all its loans.
  std::atomic<uint32_t> recalls;
};

// The first of each is for the ring that the initiator writes.
using RingControls = std::array<RingControl, 2>;
inline constexpr RingArea kNarrowArea = {sizeof(RingControls), 3968, 1216};
inline constexpr RingArea kWideArea = {size_t{64} << 10U, size_t{64} << 10U, 8256};
inline constexpr size_t kRingPairBytes = kWideArea.Start(2);

static_assert(kNarrowArea.Start(2) == size_t{8} << 10U);
static_assert(kNarrowArea.frame_bytes >= kFirstFrameBytes);

inline constexpr uint64_t kMostLoanBytes = uint64_t{1} << 20U;

// In place of the payload of a chunk or a record: where that lies in its source's process.
struct Loan {
  uint64_t address = 0;
  uint64_t bytes = 0;
  // A word in that process, which counts its loans, and what it held after this one.
  uint64_t guard_address = 0;
  uint64_t guard = 0;
  uint64_t recalls = 0;
};

// The lane byte and a loan. A stream's frame follows, with the one record whose payload that is.
inline constexpr size_t kLentRecordHeaderBytes = 1 + sizeof(Loan);

}  // namespace skua::wire

#endif  // SKUA_WIRE_RING_H_
