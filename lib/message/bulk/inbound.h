// A payload that arrives in pieces: as continuations in a stream, or as granted chunks.

#ifndef SKUA_MESSAGE_BULK_INBOUND_H_
#define SKUA_MESSAGE_BULK_INBOUND_H_

#include <skua/types.h>

#include <cstdint>
#include <functional>

#include "base/intrusive_list.h"
#include "message/completion/completion_target.h"
#include "message/region.h"
#include "message/segments.h"
#include "message/send/peer_sender.h"

namespace skua::message {

class PeerTransfers;
struct Inbound;
struct PeerTag;
struct GrantTag;
struct GrantQueue;

// The payload that the next record of a stream continues, if any. Transfers keeps it.
struct Assembly {
  bool is_open() const { return transfer != nullptr || broken != Error::kNone; }

  Inbound* transfer = nullptr;
  Error broken = Error::kNone;  // Why it was cut short. Its next piece is rejected with this.
};

// What a transfer is for.
struct Purpose {
  Completion completion;
  CompletionTarget* target = nullptr;  // If any. It hears of the end after `on_end`.
  bool quiet = false;
  std::function<void(Completion&)> on_end;

  // If either closes, the transfer stops.
  const void* channel = nullptr;
  Region* region = nullptr;
};

struct Inbound : base::ListNode<PeerTag>, base::ListNode<GrantTag> {
  Inbound(PeerTransfers& from, PeerSender& back) : peer(from), sender(back) {}

  PeerTransfers& peer;
  PeerSender& sender;
  Segments buffers;
  uint64_t expected = 0;
  uint64_t received = 0;
  Assembly* assembly = nullptr;  // Null if it is pulled.

  // For chunks.
  uint64_t source = 0;
  uint64_t sink = 0;
  uint64_t granted = 0;
  uint64_t owed = 0;  // Granted by a notice, and not received.
  GrantQueue* queue = nullptr;
  bool awaits_copy = false;  // A loan could not be read, and the source has yet to go back to it.
  Outbound* read = nullptr;  // Our own read, which has the buffers and reports.

  Purpose purpose;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_INBOUND_H_
