// An operation that is too long for a stream's log or that awaits an answer, or a long read that we
// serve.
//
// It is the only copy of what it sends: a lost frame is built again from it. So it lives while it
// is in a stream, unacknowledged; while it awaits the peer's answer; and while a device reads its
// payload. The OutboundTable owns it, and alone changes its state.

#ifndef SKUA_MESSAGE_SEND_OUTBOUND_H_
#define SKUA_MESSAGE_SEND_OUTBOUND_H_

#include <skua/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/indexed_pool.h"
#include "base/intrusive_list.h"
#include "message/completion/completion_target.h"
#include "message/region.h"
#include "message/segments.h"
#include "message/send/ticket.h"
#include "wire/record.h"

namespace skua::message {

class PeerSender;
class SendStream;
struct AwaitingTag;
struct BulkTag;

// The AwaitingTag link is on its peer's list in kAwaiting. The BulkTag link is on its stream's list
// while it has granted bytes to send, and after its answer on the table's while a device holds it.
struct Outbound : base::ListNode<AwaitingTag>, base::ListNode<BulkTag> {
  enum class State : uint8_t {
    kQueued,    // In a stream, and not begun since that was last rewound.
    kSent,      // In a stream, and ends with its ack.
    kAsked,     // In a stream, and awaits an answer.
    kAnswered,  // In a stream, answered or withdrawn, and ends with its ack.
    kAwaiting,  // In no stream, and awaits an answer.
    kDraining,  // Over, but for the device.
  };

  Outbound(PeerSender& to, SendStream& by, Address address, Operation what)
      : peer(&to), stream(&by), destination(address), operation(what) {}

  bool is_served() const { return served; }
  bool awaits_answer() const { return state == State::kAsked || state == State::kAwaiting; }

  // Whether the answer brings data.
  bool is_sink() const {
    return !is_served() && (operation == Operation::kRead || operation == Operation::kFetchAtomic);
  }
  size_t argument_bytes() const {
    return operation == Operation::kActiveMessage ? record.argument_count() * sizeof(uint64_t) : 0;
  }

  PeerSender* peer;  // These two are null in kDraining.
  SendStream* stream;
  Address destination;
  CompletionTarget* target = nullptr;  // Null once reported.
  void* context = nullptr;
  wire::Record record;
  Segments payload;
  wire::Position end;  // Just past its last record, once that has been sent.
  uint32_t holds = 0;

  Operation operation;
  State state = State::kQueued;
  Error error = Error::kNone;
  bool header_only = false;   // Its record has no payload. Chosen when it begins.
  bool awaits_match = false;  // A message that is announced whatever its length.
  bool quiet = false;
  bool injected = false;
  bool marked = false;  // A close waits for a device to let go of it.
  bool served = false;  // A peer's read.

  // Its payload is gone. It is announced all the same, so that the receiver sees no gap.
  bool withdrawn = false;
  bool is_lent = false;        // To a neighbour, in part.
  bool is_unreadable = false;  // That has failed, so the rest is copied.

  // As the source of chunks.
  uint64_t sink = 0;
  uint64_t granted = 0;
  uint64_t sent = 0;
  Region* region = nullptr;

  // As a sink. `transfer` is a handle, not zero from the first chunk of a long read.
  Segments result;
  uint64_t transfer = 0;

  base::SizeClassPool::Block copy;  // The payload, if that is not the user's.
  std::array<uint64_t, kMaxArguments> arguments;
};

inline const CompletionTarget* TargetOf(const Ticket& ticket) {
  return ticket.Has(Ticket::kLogged) ? ticket.target : ticket.outbound->target;
}

inline Operation OperationOf(const Ticket& ticket) {
  return ticket.Has(Ticket::kLogged) ? ticket.operation : ticket.outbound->operation;
}

using OutboundPool = base::IndexedPool<Outbound>;
using AwaitingList = base::List<Outbound, AwaitingTag>;
using BulkList = base::List<Outbound, BulkTag>;

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_OUTBOUND_H_
