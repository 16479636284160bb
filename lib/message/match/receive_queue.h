// Posted receives and unexpected messages: pairs them, and starts the transfer between them.
//
// Endpoints reach a queue through a Channel, and several may share one. A message takes the oldest
// receive that matches it, and a receive the oldest message. Tagged and untagged never match each
// other. The queue outlives its channels, and its engine outlives it.

#ifndef SKUA_MESSAGE_MATCH_RECEIVE_QUEUE_H_
#define SKUA_MESSAGE_MATCH_RECEIVE_QUEUE_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/counters.h"
#include "base/likely.h"
#include "message/bulk/transfers.h"
#include "message/match/channel.h"
#include "message/match/posted_index.h"
#include "message/match/unexpected_index.h"
#include "message/match/unexpected_store.h"
#include "message/outcome.h"
#include "message/request.h"
#include "wire/record.h"

namespace skua::message {

// Receives that one queue holds. One more gets kAgain.
inline constexpr size_t kMaxPosted = size_t{1} << 20U;

struct Receive {
  Pattern pattern;
  Buffers buffers;
  void* context = nullptr;
  bool quiet = false;

  // If not zero, one buffer takes message after message. It is released when fewer bytes than this
  // are left, or the next message does not fit, and after every write into it has ended.
  size_t multi_min_bytes = 0;
};

enum class PeekAction : uint8_t { kLook, kClaim, kDiscard };

// What the receive queues of one worker draw on. Engine::matching gives it.
struct MatchResources {
  UnexpectedStore& store;
  Transfers& transfers;
  base::SizeClassPool& copies;
  base::Counters& counters;
  PostedPool posted;
  MaskLinkPool links;
  base::List<ReceiveQueue> queues;
  bool is_peeked_at = false;  // The program waits for messages by looking for them.
};

class ReceiveQueue : public base::ListNode<ReceiveQueue> {
 public:
  explicit ReceiveQueue(MatchResources& resources);
  ~ReceiveQueue() { CancelAll({}); }

  // The receive is reported through the channel that its message comes in by.
  Error Post(const Receive& receive) { return TryPost(receive) ? Error::kNone : PostAny(receive); }

  // The same for a plain receive while no message waits. Otherwise it does nothing.
  [[gnu::always_inline]] bool TryPost(const Receive& receive) {
    if (SKUA_UNLIKELY(receive.buffers.size() != 1 || receive.multi_min_bytes != 0 ||
                      !IsValid(receive.buffers.front()) || !unexpected_.empty() ||
                      !posted_.has_room() || posted() >= kMaxPosted)) {
      return false;
    }
    PostPlain(receive);
    return true;
  }

  // Describes the first unexpected message that matches, and reports nothing. kClaim hides it from
  // everything but the two calls below, which find it by `context`.
  std::optional<Completion> Peek(const Pattern& pattern, PeekAction action, void* context);
  Error ReceiveClaimed(const Receive& receive);
  std::optional<Completion> DiscardClaimed(void* context);

  // Ends unmatched receives with kCanceled, through `target`. A multi-receive buffer that is
  // still being written is released by the completion of its last message instead.
  bool Cancel(void* context, const CompletionTarget& target);
  void CancelAll(const CompletionTarget& target);

  size_t posted() const { return posted_.size(); }

  // The rest is for the engine.

  void Prefetch() const { posted_.Prefetch(); }

  // Places a whole message, if the receive that it matches is a plain one that holds it.
  bool DeliverWhole(const packet::Connection& source, const Channel& channel,
                    const wire::WholeMessage& message);

  // Where Deliver would put all of such a message, if that is one buffer. A payload that is there
  // already is not copied.
  std::byte* FindPlace(const Label& label, size_t bytes);

  // The first record of any message has arrived.
  Outcome Deliver(const Origin& origin, Channel& channel, const wire::ParsedRecord& record);

  // Drops the messages that came in by `channel`.
  void Purge(const Channel& channel);

  // The message's payload will never come. It fails the receive that takes it; but if its stream
  // ends with it, and it is not claimed, it is dropped.
  void Lose(Unexpected& message, Error cause, bool ends_stream);

  // Whether a message with this label would find a receive.
  bool Wants(const Label& label) { return posted_.Find(label) != nullptr; }

  size_t unindexed_receives() const { return posted_.unindexed(); }
  void CheckInvariants() const;

 private:
  static Pattern Normalize(const Pattern& pattern) {
    return {.tag = pattern.tagged ? pattern.tag : 0,
            .ignore = pattern.tagged ? pattern.ignore : 0,
            .source = pattern.source,
            .tagged = pattern.tagged};
  }

  [[gnu::always_inline]] void PostPlain(const Receive& receive) {
    const iovec& buffer = receive.buffers.front();
    PlainReceive& plain = posted_.Push();
    // Field by field: a copy of the whole would load what was just stored in pieces, and stall.
    const Pattern pattern = Normalize(receive.pattern);
    plain.pattern.tag = pattern.tag;
    plain.pattern.ignore = pattern.ignore;
    plain.pattern.source = pattern.source;
    plain.pattern.tagged = pattern.tagged;
    plain.context = receive.context;
    plain.buffer = static_cast<std::byte*>(buffer.iov_base);
    plain.size = buffer.iov_len;
    plain.quiet = receive.quiet;
    store_.set_receive_posted(true);
  }

  Error PostAny(const Receive& receive);
  Posted& Create(const Receive& receive, size_t bytes);
  Posted* FindReceive(const Envelope& envelope);
  void FillMulti(Posted& buffer);
  Outcome Store(const Origin& origin, const Envelope& envelope, const wire::ParsedRecord& record);

  // These use up `posted`, or a part of it if it is a multi-receive buffer.
  void Complete(Posted& posted, const Envelope& envelope, base::Bytes payload, Error error);
  Inbound& StartTransfer(Posted& posted, PeerTransfers& peer, const Envelope& envelope);
  Segments Carve(Posted& posted, const Envelope& envelope, Completion& completion);
  void Consume(Posted& posted, Unexpected& message);

  // One write into a multi-receive buffer has ended. Returns whether that released the buffer.
  bool EndWrite(Posted& buffer);
  void Unlist(Posted& posted);
  void End(Posted& posted, const CompletionTarget& target, Error error);
  void Discard(Unexpected& message, Error error);
  void Destroy(Unexpected& message);

  UnexpectedStore& store_;
  MatchResources& resources_;
  UnexpectedIndex unexpected_;
  PostedIndex posted_;
};

inline bool ReceiveQueue::DeliverWhole(const packet::Connection& source, const Channel& channel,
                                       const wire::WholeMessage& message) {
  const Envelope envelope = {.label = {source.address(), message.tag, message.tagged},
                             .data = message.data,
                             .length = message.payload.size(),
                             .has_data = message.has_data,
                             .key_number = source.key_number()};
  const PlainReceive* receive = posted_.TakePlain(envelope.label, envelope.length);
  if (SKUA_UNLIKELY(receive == nullptr)) return false;
  std::byte* buffer = receive->buffer;
  channel.receives.Succeed(receive->quiet,
                           [&] { return envelope.Describe(receive->context, buffer); });
  base::Copy(buffer, message.payload.data(), envelope.length);
  return true;
}

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_RECEIVE_QUEUE_H_
