#include "message/send/outbound_table.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/invariant.h"
#include "message/reserve.h"

namespace skua::message {
namespace {

using OutboundState = Outbound::State;

}  // namespace

OutboundTable::OutboundTable(SendResources& resources, base::Counters& counters,
                             std::function<void(uint64_t)> abandon)
    : resources_(resources), counters_(counters), abandon_(std::move(abandon)) {}

size_t OutboundTable::Count() const {
  size_t count = pool_.in_use();
  for (PeerSender& peer : resources_.senders) {
    peer.ForEachStream([&](const SendStream& stream) {
      stream.ForEach([&](const Ticket& ticket) { count += ticket.Has(Ticket::kLogged) ? 1 : 0; });
    });
  }
  return count;
}

// A stream keeps no count of its bytes. Its operations are taken to be of the size of this one.
bool OutboundTable::HasRoomToCopy(const SendStream& stream, size_t bytes) const {
  return ShareAdmits(stream.operations() * bytes, resources_.copies.bytes_in_use(), kMaxCopiedBytes,
                     2 * kMaxCopiedBytes);
}

bool OutboundTable::HasRoom(const SendStream& stream, size_t bytes) const {
  return stream.operations() == 0 || (ShareAdmits(stream.operations(), pool_.in_use(),
                                                  kMaxOperations, kMaxOperations / 2 * 3) &&
                                      HasRoomToCopy(stream, base::SizeClassPool::Cost(bytes)));
}

bool OutboundTable::HasRoomToLog(const SendStream& stream, size_t bytes) const {
  if (stream.announce_only()) return HasRoom(stream, bytes);
  return stream.empty() || HasRoomToCopy(stream, bytes);
}

std::byte* OutboundTable::OwnPayload(Outbound& operation, size_t bytes) {
  operation.copy = resources_.copies.Allocate(bytes);
  operation.payload = Segments(operation.copy.bytes());
  return operation.copy.data();
}

void OutboundTable::Unlog(PeerSender& peer, SendStream& stream, Ticket& ticket) {
  base::Bytes encoded(ticket.record, ticket.record_bytes);
  wire::ParsedRecord record;
  static_cast<void>(wire::ParseRecord(encoded, record));  // We wrote it.
  Outbound& operation = Create(peer, stream, ticket.operation);
  absl::Cleanup undo = [&] { Discard(operation); };
  base::Copy(OwnPayload(operation, record.length), record.payload.data(), record.length);
  std::move(undo).Cancel();
  operation.record = static_cast<const wire::Record&>(record);
  operation.target = ticket.target;
  operation.context = ticket.context;
  operation.quiet = ticket.Has(Ticket::kQuiet);
  operation.injected = ticket.Has(Ticket::kInjected);
  ticket.outbound = &operation;
  ticket.flags ^= Ticket::kLogged | Ticket::kOutbound;
}

void OutboundTable::ServeRead(PeerSender& peer, Priority priority, const wire::Record& read,
                              Region& region, base::MutableBytes bytes) {
  SendStream& stream = peer.FindOrOpenStream({read.channel, {priority}, /*replies=*/true});
  Outbound& source = Create(peer, stream, Operation::kRead);
  source.served = true;
  source.state = OutboundState::kAwaiting;
  source.record.channel = read.channel;
  source.payload = Segments(bytes);
  source.sink = read.handle;
  source.granted = std::min(read.length, wire::kFirstReadGrantBytes);
  source.region = &region;
  ++region.transfers;
  peer.CountAwaiting(source, true);
  peer.AddAwaiting(source);
  stream.AddSource(source);
  peer.Wake(stream);
}

void OutboundTable::SucceedAtOnce(const PeerSender& peer, Ticket& ticket) {
  ticket.flags |= Ticket::kInjected;
  Report(ticket, peer.connection().address(), Error::kNone);
}

void OutboundTable::OnBegun(Outbound& operation) {
  if (operation.withdrawn) {
    operation.state = OutboundState::kAnswered;
    return;
  }
  const bool asks = operation.header_only || operation.is_sink();
  operation.state = asks ? OutboundState::kAsked : OutboundState::kSent;
  if (asks) operation.peer->CountAwaiting(operation, true);
}

void OutboundTable::Report(Ticket& ticket, Address peer, Error error) {
  if (!ticket.Has(Ticket::kLogged)) return Report(*ticket.outbound, error);
  CompletionTarget* target = std::exchange(ticket.target, nullptr);
  if (target == nullptr) return;
  --target->open;
  Completion completion = Describe(ticket, peer);
  if (error != Error::kNone) SetFailure(completion, error);
  target->Report(completion, ticket.Has(Ticket::kQuiet));
}

void OutboundTable::Report(Outbound& operation, Error error) {
  CompletionTarget* target = std::exchange(operation.target, nullptr);
  if (target == nullptr) return;
  --target->open;
  const size_t bytes = (operation.is_sink() ? operation.result : operation.payload).size();
  target->Report({.context = operation.context,
                  .length = error == Error::kNone ? bytes : 0,
                  .tag = operation.record.tag,
                  .peer = operation.destination,
                  .operation = operation.operation,
                  .error = error,
                  .tagged = operation.record.Has(wire::kHasTag)},
                 operation.quiet);
}

[[gnu::noinline]] void OutboundTable::OnAcknowledged(Outbound& operation) {
  if (operation.state != OutboundState::kAsked) return Settle(operation);
  operation.state = OutboundState::kAwaiting;
  operation.peer->AddAwaiting(operation);
}

void OutboundTable::OnStreamAcknowledged(PeerSender& peer, const packet::Content& content,
                                         uint8_t flags) {
  base::Ring<FurtherStreams::HeldAck>& held = peer.further_streams()->held_acks();
  const FurtherStreams::HeldAck ack = {peer.connection().oldest_sent() - 1,
                                       SendStream::IdOf(content),
                                       wire::Position(content.position) + content.count};
  if (SKUA_UNLIKELY((flags & wire::kStreamsHeld) != 0)) {
    held.Reserve();
    held.Push() = ack;
    return;
  }
  if (SKUA_UNLIKELY(!held.empty())) OnVouch(peer, ack.packet);
  TakeAck(peer, ack);
}

void OutboundTable::OnVouch(PeerSender& peer, wire::PacketNumber before) {
  if (peer.further_streams() == nullptr) return;
  base::Ring<FurtherStreams::HeldAck>& held = peer.further_streams()->held_acks();
  for (; !held.empty() && held.front().packet < before; held.Pop()) TakeAck(peer, held.front());
}

void OutboundTable::TakeAck(PeerSender& peer, const FurtherStreams::HeldAck& ack) {
  SendStream* stream = peer.FindStream(ack.stream);
  if (stream == nullptr) return;
  Retire(peer, *stream, ack.end);
  if (SKUA_UNLIKELY(stream->has_unsent())) peer.Wake(*stream);
}

Outbound* OutboundTable::FindSource(uint64_t handle) const {
  Outbound* operation = pool_.Find(handle);
  return operation != nullptr && operation->awaits_answer() ? operation : nullptr;
}

Outbound* OutboundTable::FindAwaiting(const PeerSender& peer, uint64_t handle) const {
  Outbound* operation = FindSource(handle);
  if (operation != nullptr && operation->peer == &peer) return operation;
  counters_.Add(base::Count::kDropStaleRecord);
  return nullptr;
}

void OutboundTable::RecallLoans(const Outbound& operation) {
  if (operation.is_lent) operation.peer->connection().rings().loans().Recall();
}

// It awaits nothing any more.
void OutboundTable::Conclude(Outbound& operation, Error error) {
  if (error != Error::kNone) RecallLoans(operation);
  operation.peer->CountAwaiting(operation, false);
  BulkList::Remove(operation);
  AwaitingList::Remove(operation);
  operation.state = OutboundState::kAnswered;
  operation.error = error;
  if (operation.transfer != 0) abandon_(std::exchange(operation.transfer, 0));
  if (operation.region != nullptr) --std::exchange(operation.region, nullptr)->transfers;
}

void OutboundTable::Answer(Outbound& operation, Error error) {
  const bool in_stream = operation.state == OutboundState::kAsked;
  Conclude(operation, error);
  operation.peer->Wake(*operation.stream);  // A fence may have been waiting for this.
  if (!in_stream) return Settle(operation);
  if (operation.holds == 0) return;
  // If it was withdrawn, its owner waits for the device and not for the ack.
  draining_.PushBack(operation);
  resources_.agenda.AddChore();
}

// It has left its stream, and awaits nothing.
void OutboundTable::Settle(Outbound& operation) {
  if (operation.holds != 0) {
    operation.state = OutboundState::kDraining;
    operation.peer = nullptr;
    operation.stream = nullptr;
    draining_.Add(operation);
    return resources_.agenda.AddChore();
  }
  const absl::Cleanup destroy = [&] { pool_.Destroy(operation); };
  Report(operation, operation.error);
}

void OutboundTable::ReleaseDraining(const CompletionTarget& target) {
  for (Outbound& operation : draining_) {
    if (operation.target == &target) Report(operation, Error::kCanceled);
  }
}

void OutboundTable::MarkDraining() {
  for (Outbound& operation : draining_) operation.marked = true;
}

// They join the list at its end, so the marked ones come first.
bool OutboundTable::is_marked_draining() const { return draining() && draining_.front()->marked; }

void OutboundTable::Drain() {
  for (Outbound& operation : draining_) {
    if (operation.holds != 0) continue;
    BulkList::Remove(operation);
    if (operation.state == OutboundState::kDraining) Settle(operation);
  }
}

void OutboundTable::NoteUnsent(const Ticket& ticket) {
  CompletionTarget* target = ticket.Has(Ticket::kLogged) ? ticket.target : ticket.outbound->target;
  if (target != nullptr) target->failed_unsent = true;
}

void OutboundTable::Fail(PeerSender& peer, Ticket& ticket, Error error) {
  if (ticket.Has(Ticket::kLogged)) return Report(ticket, peer.connection().address(), error);
  Outbound& operation = *ticket.outbound;
  if (operation.awaits_answer()) {
    Conclude(operation, error);
  } else if (operation.state != OutboundState::kAnswered) {
    operation.error = error;  // One that has had its answer keeps it, although its ack never came.
    RecallLoans(operation);
  }
  Settle(operation);
}

void OutboundTable::OnGrant(PeerSender& peer, const wire::Notice& notice) {
  Outbound* operation = FindAwaiting(peer, notice.source);
  if (operation == nullptr || operation->is_sink()) {
    // Only the closing of its region takes a read's source away, and this may overtake that news.
    const bool is_read = notice.Has(wire::kSinkIsRead);
    return peer.Notify({.kind = wire::NoticeKind::kAbort,
                        .flags = is_read ? wire::kSinkIsRead : uint8_t{0},
                        .error = is_read ? Error::kRevoked : Error::kAborted,
                        .sink = notice.sink});
  }
  operation->sink = notice.sink;
  if (notice.kind == wire::NoticeKind::kUnreadable && operation->is_lent) {
    operation->is_unreadable = true;
    operation->sent = std::min(operation->sent, notice.offset);
  }
  operation->granted =
      std::clamp<uint64_t>(notice.offset, operation->granted, operation->payload.size());
  if (operation->sent == operation->granted) return;
  operation->stream->AddSource(*operation);
  peer.Wake(*operation->stream);
}

bool OutboundTable::OnFlow(PeerSender& peer, const wire::Notice& notice) {
  const bool rewinds = notice.Has(wire::kRewindRequests | wire::kRewindReplies);
  SendStream* stream = peer.FindStream(notice.stream);
  if (stream == nullptr) return !rewinds;  // It has ended, so nothing of it was left to refuse.
  if (!stream->id().carries_replies()) stream->OnFlow(notice);
  peer.Wake(*stream);
  if (!rewinds) return true;
  if (!notice.stream.is_further() && notice.Has(wire::kRewindReplies)) stream = &peer.replies();
  if (!stream->HasSent(notice.position)) return false;
  Rewind(peer, *stream, notice);
  return true;
}

void OutboundTable::Rewind(PeerSender& peer, SendStream& stream, const wire::Notice& notice) {
  Retire(peer, stream, notice.position);
  // In a run of rejections, each would otherwise cost a whole window.
  const bool is_run = notice.error != Error::kNone && stream.StartsAgainAt(notice.position);
  stream.Rewind(notice.position);
  if (is_run && !stream.paused()) stream.Resume(/*credit=*/0);
  Ticket& refused = stream.unsent();
  refused.flags &= ~Ticket::kMustAnnounce;
  if (notice.Has(wire::kAnnounceOnly)) refused.flags |= Ticket::kMustAnnounce;
  const bool is_held_back = notice.Has(wire::kAnnounceOnly | wire::kPaused);
  if (!is_held_back && refused.Has(Ticket::kOutbound) && refused.outbound->is_lent) {
    refused.outbound->is_unreadable = true;
  } else if (notice.error == Error::kNone) {
    counters_.Add(base::Count::kNotReadyReceived);
  }

  Error rejection = notice.error;
  // If the channel is gone, all that is queued for it would be rejected, one round trip at a time.
  const bool rejects_all = notice.error == Error::kUnknownChannel && peer.HasStreamPerChannel();
  const Ticket* const last = &stream.back();
  const bool is_gone =
      &refused == last && refused.Has(Ticket::kOutbound) && refused.outbound->withdrawn;
  stream.EraseUnsentIf([&](Ticket& ticket) {
    Error error = std::exchange(rejection, Error::kNone);
    if (rejects_all && OperationOf(ticket) != Operation::kActiveMessage) error = notice.error;
    if (error == Error::kNone && ticket.Has(Ticket::kOutbound)) {
      Outbound& operation = *ticket.outbound;
      if (operation.withdrawn && &ticket != last) operation.state = OutboundState::kQueued;
      // It was withdrawn, or the peer has answered what it says that it never took.
      if (operation.state == OutboundState::kAnswered || operation.granted != 0 ||
          operation.transfer != 0) {
        error = Error::kProtocol;
      } else if (std::exchange(operation.state, OutboundState::kQueued) == OutboundState::kAsked) {
        peer.CountAwaiting(operation, false);
      }
    }
    if (error != Error::kNone) Fail(peer, ticket, error);
    return error != Error::kNone;
  });
  peer.OnUnsentErased(stream, /*may_be_first=*/is_gone);
}

void OutboundTable::Revoke(const Region& region) {
  pool_.ForEach([&](Outbound& operation) {
    if (operation.region != &region) return;
    operation.peer->Notify({.kind = wire::NoticeKind::kAbort,
                            .flags = wire::kSinkIsRead,
                            .error = Error::kRevoked,
                            .sink = operation.sink});
    Answer(operation, Error::kRevoked);
  });
}

bool OutboundTable::FailPeer(PeerSender& peer, Error cause, Spare spare) {
  while (Outbound* operation = peer.awaiting().front()) Answer(*operation, cause);
  bool spared_any = false;
  peer.ForEachStream([&](SendStream& stream) {
    uint32_t begun = stream.Rewind(stream.next_position());
    const bool spares = spare != Spare::kNone && !stream.id().carries_replies();
    stream.EraseUnsentIf([&](Ticket& ticket) {
      if (begun != 0) {
        --begun;
      } else if (spares && (spare == Spare::kAll || !ticket.Has(Ticket::kBound))) {
        return false;
      } else {
        NoteUnsent(ticket);
      }
      Fail(peer, ticket, cause);
      return true;
    });
    spared_any |= !stream.empty();
  });
  return spared_any;
}

void OutboundTable::CheckInvariants() const {
  size_t reachable = 0;
  for (PeerSender& peer : resources_.senders) {
    peer.CheckInvariants();
    peer.ForEachStream([&](const SendStream& stream) {
      stream.ForEach([&](const Ticket& ticket) {
        reachable += ticket.Has(Ticket::kOutbound) ? 1 : 0;
        SKUA_INVARIANT(TargetOf(ticket) == nullptr || TargetOf(ticket)->open != 0);
      });
    });
  }
  pool_.ForEach([&](const Outbound& operation) {
    const bool is_draining = operation.state == OutboundState::kDraining;
    SKUA_INVARIANT(is_draining == (operation.peer == nullptr));
    SKUA_INVARIANT(!is_draining || BulkList::IsLinked(operation));
    SKUA_INVARIANT(operation.sent <= operation.granted);
    SKUA_INVARIANT(operation.awaits_answer() ||
                   (operation.transfer == 0 && operation.region == nullptr));
    reachable += is_draining || AwaitingList::IsLinked(operation) ? 1 : 0;
  });
  SKUA_INVARIANT(reachable == pool_.in_use());
}

}  // namespace skua::message
