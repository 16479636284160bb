#include "message/matcher.h"

#include <algorithm>
#include <utility>

#include "message/shared.h"

namespace skua::message {
namespace {

Completion CompletionFor(const Envelope& envelope, void* context, void* buffer = nullptr) {
  return {.context = context,
          .buffer = buffer,
          .length = envelope.length,
          .tag = envelope.tag,
          .data = envelope.data,
          .peer = envelope.source,
          .operation = Operation::kReceive,
          .tagged = envelope.tagged,
          .has_data = envelope.has_data};
}

Envelope EnvelopeOf(const Peer& peer, Inbox& inbox, const wire::Record& record) {
  return {.source = peer.address(),
          .tag = record.tag,
          .data = record.data,
          .length = record.length,
          .inbox = &inbox,
          .tagged = record.Has(wire::kHasTag),
          .has_data = record.Has(wire::kHasData)};
}

// A buffer that has been used is given up for a message that it cannot hold whole.
bool IsOutgrown(const Posted& posted, const Envelope& envelope) {
  return posted.used != 0 && envelope.length > posted.buffers.size() - posted.used;
}

}  // namespace

Posted* Matcher::Create(const Receive& receive, Error& error) {
  size_t bytes = 0;
  error = Measure(receive.buffers, bytes);
  if (error != Error::kNone) return nullptr;
  Posted& posted = shared_.posted.Create(receive, next_order_++);
  posted.buffers.Assign(receive.buffers, bytes, shared_.copies);
  return &posted;
}

[[gnu::flatten]] Error Matcher::Post(const Receive& receive) {
  if (posted_.size() >= kMaxPosted) return Error::kAgain;
  if (receive.buffers.size() != 1 && receive.multi_min_bytes != 0) return Error::kInvalidArgument;
  Error error = Error::kNone;
  Posted* posted = Create(receive, error);
  if (posted == nullptr) return error;
  posted_.Insert(*posted);
  shared_.throttle.OnReceivePosted();
  if (!arrived_.empty()) MatchStored(*posted);
  return Error::kNone;
}

[[gnu::noinline]] void Matcher::MatchStored(Posted& posted) {
  const auto handle = shared_.posted.HandleOf(posted);
  while (Unexpected* message = FindMessage(posted.pattern)) {
    if (IsOutgrown(posted, message->envelope)) {
      End(posted, message->envelope.inbox->receives, Error::kNone);
    } else {
      Consume(posted, *message);
    }
    if (shared_.posted.Find(handle) == nullptr || posted.closed) return;
  }
}

Unexpected* Matcher::FindMessage(const Pattern& pattern) {
  const auto first_match = [&](const auto& list) -> Unexpected* {
    for (Unexpected& message : list) {
      if (Matches(pattern, message.envelope)) return &message;
    }
    return nullptr;
  };
  if (pattern.ignore != 0) return first_match(arrived_);
  return first_match(by_tag_.ChainFor(MatchKey(pattern.tagged, pattern.tag, Address())));
}

Posted* Matcher::FindReceive(const Envelope& envelope) {
  Posted* posted = nullptr;
  while ((posted = posted_.Find(envelope)) != nullptr && IsOutgrown(*posted, envelope)) {
    End(*posted, envelope.inbox->receives, Error::kNone);
  }
  return posted;
}

[[gnu::flatten, gnu::noinline]] uint32_t Matcher::DeliverPlain(Address source, const Inbox& inbox,
                                                               base::Bytes& records) {
  base::Bytes rest = records;
  uint32_t count = 0;
  for (wire::PlainMessage message; wire::PeekPlainMessage(rest, message); ++count) {
    const Envelope envelope = {.source = source,
                               .tag = message.tag,
                               .data = message.data,
                               .length = message.payload.size(),
                               .tagged = message.tagged,
                               .has_data = message.has_data};
    Posted* posted = posted_.Find(envelope);
    if (posted == nullptr || posted->is_multi() || !posted->buffers.is_contiguous() ||
        envelope.length > posted->buffers.size()) [[unlikely]] {
      break;
    }
    posted_.Remove(*posted);
    std::byte* buffer = posted->buffers.first();
    inbox.receives.Succeed(posted->quiet,
                           [&] { return CompletionFor(envelope, posted->context, buffer); });
    shared_.posted.Destroy(*posted);
    base::Copy(buffer, message.payload.data(), envelope.length);
    rest = {message.payload.end(), rest.end()};
  }
  shared_.counters.Add(base::Count::kMessagesReceived, count);
  records = rest;
  return count;
}

[[gnu::noinline]] Outcome Matcher::Deliver(Peer& peer, Inbox& inbox,
                                           const wire::ParsedRecord& record) {
  const Envelope envelope = EnvelopeOf(peer, inbox, record);
  Posted* posted = FindReceive(envelope);
  if (posted == nullptr) return Store(peer, envelope, record);
  if (posted->is_multi() && !HasRoomForCompletion(inbox)) return {Outcome::kCompletionsUnread};
  shared_.counters.Add(base::Count::kMessagesReceived);
  if (record.Has(wire::kHasHandle)) {
    shared_.transfers.Pull(StartTransfer(*posted, peer, envelope), record.handle);
  } else if (record.payload.size() != record.length) {
    shared_.transfers.Assemble(StartTransfer(*posted, peer, envelope), record);
  } else {
    Complete(*posted, envelope, record.payload, Error::kNone);
  }
  return {};
}

Outcome Matcher::Store(Peer& peer, const Envelope& envelope, const wire::ParsedRecord& record) {
  UnexpectedStore& store = shared_.unexpected;
  const bool announced = record.Has(wire::kHasHandle);
  if (!store.HasRoomForHeader()) return {Outcome::kNoHeaders};
  if (!announced && !store.HasRoomFor(record.length)) return {Outcome::kNoBytes};
  shared_.counters.Add(base::Count::kMessagesReceived);
  shared_.counters.Add(base::Count::kMessagesUnexpected);
  Unexpected& message = store.Create(envelope);
  by_tag_.Insert(message);
  arrived_.PushBack(message);
  if (announced) {
    UnexpectedStore::Announce(message, peer, record.handle);
    return {};
  }
  message.payload = store.Allocate(record.length);
  if (record.payload.size() == record.length) {
    base::Copy(message.payload.data(), record.payload.data(), record.length);
  } else {
    message.assembly = &shared_.transfers.Create(peer, Segments(message.payload.bytes()));
    message.assembly->stored = &message;
    message.assembly->inbox = envelope.inbox;
    shared_.transfers.Assemble(*message.assembly, record);
  }
  if (store.IsRunningOut()) shared_.throttle.AskForHeadersOnly(peer);
  return {};
}

Segments Matcher::Carve(Posted& posted, const Envelope& envelope, Completion& completion) {
  completion.length = std::min(envelope.length, posted.buffers.size() - posted.used);
  completion.dropped = envelope.length - completion.length;
  if (completion.dropped != 0) completion.error = Error::kTruncated;
  std::byte* start = posted.buffers.first() + posted.used;
  completion.buffer = start;
  if (!posted.is_multi()) {
    Segments whole = std::move(posted.buffers);
    Close(posted);
    shared_.posted.Destroy(posted);
    return whole;
  }
  posted.used += completion.length;
  ++posted.writers;
  if (posted.buffers.size() - posted.used < posted.multi_min_bytes) Close(posted);
  return Segments({start, completion.length});
}

void Matcher::Complete(Posted& posted, const Envelope& envelope, base::Bytes payload, Error error) {
  Completion completion = CompletionFor(envelope, posted.context);
  const bool quiet = posted.quiet;
  Posted* multi = posted.is_multi() ? &posted : nullptr;
  Carve(posted, envelope, completion).CopyIn(0, payload);
  if (error != Error::kNone) SetFailure(completion, error);
  if (multi != nullptr) completion.buffer_released = EndWrite(shared_, *multi);
  envelope.inbox->receives.Report(completion, quiet && !completion.buffer_released);
}

Inbound& Matcher::StartTransfer(Posted& posted, Peer& peer, const Envelope& envelope) {
  Completion completion = CompletionFor(envelope, posted.context);
  const bool quiet = posted.quiet;
  Posted* multi = posted.is_multi() ? &posted : nullptr;
  Inbound& transfer = shared_.transfers.Create(peer, Carve(posted, envelope, completion));
  Transfers::SetReport(transfer, envelope.inbox->receives, completion);
  transfer.quiet = quiet;
  transfer.multi = multi;
  transfer.inbox = envelope.inbox;
  return transfer;
}

void Matcher::Consume(Posted& posted, Unexpected& message) {
  if (message.holder != nullptr) {
    shared_.transfers.Pull(StartTransfer(posted, *message.holder, message.envelope),
                           message.source);
  } else if (message.assembly != nullptr) {
    Inbound& partial = *message.assembly;
    shared_.transfers.Redirect(partial, StartTransfer(posted, *partial.peer, message.envelope));
  } else {
    const bool intact = message.error == Error::kNone;
    Complete(posted, message.envelope, intact ? message.payload.bytes() : base::MutableBytes(),
             message.error);
  }
  Unlist(message);
  shared_.unexpected.Destroy(message);
}

void Matcher::Unlist(Unexpected& message) {
  if (!message.claimed) by_tag_.Remove(message);
  ArrivalList::Remove(message);
}

void Matcher::Close(Posted& posted) {
  if (!std::exchange(posted.closed, true)) posted_.Remove(posted);
}

bool Matcher::EndWrite(Shared& shared, Posted& buffer) {
  if (--buffer.writers != 0 || !buffer.closed) return false;
  shared.posted.Destroy(buffer);
  return true;
}

void Matcher::End(Posted& posted, const Reporter& reporter, Error error) {
  Close(posted);
  if (posted.writers != 0) return;
  const Completion completion = {
      .context = posted.context,
      .buffer = posted.buffers.first(),
      .tag = posted.pattern.tag,
      .operation = error == Error::kNone ? Operation::kBufferReleased : Operation::kReceive,
      .error = error,
      .tagged = posted.pattern.tagged,
      .buffer_released = posted.is_multi()};
  shared_.posted.Destroy(posted);
  if (error != Error::kNone) return reporter.Report(completion, /*quiet=*/false);
  if (reporter.queue != nullptr) reporter.queue->Append() = completion;
}

bool Matcher::Cancel(void* context, const Reporter& reporter) {
  Posted* oldest = nullptr;
  posted_.ForEach([&](Posted& posted) {
    if (posted.context == context && (oldest == nullptr || posted.order < oldest->order)) {
      oldest = &posted;
    }
  });
  if (oldest != nullptr) End(*oldest, reporter, Error::kCanceled);
  return oldest != nullptr;
}

void Matcher::CancelAll(const Reporter& reporter) {
  posted_.ForEach([&](Posted& posted) { End(posted, reporter, Error::kCanceled); });
}

std::optional<Completion> Matcher::Peek(const Pattern& pattern, PeekAction action, void* context) {
  Unexpected* message = FindMessage(pattern.tagged ? pattern : Pattern{.source = pattern.source});
  if (message == nullptr) return std::nullopt;
  const Completion found = CompletionFor(message->envelope, context);
  if (action == PeekAction::kDiscard) Discard(*message, Error::kNone);
  if (action == PeekAction::kClaim) {
    Unlist(*message);
    message->claimed = true;
    message->claim = context;
    claimed_.PushBack(*message);
  }
  return found;
}

Unexpected* Matcher::FindClaimed(void* context) {
  for (Unexpected& message : claimed_) {
    if (message.claim == context) return &message;
  }
  return nullptr;
}

Error Matcher::ReceiveClaimed(const Receive& receive) {
  Unexpected* message = FindClaimed(receive.context);
  if (message == nullptr) return Error::kNoMessage;
  if (receive.multi_min_bytes != 0) return Error::kInvalidArgument;
  Error error = Error::kNone;
  Posted* posted = Create(receive, error);
  if (posted == nullptr) return error;
  posted->closed = true;  // It never enters the index.
  Consume(*posted, *message);
  return Error::kNone;
}

std::optional<Completion> Matcher::DiscardClaimed(void* context) {
  Unexpected* message = FindClaimed(context);
  if (message == nullptr) return std::nullopt;
  const Completion found = CompletionFor(message->envelope, context);
  Discard(*message, Error::kNone);
  return found;
}

void Matcher::Discard(Unexpected& message, Error error) {
  if (message.holder != nullptr) {
    shared_.sender.Notify(
        *message.holder,
        {.kind = wire::NoticeKind::kDone, .error = error, .source = message.source});
  } else if (message.assembly != nullptr) {
    message.assembly->stored = nullptr;
    message.assembly->target = {};
  }
  Unlist(message);
  shared_.unexpected.Destroy(message);
}

void Matcher::Purge(const Inbox& inbox) {
  for (const ArrivalList* list : {&arrived_, &claimed_}) {
    for (Unexpected& message : *list) {
      if (message.envelope.inbox == &inbox) Discard(message, Error::kUnknownChannel);
    }
  }
}

}  // namespace skua::message
