// What the receiving side keeps: transfers under way, and messages that wait for a receive.

#ifndef SKUA_MESSAGE_INBOUND_H_
#define SKUA_MESSAGE_INBOUND_H_

#include <skua/types.h>

#include <cstdint>

#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "message/receive_queue.h"
#include "message/region.h"
#include "message/segments.h"

namespace skua::message {

class Peer;
struct Inbound;
struct Outbound;
struct PeerTag;
struct GrantTag;
struct ChargeTag;
struct BucketTag;
struct ArrivalTag;

// What a receiver does with a record.
struct Outcome {
  enum Kind : uint8_t {
    kTaken,
    kNoBytes,    // The sender is to announce it instead.
    kNoHeaders,  // These three pause the sender until the shortage is over.
    kOwesAnswers,
    kCompletionsUnread,
    kRejected,   // The operation fails at the sender with `error`.
    kViolation,  // The connection ends.
  };

  static Outcome Reject(Error error) { return {kRejected, error}; }

  Kind kind = kTaken;
  Error error = Error::kNone;
};

// A message, apart from its payload.
struct Envelope {
  Address source;
  uint64_t tag = 0;
  uint64_t data = 0;
  uint64_t length = 0;
  Inbox* inbox = nullptr;
  bool tagged = false;
  bool has_data = false;
};

inline bool Matches(const Pattern& pattern, const Envelope& envelope) {
  return ((pattern.tag ^ envelope.tag) & ~pattern.ignore) == 0 &&
         pattern.tagged == envelope.tagged &&
         (pattern.source.empty() || pattern.source == envelope.source);
}

constexpr uint64_t MatchKey(bool tagged, uint64_t tag, Address source) {
  return tag + (source.key() * 2 + (tagged ? 0 : 1)) * 0xc2b2ae3d27d4eb4fU;
}

struct Posted : base::ListNode<BucketTag> {
  Posted(const Receive& receive, uint64_t sequence)
      : pattern{.tag = receive.pattern.tagged ? receive.pattern.tag : 0,
                .ignore = receive.pattern.tagged ? receive.pattern.ignore : 0,
                .source = receive.pattern.source,
                .tagged = receive.pattern.tagged},
        order(sequence),
        context(receive.context),
        multi_min_bytes(receive.multi_min_bytes),
        quiet(receive.quiet) {}

  uint64_t key() const { return MatchKey(pattern.tagged, pattern.tag, pattern.source); }
  bool is_multi() const { return multi_min_bytes != 0; }

  Pattern pattern;
  uint64_t order;
  void* context;
  Segments buffers;

  // For a multi-receive buffer, which outlives its place in the queue while it has writers.
  size_t multi_min_bytes;
  size_t used = 0;
  uint32_t writers = 0;
  bool closed = false;

  bool quiet;
};

// Also stands for the payload of an active message that has not been pulled; that has no inbox.
struct Unexpected : base::ListNode<ArrivalTag>, base::ListNode<BucketTag>, base::ListNode<PeerTag> {
  explicit Unexpected(const Envelope& about) : envelope(about) {}

  uint64_t key() const { return MatchKey(envelope.tagged, envelope.tag, Address()); }

  Envelope envelope;
  base::SizeClassPool::Block payload;
  Inbound* assembly = nullptr;  // Still arriving into `payload`.
  Peer* holder = nullptr;       // Announced: the peer that has the payload, under this handle.
  uint64_t source = 0;
  void* claim = nullptr;
  bool claimed = false;
  Error error = Error::kNone;  // Claimed, and then its payload became unreachable.
};

// A payload that arrives in pieces: as continuations in a lane, or as granted chunks.
struct Inbound : base::ListNode<PeerTag>, base::ListNode<GrantTag>, base::ListNode<ChargeTag> {
  explicit Inbound(Peer& from) : peer(&from) {}

  Peer* peer;
  Segments target;
  uint64_t expected = 0;
  uint64_t received = 0;

  // For chunks.
  bool pulled = false;
  uint64_t source = 0;
  uint64_t sink = 0;
  uint64_t granted = 0;
  uint64_t charged = 0;  // Granted, not received, and counted against the granter's budget.
  base::Time last_progress = base::kNever;  // kNever from a grant until the next sweep.

  // What to do at the end.
  Completion completion;
  Reporter* reporter = nullptr;
  bool quiet = false;
  Inbox* inbox = nullptr;
  Posted* multi = nullptr;
  Region* region = nullptr;
  Outbound* read = nullptr;
  Unexpected* stored = nullptr;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_INBOUND_H_
