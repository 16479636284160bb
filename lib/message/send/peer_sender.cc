#include "message/send/peer_sender.h"

#include "base/invariant.h"

namespace skua::message {

// A reply has the room that its request was admitted with.
PeerSender::PeerSender(packet::Connection& connection, SendResources& resources)
    : connection_(connection),
      notices_(resources.notices),
      streams_{SendStream(wire::Lane::kRequests, kMaxQueuedPerPeer),
               SendStream(wire::Lane::kReplies, kMaxOperations)},
      resources_(resources) {
  resources.senders.PushBack(*this);
}

PeerSender::Marks PeerSender::marks() const {
  return {{streams_[0].next_position(), streams_[1].next_position()}, flow_seen_};
}

void PeerSender::Start(const Marks& marks) {
  for (size_t lane = 0; lane < wire::kOrderedLanes; ++lane) streams_[lane].Start(marks.next[lane]);
  flow_seen_ = marks.flow_seen;
}

void PeerSender::Notify(const wire::Notice& notice) {
  resources_.agenda.FinishOrStop([&] { notices_.Push(notice, resources_.copies); });
  resources_.ready.AddUrgently(*this);
}

void PeerSender::OnFlow(const wire::Notice& notice) {
  if (notice.serial <= flow_seen_) return;
  flow_seen_ = notice.serial;
  requests().SetFlow(notice.Has(wire::kAnnounceOnly), notice.Has(wire::kPaused));
  Wake();
}

[[gnu::noinline]] void PeerSender::Wake() {
  blocked_ = false;
  if (connection_.has_resend() || HasUnsent()) resources_.ready.Add(*this);
}

void PeerSender::CountAwaiting(const Outbound& operation, bool awaits) {
  if (operation.is_served()) {
    served_reads_ += awaits ? 1 : UINT32_MAX;
  } else {
    StreamOf(operation).CountAwaiting(operation, awaits);
  }
}

bool PeerSender::IsIdle() const {
  return !HasUnacknowledged() && awaiting_.empty() && !requests().announce_only() &&
         !requests().paused();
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
  size_t awaiting = awaiting_.Count();
  for (const SendStream& stream : streams_) {
    stream.CheckInvariants();
    stream.ForEach([&](const Ticket& ticket) {
      if (ticket.Has(Ticket::kLogged)) return;
      SKUA_INVARIANT(ticket.outbound->peer == this);
      awaiting += ticket.outbound->awaits_answer() ? 1 : 0;
    });
  }
  SKUA_INVARIANT(awaiting == streams_[0].awaiting() + streams_[1].awaiting() + served_reads_);
  for (const Outbound& operation : awaiting_) {
    SKUA_INVARIANT(operation.state == Outbound::State::kAwaiting && operation.peer == this);
  }
  for (const Outbound& source : bulk_) {
    SKUA_INVARIANT(source.awaits_answer() && source.sent < source.granted);
  }
  const bool has_work = HasUnsent() || connection_.has_resend();
  SKUA_INVARIANT(!has_work || blocked_ || ReadyQueue::List::IsLinked(*this));
}

}  // namespace skua::message
