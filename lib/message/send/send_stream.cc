#include "message/send/send_stream.h"

#include <algorithm>

#include "base/invariant.h"

namespace skua::message {

SendStream::SendStream(wire::StreamId id, const StreamKey& key, link::Mark mark)
    : id_(id),
      lane_(id.lane()),
      header_bytes_(id.is_further() ? wire::kStreamHeaderBytes : wire::kLaneHeaderBytes),
      content_kind_(packet::Content::KindOf(static_cast<uint8_t>(lane_), key.traffic.priority)),
      mark_(mark),
      key_(key) {
  Review();
}

void SendStream::MakeRoom(size_t record_bytes, base::SizeClassPool& pool) {
  tickets_.Reserve();
  if (SKUA_UNLIKELY(restarting_) && TakenPastCredit() >= int32_t{kRestartOperations}) {
    restarting_ = false;
  }
  Review();
  if (!log_.HasRoomFor(record_bytes)) log_.Extend(record_bytes, tickets_, pool);
}

uint16_t SendStream::FindGate() const {
  return Ticket::kOutbound | Ticket::kFence | Ticket::kMustAnnounce |
         (writes_awaiting_ != 0 ? Ticket::kAfterWrites : 0) |
         (paused_ || announce_only_ || restarting_ ? Ticket::kLogged : 0);
}

// An announced message holds more than its ticket, so the worker's limits must be asked. And it is
// MakeRoom that ends a restart.
uint32_t SendStream::FindRoom() const {
  return announce_only_ || restarting_ ? 0 : std::min(tickets_.capacity(), queue_limit());
}

void SendStream::Review() {
  gate_ = FindGate();
  room_ = FindRoom();
}

bool SendStream::IsRestartWindowFull() const {
  const int32_t taken = TakenPastCredit();
  const uint32_t window = 1 + (taken < 0 ? -taken : taken / int32_t{kTakenPerGrowth});
  return unsent_ - tickets_.head() >= window;
}

bool SendStream::MustWait(const Ticket& ticket) const {
  return paused_ || (restarting_ && IsRestartWindowFull()) ||
         (ticket.Has(Ticket::kAfterWrites) && writes_awaiting_ != 0) ||
         (ticket.Has(Ticket::kFence) && (awaiting_ != 0 || has_unacknowledged()));
}

SendStream::Turn SendStream::TakeTurn() {
  const bool has_records = CanSendRecords();
  const bool has_results = has_unsent_results();
  if (!sources_.empty() &&
      (!(has_records || has_results) || ++frames_since_chunk_ >= kFramesPerChunk)) {
    frames_since_chunk_ = 0;
    return Turn::kChunk;
  }
  results_went_last_ = has_results && !(has_records && results_went_last_);
  return results_went_last_ ? Turn::kResults : Turn::kRecords;
}

void SendStream::OnPieceSent(size_t payload_bytes, bool is_last) {
  unsent().outbound->end = ++next_;
  unsent_offset_ = is_last ? 0 : unsent_offset_ + static_cast<uint32_t>(payload_bytes);
  if (is_last) ++unsent_;
}

uint32_t SendStream::Rewind(wire::Position position) {
  const uint32_t begun = unsent_ - tickets_.head() + (unsent_offset_ != 0 ? 1 : 0);
  rewound_to_ = oldest_ = next_ = position + wire::kRewindDistance;
  unsent_ = tickets_.head();
  unsent_offset_ = 0;
  ++rewinds_;
  return begun;
}

Ticket& SendStream::TakeFirstOf(SendStream& other, base::SizeClassPool& pool) {
  const Ticket& theirs = other.tickets_.front();
  const bool logged = theirs.Has(Ticket::kLogged);
  MakeRoom(logged ? theirs.record_bytes : 0, pool);
  Ticket& ours = tickets_.Push() = theirs;
  if (logged) {
    ours.record = log_.Take(ours.record_bytes);
    base::Copy(ours.record, theirs.record, ours.record_bytes);
  }
  other.tickets_.Pop();
  ++other.unsent_;
  other.log_.OnRetired(other.tickets_);
  return ours;
}

void SendStream::OnFlow(const wire::Notice& notice) {
  if (notice.serial <= flow_seen_) return;
  flow_seen_ = notice.serial;
  announce_only_ = notice.Has(wire::kAnnounceOnly);
  if (paused_ && !notice.Has(wire::kPaused)) return Resume(notice.credit);
  paused_ = notice.Has(wire::kPaused);
  Review();
}

void SendStream::Resume(uint32_t credit) {
  paused_ = false;
  restarting_ = credit < kRestartOperations;
  credit_end_ = tickets_.head() + credit;
  Review();
}

void SendStream::CountAwaiting(const Outbound& operation, bool awaits) {
  const uint32_t step = awaits ? 1 : UINT32_MAX;
  (operation.is_served() ? served_reads_ : awaiting_) += step;
  if (operation.operation == Operation::kWrite) writes_awaiting_ += step;
  gate_ = FindGate();
}

void SendStream::CheckInvariants() const {
  log_.CheckInvariants(tickets_);
  if (results_ != nullptr) results_->CheckInvariants();
  SKUA_INVARIANT(gate_ == FindGate() && room_ == FindRoom());
  SKUA_INVARIANT(unsent_ - tickets_.head() <= size());
  SKUA_INVARIANT(unsent_offset_ == 0 || (has_unsent() && tickets_[unsent_].Has(Ticket::kOutbound)));
  SKUA_INVARIANT(writes_awaiting_ <= awaiting_);
  const uint32_t begun = unsent_ - tickets_.head() + (unsent_offset_ != 0 ? 1 : 0);
  wire::Position end = oldest_;
  for (uint32_t i = 0; i < size(); ++i) {
    const Ticket& ticket = tickets_[tickets_.head() + i];
    SKUA_INVARIANT(ticket.Has(Ticket::kLogged) != ticket.Has(Ticket::kOutbound));
    if (ticket.Has(Ticket::kLogged)) {
      if (i < begun) ++end;
      continue;
    }
    const Outbound& operation = *ticket.outbound;
    SKUA_INVARIANT(operation.stream == this && operation.state <= Outbound::State::kAnswered);
    SKUA_INVARIANT((operation.state != Outbound::State::kQueued) == (i < begun));
    if (i < begun) {
      SKUA_INVARIANT(end < operation.end);
      end = operation.end;
    }
  }
  SKUA_INVARIANT(end == next_);
  for (const Outbound& source : sources_) {
    SKUA_INVARIANT(source.stream == this && source.awaits_answer() && source.sent < source.granted);
  }
}

}  // namespace skua::message
