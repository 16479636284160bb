#include "message/send/peer_sender.h"

#include "base/invariant.h"

namespace skua::message {

PeerSender::PeerSender(packet::Connection& connection, SendResources& resources)
    : connection_(connection),
      resources_(resources),
      notices_(resources.notices),
      streams_{SendStream(wire::StreamId(wire::Lane::kRequests), {}, {}),
               SendStream(wire::StreamId(wire::Lane::kReplies), {.replies = true}, {})} {
  resources.senders.PushBack(*this);
}

PeerSender::Marks PeerSender::marks() const {
  return {{streams_[0].next_position(), streams_[1].next_position()}, requests().flow_seen()};
}

void PeerSender::Start(const Marks& marks) {
  for (size_t lane = 0; lane < wire::kOrderedLanes; ++lane) streams_[lane].Start(marks.next[lane]);
  requests().set_flow_seen(marks.flow_seen);
}

SendStream& PeerSender::FindOrOpenStream(const StreamKey& key) {
  if (SendStream* stream = FindStream(key)) return *stream;
  if (further_ == nullptr) further_ = std::make_unique<FurtherStreams>();
  if (key.traffic.priority > Priority::kNormal) connection_.KeepQueueShort(true);
  return further_->Open(key, key.traffic.MarkOn(connection_.egress().link()), stream_serial_);
}

void PeerSender::Absorb(SendStream& stream) {
  if (stream.empty()) return;
  SendStream& ours = FindOrOpenStream(stream.key());
  while (!stream.empty()) {
    const Ticket& ticket = ours.TakeFirstOf(stream, resources_.copies);
    if (ticket.Has(Ticket::kLogged)) continue;
    ticket.outbound->peer = this;
    ticket.outbound->stream = &ours;
    ticket.outbound->is_lent = ticket.outbound->is_unreadable = false;
  }
  Wake(ours);
}

void PeerSender::Inherit(PeerSender& last) {
  last.ForEachStream([this](SendStream& stream) { Absorb(stream); });
  keeps_one_stream_ = last.lacks_streams() || last.keeps_one_stream_;
}

void PeerSender::OnEstablished() {
  if (further_ == nullptr || has_streams()) return;
  further_->ForEach([this](SendStream& stream) { Absorb(stream); });
  further_.reset();
  connection_.KeepQueueShort(false);
}

void PeerSender::SweepStreams(base::Time now) {
  if (further_ == nullptr || connection_.state() != packet::Connection::State::kOpen) return;
  further_->Sweep(connection_, now, [this](wire::StreamId id) {
    Notify({.kind = wire::NoticeKind::kStreamEnd, .stream = id});
  });
  bool has_express = false;
  further_->ForEach(
      [&](const SendStream& stream) { has_express |= stream.priority() > Priority::kNormal; });
  connection_.KeepQueueShort(has_express);
  if (further_->empty()) further_.reset();
}

void PeerSender::Notify(const wire::Notice& notice) {
  resources_.agenda.FinishOrStop([&] { notices_.Push(notice, resources_.copies); });
  resources_.ready.AddUrgently(*this);
}

void PeerSender::SendResult(uint32_t channel, Priority priority, const wire::Notice& result) {
  SendStream& stream = FindOrOpenStream({channel, {priority}, /*replies=*/true});
  stream.OpenResults(resources_.notices).Push(result, resources_.copies);
  ++answers_;
  Enter(stream);
  resources_.ready.Add(*this);
}

void PeerSender::RetireNotices(const packet::Content& content) {
  SendStream* owner = OwnerOfNotices(content);
  if (owner == nullptr) return notices_.Retire(content.count);
  owner->results().Retire(content.count);
  answers_ -= content.count;
}

[[gnu::noinline]] void PeerSender::Wake() {
  blocked_ = false;
  if (connection_.has_resend() || HasUnsent()) resources_.ready.Add(*this);
  if (MayHaveExpressWork()) resources_.ready.AddExpress(*this);
}

void PeerSender::Wake(SendStream& stream) {
  if (stream.id().is_further() || stream.has_unordered()) Enter(stream);
  Wake();
}

// A paused receiver looks out for a receive for the message that it refused. If that message is
// gone, it must be shown the next.
void PeerSender::OnUnsentErased(SendStream& stream, bool may_be_first) {
  if (may_be_first && stream.paused() && has_streams()) stream.Resume(/*credit=*/0);
  Wake(stream);
}

[[gnu::noinline]] void PeerSender::Enter(SendStream& stream) {
  if (!stream.CanSend()) return;
  turns_.Add(stream, stream.priority());
  if (stream.priority() > Priority::kNormal) resources_.ready.AddExpress(*this);
}

SendStream* PeerSender::NextStream() {
  if (replies().has_unsent()) turns_.Add(replies(), Priority::kNormal);
  if (requests().has_unsent()) turns_.Add(requests(), Priority::kNormal);
  SendStream* stream = nullptr;
  while ((stream = turns_.Next()) != nullptr && !stream->CanSend()) {
    base::List<SendStream>::Remove(*stream);
  }
  return stream;
}

void PeerSender::OnFrameSent(SendStream& stream) {
  last_priority_ = stream.priority();
  turns_.Served(stream, last_priority_);
  if (stream.has_unordered() || (stream.id().is_further() && stream.CanSendRecords())) {
    turns_.Add(stream, last_priority_);
  }
}

void PeerSender::CountAwaiting(const Outbound& operation, bool awaits) {
  if (operation.is_served()) answers_ += awaits ? 1 : UINT32_MAX;
  operation.stream->CountAwaiting(operation, awaits);
}

[[gnu::noinline]] size_t PeerSender::FurtherReplies() {
  size_t replies = 0;
  for (const Priority priority : {Priority::kLow, Priority::kHigh, Priority::kUrgent}) {
    const SendStream* stream = further_->Find({.traffic = {priority}, .replies = true});
    if (stream != nullptr) replies += stream->operations();
  }
  return replies;
}

bool PeerSender::HasUnacknowledged() const {
  bool found = notices_.size() != 0;
  ForEachStream(
      [&](const SendStream& stream) { found |= !stream.empty() || stream.has_results(); });
  return found;
}

bool PeerSender::IsIdle() const {
  return further_ == nullptr && !HasUnacknowledged() && awaiting_.empty() &&
         !requests().announce_only() && !requests().paused();
}

bool PeerSender::HasSomethingToFinish() const {
  for (const Outbound& operation : awaiting_) {
    if (operation.sink != 0 || operation.injected || operation.operation == Operation::kWrite ||
        operation.operation == Operation::kFetchAtomic) {
      return true;
    }
  }
  return HasUnacknowledged();
}

void PeerSender::CheckInvariants() const {
  notices_.CheckInvariants();
  if (further_ != nullptr) further_->CheckInvariants();
  SKUA_INVARIANT(further_ == nullptr || !lacks_streams());
  size_t awaiting = awaiting_.Count();
  size_t counted = 0;
  size_t answers = 0;
  bool has_work = notices_.has_unsent() || connection_.has_resend();
  ForEachStream([&](const SendStream& stream) {
    stream.CheckInvariants();
    counted += stream.awaiting() + stream.served_reads();
    answers += stream.answers();
    has_work |= stream.id().is_further() ? stream.CanSend() : stream.has_unsent();
    has_work |= stream.has_unordered();
    const bool needs_turn =
        stream.has_unordered() || (stream.id().is_further() && stream.CanSend());
    SKUA_INVARIANT(!needs_turn ||
                   (base::List<SendStream>::IsLinked(stream) && turns_.may_have_any()));
    stream.ForEach([&](const Ticket& ticket) {
      if (ticket.Has(Ticket::kLogged)) return;
      SKUA_INVARIANT(ticket.outbound->peer == this);
      awaiting += ticket.outbound->awaits_answer() ? 1 : 0;
    });
  });
  SKUA_INVARIANT(awaiting == counted && answers == answers_);
  for (const Outbound& operation : awaiting_) {
    SKUA_INVARIANT(operation.state == Outbound::State::kAwaiting && operation.peer == this);
  }
  SKUA_INVARIANT(!has_work || blocked_ || ReadyQueue::List::IsLinked(*this));
}

}  // namespace skua::message
