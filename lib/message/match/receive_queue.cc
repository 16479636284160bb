#include "message/match/receive_queue.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/invariant.h"

namespace skua::message {
namespace {

// A buffer that has been used is given up for a message that it cannot hold whole.
bool IsOutgrown(const Posted& posted, const Envelope& envelope) {
  return posted.used != 0 && envelope.length > posted.buffers.size() - posted.used;
}

Completion Unmatched(const Pattern& pattern, void* context, void* buffer, Error error) {
  return {.context = context,
          .buffer = buffer,
          .tag = pattern.tag,
          .operation = error == Error::kNone ? Operation::kBufferReleased : Operation::kReceive,
          .error = error,
          .tagged = pattern.tagged};
}

}  // namespace

ReceiveQueue::ReceiveQueue(MatchResources& resources)
    : store_(resources.store),
      resources_(resources),
      unexpected_(resources.links),
      posted_(resources.posted) {
  resources.queues.PushBack(*this);
}

Posted& ReceiveQueue::Create(const Receive& receive, size_t bytes) {
  Segments buffers;
  buffers.Assign(receive.buffers, bytes, resources_.copies);
  Posted& posted = resources_.posted.Create();
  posted.pattern = Normalize(receive.pattern);
  posted.context = receive.context;
  posted.buffers = std::move(buffers);
  posted.multi_min_bytes = receive.multi_min_bytes;
  posted.quiet = receive.quiet;
  return posted;
}

Error ReceiveQueue::PostAny(const Receive& receive) {
  const bool is_multi = receive.multi_min_bytes != 0;
  if (posted() >= kMaxPosted) return Error::kAgain;
  if (is_multi && receive.buffers.size() != 1) return Error::kInvalidArgument;
  size_t bytes = 0;
  if (const Error error = Measure(receive.buffers, bytes); error != Error::kNone) return error;
  store_.set_receive_posted(true);
  if (Unexpected* message = is_multi ? nullptr : unexpected_.Find(Normalize(receive.pattern))) {
    Consume(Create(receive, bytes), *message);
  } else if (!is_multi && receive.buffers.size() == 1) {
    posted_.MakeRoom();
    PostPlain(receive);
  } else {
    Posted& posted = Create(receive, bytes);
    absl::Cleanup undo = [&] { resources_.posted.Destroy(posted); };
    posted_.Insert(posted);
    std::move(undo).Cancel();
    if (is_multi) FillMulti(posted);
  }
  return Error::kNone;
}

void ReceiveQueue::FillMulti(Posted& buffer) {
  const auto handle = PostedPool::HandleOf(buffer);
  while (Unexpected* message = unexpected_.Find(buffer.pattern)) {
    if (IsOutgrown(buffer, message->envelope)) {
      return End(buffer, message->envelope.channel->receives, Error::kNone);
    }
    Consume(buffer, *message);
    if (resources_.posted.Find(handle) == nullptr || !buffer.listed) return;
  }
}

Posted* ReceiveQueue::FindReceive(const Envelope& envelope) {
  Posted* posted = nullptr;
  while ((posted = posted_.Find(envelope.label)) != nullptr && IsOutgrown(*posted, envelope)) {
    End(*posted, envelope.channel->receives, Error::kNone);
  }
  return posted;
}

std::byte* ReceiveQueue::FindPlace(const Label& label, size_t bytes) {
  const Posted* posted = posted_.Find(label);
  const bool holds_it = posted != nullptr && !posted->is_multi() &&
                        posted->buffers.is_contiguous() && posted->buffers.size() >= bytes;
  return holds_it ? posted->buffers.first() : nullptr;
}

[[gnu::noinline]] Outcome ReceiveQueue::Deliver(const Origin& origin, Channel& channel,
                                                const wire::ParsedRecord& record) {
  const Envelope envelope = {
      .label = {origin.peer.address(), record.tag, record.Has(wire::kHasTag)},
      .data = record.data,
      .length = record.length,
      .channel = &channel,
      .has_data = record.Has(wire::kHasData),
      .key_number = origin.key_number()};
  Posted* posted = FindReceive(envelope);
  if (posted == nullptr) return Store(origin, envelope, record);
  if (posted->is_multi() && !channel.HasRoomForCompletion()) return {Outcome::kCompletionsUnread};
  resources_.counters.Add(base::Count::kMessagesReceived);
  if (record.Has(wire::kHasHandle) || record.payload.size() != record.length) {
    resources_.transfers.Receive(StartTransfer(*posted, origin.peer, envelope), origin, record);
  } else {
    Complete(*posted, envelope, record.payload, Error::kNone);
  }
  return {};
}

Outcome ReceiveQueue::Store(const Origin& origin, const Envelope& envelope,
                            const wire::ParsedRecord& record) {
  const bool announced = record.Has(wire::kHasHandle);
  const size_t bytes = announced ? 0 : record.length;
  const SenderKey sender =
      KeyOfSender(origin.peer.sender().connection(), record.channel, origin.stream.id());
  if (!store_.HasRoomForHeader(sender)) return {Outcome::kNoHeaders};
  const Outcome outcome = {store_.JudgePayload(sender, bytes)};
  if (outcome.kind == Outcome::kNoBytes) return outcome;
  resources_.counters.Add(base::Count::kMessagesReceived);
  resources_.counters.Add(base::Count::kMessagesUnexpected);
  Unexpected& message = store_.Create(envelope, sender, bytes);
  unexpected_.Insert(message);
  if (announced) {
    origin.Announce(message, record.handle);
    return {};
  }
  if (record.payload.size() == record.length) {
    base::Copy(message.payload.data(), record.payload.data(), record.length);
  } else {
    const auto on_end = [this, &message](const Completion& completion) {
      message.assembly = nullptr;
      if (completion.error != Error::kNone) Lose(message, completion.error, /*ends_stream=*/true);
    };
    message.assembly =
        &resources_.transfers.Create(origin.peer, Segments(message.payload.bytes()),
                                     {.on_end = on_end, .channel = envelope.channel});
    resources_.transfers.Receive(*message.assembly, origin, record);
  }
  return outcome;
}

Segments ReceiveQueue::Carve(Posted& posted, const Envelope& envelope, Completion& completion) {
  completion.length = std::min(envelope.length, posted.buffers.size() - posted.used);
  completion.dropped = envelope.length - completion.length;
  if (completion.dropped != 0) completion.error = Error::kTruncated;
  std::byte* start = posted.buffers.first() + posted.used;
  completion.buffer = start;
  if (!posted.is_multi()) {
    Segments whole = std::move(posted.buffers);
    Unlist(posted);
    resources_.posted.Destroy(posted);
    return whole;
  }
  posted.used += completion.length;
  ++posted.writers;
  if (posted.buffers.size() - posted.used < posted.multi_min_bytes) Unlist(posted);
  return Segments({start, completion.length});
}

void ReceiveQueue::Complete(Posted& posted, const Envelope& envelope, base::Bytes payload,
                            Error error) {
  Completion completion = envelope.Describe(posted.context);
  const bool quiet = posted.quiet;
  const bool is_multi = posted.is_multi();
  const Segments place = Carve(posted, envelope, completion);
  if (payload.data() != place.first()) place.CopyIn(0, payload);
  if (error != Error::kNone) SetFailure(completion, error);
  if (is_multi) completion.buffer_released = EndWrite(posted);
  envelope.channel->receives.Report(completion, quiet && !completion.buffer_released);
}

Inbound& ReceiveQueue::StartTransfer(Posted& posted, PeerTransfers& peer,
                                     const Envelope& envelope) {
  Purpose purpose = {.completion = envelope.Describe(posted.context),
                     .target = &envelope.channel->receives,
                     .quiet = posted.quiet,
                     .channel = envelope.channel};
  if (posted.is_multi()) {
    purpose.on_end = [this, &posted](Completion& end) { end.buffer_released = EndWrite(posted); };
  }
  Segments buffers = Carve(posted, envelope, purpose.completion);
  return resources_.transfers.Create(peer, std::move(buffers), std::move(purpose));
}

void ReceiveQueue::Consume(Posted& posted, Unexpected& message) {
  if (message.holder != nullptr) {
    resources_.transfers.Pull(StartTransfer(posted, *message.holder, message.envelope),
                              message.source, message.stream);
  } else if (message.assembly != nullptr) {
    Inbound& partial = *message.assembly;
    resources_.transfers.Redirect(partial, StartTransfer(posted, partial.peer, message.envelope));
  } else {
    const bool intact = message.error == Error::kNone;
    Complete(posted, message.envelope, intact ? message.payload.bytes() : base::MutableBytes(),
             message.error);
  }
  Destroy(message);
}

void ReceiveQueue::Destroy(Unexpected& message) {
  unexpected_.Remove(message);
  store_.Destroy(message);
}

void ReceiveQueue::Lose(Unexpected& message, Error cause, bool ends_stream) {
  if (ends_stream && message.place != Unexpected::Place::kClaimed) return Destroy(message);
  message.error = cause;
}

void ReceiveQueue::Unlist(Posted& posted) {
  if (posted.listed) posted_.Remove(posted);
}

bool ReceiveQueue::EndWrite(Posted& buffer) {
  if (--buffer.writers != 0 || buffer.listed) return false;
  resources_.posted.Destroy(buffer);
  return true;
}

void ReceiveQueue::End(Posted& posted, const CompletionTarget& target, Error error) {
  Unlist(posted);
  if (posted.writers != 0) return;
  Completion completion = Unmatched(posted.pattern, posted.context, posted.buffers.first(), error);
  completion.buffer_released = posted.is_multi();
  resources_.posted.Destroy(posted);
  if (error != Error::kNone) return target.Report(completion, /*quiet=*/false);
  if (target.queue != nullptr) target.queue->Append() = completion;
}

bool ReceiveQueue::Cancel(void* context, const CompletionTarget& target) {
  Posted* posted = posted_.FindByContext(context);
  if (posted != nullptr) End(*posted, target, Error::kCanceled);
  return posted != nullptr;
}

void ReceiveQueue::CancelAll(const CompletionTarget& target) {
  posted_.EndAll([&](Posted& posted) { End(posted, target, Error::kCanceled); },
                 [&](const PlainReceive& plain) {
                   target.Report(
                       Unmatched(plain.pattern, plain.context, plain.buffer, Error::kCanceled),
                       /*quiet=*/false);
                 });
}

std::optional<Completion> ReceiveQueue::Peek(const Pattern& pattern, PeekAction action,
                                             void* context) {
  resources_.is_peeked_at = true;
  Unexpected* message = unexpected_.Find(Normalize(pattern));
  if (message == nullptr) return std::nullopt;
  const Completion found = message->envelope.Describe(context);
  if (action == PeekAction::kDiscard) Discard(*message, Error::kNone);
  if (action == PeekAction::kClaim) unexpected_.Claim(*message, context);
  return found;
}

Error ReceiveQueue::ReceiveClaimed(const Receive& receive) {
  Unexpected* message = unexpected_.FindClaimed(receive.context);
  if (message == nullptr) return Error::kNoMessage;
  if (receive.multi_min_bytes != 0) return Error::kInvalidArgument;
  size_t bytes = 0;
  if (const Error error = Measure(receive.buffers, bytes); error != Error::kNone) return error;
  Consume(Create(receive, bytes), *message);
  return Error::kNone;
}

std::optional<Completion> ReceiveQueue::DiscardClaimed(void* context) {
  Unexpected* message = unexpected_.FindClaimed(context);
  if (message == nullptr) return std::nullopt;
  const Completion found = message->envelope.Describe(context);
  Discard(*message, Error::kNone);
  return found;
}

void ReceiveQueue::Discard(Unexpected& message, Error error) {
  if (message.holder != nullptr) {
    message.holder->sender().Notify(
        {.kind = wire::NoticeKind::kDone, .error = error, .source = message.source});
  } else if (message.assembly != nullptr) {
    Transfers::Ignore(*message.assembly);
  }
  Destroy(message);
}

void ReceiveQueue::Purge(const Channel& channel) {
  unexpected_.ForEach([&](Unexpected& message) {
    if (message.envelope.channel == &channel) Discard(message, Error::kUnknownChannel);
  });
}

void ReceiveQueue::CheckInvariants() const {
  posted_.CheckInvariants();
  unexpected_.CheckInvariants();
  SKUA_INVARIANT(posted() <= kMaxPosted);
}

}  // namespace skua::message
