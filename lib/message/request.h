// What a caller hands to an endpoint to start an outgoing operation.

#ifndef SKUA_MESSAGE_REQUEST_H_
#define SKUA_MESSAGE_REQUEST_H_

#include <skua/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "link/link.h"
#include "message/completion/completion_target.h"
#include "message/turns.h"

namespace skua::message {

using Buffers = std::span<const iovec>;

// Requests of one stream that are queued or unacknowledged. One more gets kAgain.
inline constexpr size_t kMaxQueuedPerPeer = 1024;

// A stream's requests take effect in the order sent, with two exceptions. A write longer than this,
// and longer than Settings::eager_bytes, may be overtaken by later requests.
inline constexpr size_t kOrderedWriteBytes = 8192;
// And a read longer than this may see later writes.
inline constexpr size_t kOrderedReadBytes = 1024;

enum class Level : uint8_t {
  // A send of up to kMaxInjectBytes is copied and succeeds at once; if its peer then fails, only
  // the peer hook and the log say so. Anything else is treated as kTransmit.
  kInject,
  // Ends when the peer has acknowledged it, which it does only once every byte is placed or stored.
  kTransmit,
  // The same, and asks the peer not to hold that acknowledgement back.
  kDelivery,
  // A send of any length is announced, and so ends only when a receive has taken it or the peer has
  // discarded it. Anything else is treated as kDelivery.
  kMatch,
};

struct TrafficClass {
  bool operator==(const TrafficClass&) const = default;
  link::Mark MarkOn(const link::Properties& link) const {
    return mark.is_default() ? link.marks[RankOf(priority)] : mark;
  }

  Priority priority = Priority::kNormal;
  link::Mark mark;  // By default, the one that the link has for the priority.
};

// Its peer, channel and traffic class choose its stream.
struct Request {
  Address peer;
  Buffers buffers;                     // The payload, the operands, or the destination of a read.
  CompletionTarget* target = nullptr;  // Required.
  void* context = nullptr;
  uint64_t data = 0;
  uint32_t channel = 0;  // Selects the peer's Channel.
  TrafficClass traffic;
  Level level = Level::kTransmit;
  bool has_data = false;
  bool inject = false;        // Copy the payload now.
  bool quiet = false;         // Queue no completion for a success.
  bool more = false;          // Hold it for the next request, poll or flush.
  bool fence = false;         // Wait until all earlier requests of its stream have ended.
  bool after_writes = false;  // Wait only for earlier writes that could be overtaken.
  bool forced = false;        // Never kAgain: for work that was accepted earlier, as by a trigger.
  bool bound = false;         // It fails with its peer, even if unsent: it is part of a connection.
};

struct AtomicRequest {
  AtomicOp op = AtomicOp::kSum;
  AtomicType type = AtomicType::kUint64;
  Buffers compare;     // Copied at once, like the operands, which kRead ignores.
  Buffers result;      // As long as the operands.
  bool fetch = false;  // Required for kRead and the swaps.
};

struct ActiveRequest {
  uint16_t handler = 0;  // Those above 255 are for Skua's own use.
  std::span<const uint64_t> arguments;
  uint32_t reply_to = 0;  // Requester::connection for a reply; zero for a request.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_REQUEST_H_
