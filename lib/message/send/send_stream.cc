#include "message/send/send_stream.h"

#include <utility>

#include "base/invariant.h"

namespace skua::message {

void SendStream::MakeRoom(size_t record_bytes, base::SizeClassPool& pool) {
  tickets_.Reserve();
  room_ = FindRoom();
  if (!log_.HasRoomFor(record_bytes)) log_.Extend(record_bytes, tickets_, pool);
}

uint16_t SendStream::FindGate() const {
  return Ticket::kOutbound | Ticket::kFence | Ticket::kMustAnnounce |
         (writes_awaiting_ != 0 ? Ticket::kAfterWrites : 0) |
         (paused_ || announce_only_ ? Ticket::kLogged : 0);
}

bool SendStream::MustWait(const Ticket& ticket) const {
  return paused_ || (ticket.Has(Ticket::kAfterWrites) && writes_awaiting_ != 0) ||
         (ticket.Has(Ticket::kFence) && (awaiting_ != 0 || has_unacknowledged()));
}

void SendStream::OnPieceSent(size_t payload_bytes, bool is_last) {
  unsent().outbound->end = ++next_;
  unsent_offset_ = is_last ? 0 : unsent_offset_ + static_cast<uint32_t>(payload_bytes);
  if (is_last) ++unsent_;
}

uint32_t SendStream::Rewind(wire::Position position) {
  const uint32_t begun = unsent_ - tickets_.head() + (unsent_offset_ != 0 ? 1 : 0);
  oldest_ = next_ = position + wire::kRewindDistance;
  unsent_ = tickets_.head();
  unsent_offset_ = 0;
  ++rewinds_;
  return begun;
}

void SendStream::TakeOver(SendStream& other) {
  std::swap(tickets_, other.tickets_);
  std::swap(log_, other.log_);
  std::swap(unsent_, other.unsent_);
  std::swap(room_, other.room_);
}

void SendStream::SetFlow(bool announce_only, bool paused) {
  announce_only_ = announce_only;
  paused_ = paused;
  gate_ = FindGate();
}

void SendStream::CountAwaiting(const Outbound& operation, bool awaits) {
  const uint32_t step = awaits ? 1 : UINT32_MAX;
  awaiting_ += step;
  if (operation.operation == Operation::kWrite) writes_awaiting_ += step;
  gate_ = FindGate();
}

void SendStream::CheckInvariants() const {
  log_.CheckInvariants(tickets_);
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
    SKUA_INVARIANT(operation.state <= Outbound::State::kAnswered);
    SKUA_INVARIANT((operation.state != Outbound::State::kQueued) == (i < begun));
    if (i < begun) {
      SKUA_INVARIANT(end < operation.end);
      end = operation.end;
    }
  }
  SKUA_INVARIANT(end == next_);
}

}  // namespace skua::message
