#include "message/send/withdrawal.h"

#include <algorithm>
#include <utility>

namespace skua::message {
namespace {

// For the unsent payloads of one stream together.
constexpr size_t kMostCopiedUnsentBytes = size_t{256} << 10U;

// The ticket flags whose promise is broken if the operation is given up.
uint16_t OrderBrokenBy(const Outbound& operation) {
  return Ticket::kFence | (operation.operation == Operation::kWrite ? Ticket::kAfterWrites : 0);
}

bool IsMessage(const Ticket& ticket) { return OperationOf(ticket) == Operation::kSend; }

}  // namespace

bool Withdrawal::Concerns(const CompletionTarget* target) const {
  return std::ranges::any_of(targets_, [&](const CompletionTarget& one) { return &one == target; });
}

bool Withdrawal::IsOver() const {
  return std::ranges::all_of(targets_, [](const CompletionTarget& one) { return one.open == 0; });
}

bool Withdrawal::Cancel(void* context) {
  bool found = false;
  for (PeerSender& peer : resources_.senders) {
    peer.ForEachStream([&](SendStream& stream) {
      if (found || !stream.has_unsent()) return;
      const Ticket* const first = &stream.unsent();
      bool was_first = false;
      stream.EraseUnsentIf([&](Ticket& ticket) {
        if (found || !Concerns(TargetOf(ticket)) ||
            (ticket.Has(Ticket::kLogged) ? ticket.context : ticket.outbound->context) != context) {
          return false;
        }
        was_first = &ticket == first;
        outbound_.Fail(peer, ticket, Error::kCanceled);
        return found = true;
      });
      if (found) peer.OnUnsentErased(stream, was_first);
    });
    if (found) break;
  }
  return found;
}

void Withdrawal::Release() {
  for (PeerSender& peer : resources_.senders) {
    if (IsOver()) return;
    Release(peer);
  }
  for (const CompletionTarget& target : targets_) outbound_.ReleaseDraining(target);
}

void Withdrawal::Release(PeerSender& peer) {
  for (Outbound& operation : peer.awaiting()) {
    if (Concerns(operation)) operation.stream->NoteBroken(OrderBrokenBy(operation));
    Withdraw(operation);
  }
  peer.ForEachStream([&](SendStream& stream) { Release(peer, stream, stream.TakeBroken()); });
}

// Also marks the payloads that will not be copied.
Withdrawal::Plan Withdrawal::MakePlan(SendStream& stream, uint16_t broken) {
  stream.ForEach([&](const Ticket& ticket) {
    if (ticket.Has(Ticket::kOutbound) && ticket.outbound->awaits_answer() &&
        Concerns(*ticket.outbound)) {
      broken |= OrderBrokenBy(*ticket.outbound);
    }
  });
  Plan plan;
  size_t room = resources_.copies.bytes_in_use() < kMaxCopiedBytes ? kMostCopiedUnsentBytes : 0;
  stream.EraseUnsentIf([&](Ticket& ticket) {
    const CompletionTarget* target = TargetOf(ticket);
    if (target != nullptr && !Concerns(target)) return false;
    if (plan.cut == nullptr && ticket.Has(broken)) plan.cut = &ticket;
    if (ticket.Has(Ticket::kInjected)) {
      if (plan.cut == nullptr || IsMessage(ticket)) plan.last_kept = &ticket;
    } else if (plan.cut == nullptr && ticket.Has(Ticket::kOutbound) && target != nullptr) {
      Outbound& operation = *ticket.outbound;
      const size_t bytes = operation.copy.size() == 0 ? operation.payload.size() : 0;
      if (!operation.is_sink() && bytes <= room) {
        room -= bytes;
      } else if (operation.operation == Operation::kWrite && bytes <= kMostCopiedUnsentBytes) {
        plan.cut =
            &ticket;  // It may be one that nothing overtakes, and no receive would report it.
      } else {
        operation.withdrawn = true;
        broken |= OrderBrokenBy(operation);
      }
    }
    return false;
  });
  return plan;
}

void Withdrawal::Release(PeerSender& peer, SendStream& stream, uint16_t broken) {
  const uint32_t before = stream.size();
  if (before == 0) return;
  const Plan plan = MakePlan(stream, broken);
  bool keeps = plan.last_kept != nullptr;
  bool is_cut = false;
  stream.EraseUnsentIf([&](Ticket& ticket) {
    is_cut |= &ticket == plan.cut;
    const bool stays =
        keeps &&
        (is_cut ? IsMessage(ticket) : ticket.Has(Ticket::kLogged) || !ticket.outbound->is_sink());
    keeps &= &ticket != plan.last_kept;
    if (!Concerns(TargetOf(ticket))) return false;
    if (!stays) {
      OutboundTable::NoteUnsent(ticket);
      outbound_.Fail(peer, ticket, Error::kCanceled);
    } else if (is_cut && !ticket.Has(Ticket::kInjected)) {
      resources_.agenda.FinishOrStop([&] {
        if (ticket.Has(Ticket::kLogged)) outbound_.Unlog(peer, stream, ticket);
        ticket.outbound->withdrawn = true;
      });
    }
    return !stays;
  });
  if (stream.size() != before) peer.OnUnsentErased(stream, /*may_be_first=*/true);
  stream.ForEach([&](Ticket& ticket) {
    if (ticket.Has(Ticket::kOutbound)) return Withdraw(*ticket.outbound);
    if (Concerns(ticket.target))
      OutboundTable::Report(ticket, peer.connection().address(), Error::kCanceled);
  });
}

// Reports an operation that stays in its stream or has left it, and lets go of the user's buffers.
void Withdrawal::Withdraw(Outbound& operation) {
  if (!Concerns(operation.target)) return;
  OutboundTable::Report(operation, Error::kCanceled);
  if (operation.injected || operation.withdrawn) return;
  if (operation.awaits_answer()) {
    operation.withdrawn = !operation.is_sink();
    if (operation.sink != 0) {
      operation.peer->Notify(
          {.kind = wire::NoticeKind::kAbort, .error = Error::kAborted, .sink = operation.sink});
    }
    outbound_.Answer(operation, Error::kCanceled);
  } else if (operation.state <= Outbound::State::kSent && operation.copy.size() == 0) {
    // Its frames have to be built, or may have to be built again.
    OutboundTable::RecallLoans(operation);
    const Segments theirs = std::exchange(operation.payload, {});
    resources_.agenda.FinishOrStop([&] {
      theirs.CopyOut(0, {outbound_.OwnPayload(operation, theirs.size()), theirs.size()});
    });
  }
}

}  // namespace skua::message
