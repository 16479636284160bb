// The unordered lanes of a data packet: notices that steer transfers, and chunks of bulk data.
// See doc/wire.md.

#ifndef SKUA_WIRE_NOTICE_H_
#define SKUA_WIRE_NOTICE_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/sequence.h"
#include "wire/cursor.h"
#include "wire/packet.h"
#include "wire/record.h"
#include "wire/ring.h"

namespace skua::wire {

enum class NoticeKind : uint8_t {
  kGrant,   // To a source: send up to this offset.
  kDone,    // To a source: the transfer is over.
  kAbort,   // To a sink: no more will come.
  kResult,  // To a short read or a fetching atomic: its bytes.
  kFlow,    // To a sender: how to use its lanes from now on.

  // These need the feature kStreams.
  kStreamFlow,  // The same for any stream, with a credit.
  kStreamEnd,   // To a receiver: forget this further stream.
  kVouch,       // To a sender: the acks of these packets count for further streams after all.
  // Only between neighbours.
  kUnreadable,  // To a source: its loan at this offset has failed, so send chunks from there on.
};

// Bits of Notice::flags.
inline constexpr uint8_t kSinkIsRead = 0x01;      // Grant, abort: the sink is a read's handle.
inline constexpr uint8_t kAnnounceOnly = 0x02;    // Flow: send the headers of messages only.
inline constexpr uint8_t kPaused = 0x04;          // Flow: send no request.
inline constexpr uint8_t kRewindRequests = 0x08;  // Flow: nothing from `position` on was taken.
inline constexpr uint8_t kRewindReplies = 0x10;

// The credit of a sender that need not go on cautiously.
inline constexpr uint32_t kAnyCredit = UINT32_MAX;

// Orders the flow notices of one stream, which may overtake each other.
using FlowSerial = base::Sequence<struct FlowSerialTag>;

struct Notice {
  bool Has(uint8_t flag) const { return (flags & flag) != 0; }

  NoticeKind kind = NoticeKind::kGrant;
  uint8_t flags = 0;
  Error error = Error::kNone;
  uint64_t source = 0;  // The handle at the side that has the data.
  uint64_t sink = 0;    // The handle at the side that wants it.
  uint64_t offset = 0;
  FlowSerial serial;
  Position position;
  StreamId stream;
  uint32_t credit = 0;  // The operations for which there is room, when a pause ends.
  PacketNumber before;  // The first packet that is not vouched for.
  base::Bytes payload;
};

size_t EncodedBytes(const Notice& notice);
void EncodeNotice(std::byte* to, const Notice& notice);

// Takes one notice off the front of `rest` into a fresh `notice`. False if it is malformed.
[[nodiscard]] bool ParseNotice(base::Bytes& rest, Notice& notice);

// The source of a long read may send this much before its first grant.
inline constexpr uint64_t kFirstReadGrantBytes = uint64_t{64} << 10U;

// The only thing in its packet.
struct Chunk {
  bool sink_is_read = false;
  uint64_t sink = 0;
  uint64_t source = 0;  // Travels only with a read, whose initiator does not know it yet.
  uint64_t offset = 0;
  base::Bytes payload;
};

// With the lane byte.
constexpr size_t ChunkHeaderBytes(bool sink_is_read) { return sink_is_read ? 26 : 18; }

// Writes the lane byte and the header. The caller appends the payload.
inline std::byte* EncodeChunk(std::byte* to, const Chunk& chunk) {
  Writer out(to);
  out.Put(Lane::kChunk);
  out.Put(chunk.sink_is_read ? kSinkIsRead : uint8_t{0});
  out.Put(chunk.sink);
  out.Put(chunk.offset);
  if (chunk.sink_is_read) out.Put(chunk.source);
  return out.at();
}

// `body` is a whole packet body of the chunk lane.
[[nodiscard]] inline bool ParseChunk(base::Bytes body, Chunk& chunk) {
  if (body.size() < ChunkHeaderBytes(false)) return false;
  Reader in(&body[1]);
  chunk.sink_is_read = (in.Take<uint8_t>() & kSinkIsRead) != 0;
  if (body.size() <= ChunkHeaderBytes(chunk.sink_is_read)) return false;
  chunk.sink = in.Take<uint64_t>();
  chunk.offset = in.Take<uint64_t>();
  if (chunk.sink_is_read) chunk.source = in.Take<uint64_t>();
  chunk.payload = body.subspan(ChunkHeaderBytes(chunk.sink_is_read));
  return chunk.offset <= kMaxMessageBytes;
}

// Between neighbours: a chunk whose payload is left at its source.
inline constexpr size_t kLoanBodyBytes = ChunkHeaderBytes(true) + sizeof(Loan);

inline void EncodeLoan(std::byte* to, const Chunk& chunk, const Loan& loan) {
  Writer out(to);
  out.Put(Lane::kLoan);
  out.Put(chunk.sink_is_read ? kSinkIsRead : uint8_t{0});
  out.Put(chunk.sink);
  out.Put(chunk.offset);
  out.Put(chunk.source);
  out.Put(loan);
}

// `body` is a whole packet body of the loan lane.
[[nodiscard]] inline bool ParseLoan(base::Bytes body, Chunk& chunk, Loan& loan) {
  if (body.size() != kLoanBodyBytes) return false;
  Reader in(&body[1]);
  chunk.sink_is_read = (in.Take<uint8_t>() & kSinkIsRead) != 0;
  chunk.sink = in.Take<uint64_t>();
  chunk.offset = in.Take<uint64_t>();
  chunk.source = in.Take<uint64_t>();
  loan = in.Take<Loan>();
  return chunk.offset <= kMaxMessageBytes && loan.bytes != 0 && loan.bytes <= kMostLoanBytes;
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_NOTICE_H_
