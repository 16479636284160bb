// An operation that we started, or a long read that we serve.
//
// It is the only copy of what it sends: a lost frame is built again from it. So it lives while any
// of three things holds: it is in a lane, unacknowledged; it awaits the peer's answer; or a device
// still reads its payload. The Ledger ends it when none does.

#ifndef SKUA_MESSAGE_OUTBOUND_H_
#define SKUA_MESSAGE_OUTBOUND_H_

#include <skua/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/indexed_pool.h"
#include "base/intrusive_list.h"
#include "message/region.h"
#include "message/reporter.h"
#include "message/segments.h"
#include "wire/record.h"

namespace skua::message {

class Peer;
struct Inbound;
struct LaneTag;
struct BulkTag;

// The LaneTag link is on a lane, and then on its peer's `awaiting`. The BulkTag link is on its
// peer's `bulk`, and after its answer on the ledger's `draining`.
struct Outbound : base::ListNode<LaneTag>, base::ListNode<BulkTag> {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `small` is written before it is read.
  Outbound(Peer& to, Address address, Operation what)
      : peer(&to), destination(address), operation(what) {}

  bool is_sink() const {
    return !served && (operation == Operation::kRead || operation == Operation::kFetchAtomic);
  }
  size_t reported_bytes() const { return is_sink() ? result.size() : payload.size(); }
  size_t argument_bytes() const {
    return operation == Operation::kActiveMessage ? record.argument_count() * sizeof(uint64_t) : 0;
  }

  Peer* peer;  // Null once the connection is gone.
  Address destination;
  Reporter* reporter = nullptr;  // Null once reported.
  void* context = nullptr;
  wire::Record record;
  Segments payload;
  wire::Position end;  // Just past its last record, once that has been sent.
  uint32_t holds = 0;
  uint32_t messages = 1;  // Any other number only in a bundle.

  Operation operation;
  Error error = Error::kNone;
  uint8_t fields = 0;  // Those on the wire, chosen when it starts.
  bool header_only = false;
  bool started = false;  // Some of it has been sent since the lane was last rewound.
  bool in_lane = false;
  bool awaiting = false;
  bool answered = false;
  bool is_reply = false;
  bool is_bundle = false;
  bool served = false;
  bool owns_payload = false;
  bool withdrawn = false;  // Its buffers went back to the user before it was over.
  bool must_announce = false;
  bool quiet = false;
  bool prompt = false;
  bool fence = false;
  bool after_writes = false;

  // As the source of chunks.
  uint64_t sink = 0;
  uint64_t granted = 0;
  uint64_t sent = 0;
  Region* region = nullptr;

  // As a sink. `transfer` exists from the first chunk of a long read.
  Segments result;
  Inbound* transfer = nullptr;

  // An injected payload is in one of these. An active message's arguments are in `small`.
  base::SizeClassPool::Block copy;
  alignas(uint64_t) std::array<std::byte, kMaxArguments * sizeof(uint64_t)> small;
};

// The fields that a request's record has only if they are used.
inline uint8_t OptionalFields(const Request& request) {
  return (request.has_data ? wire::kHasData : 0) | (request.channel != 0 ? wire::kHasChannel : 0);
}

using OutboundPool = base::IndexedPool<Outbound>;
using OutboundList = base::List<Outbound, LaneTag>;
using BulkList = base::List<Outbound, BulkTag>;

}  // namespace skua::message

#endif  // SKUA_MESSAGE_OUTBOUND_H_
