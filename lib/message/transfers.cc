#include "message/transfers.h"

#include <algorithm>
#include <utility>

#include "message/matcher.h"
#include "message/shared.h"
#include "message/station.h"

namespace skua::message {
namespace {

// Only requests are ever split.
ReceiveLane& AssemblyLane(const Inbound& transfer) { return transfer.peer->exchange().in[0]; }

}  // namespace

Inbound& Transfers::Create(Peer& peer, Segments target) {
  Inbound& transfer = pool_.Create(peer);
  transfer.target = std::move(target);
  peer.exchange().transfers.PushBack(transfer);
  ++peer.exchange().transfer_count;
  return transfer;
}

void Transfers::SetReport(Inbound& transfer, Reporter& reporter, const Completion& completion) {
  transfer.completion = completion;
  transfer.reporter = &reporter;
  ++reporter.open;
}

void Transfers::Assemble(Inbound& transfer, const wire::ParsedRecord& first) {
  transfer.expected = first.length;
  transfer.received = first.payload.size();
  transfer.target.CopyIn(0, first.payload);
  if (transfer.received == transfer.expected) return Finish(transfer, Error::kNone);
  AssemblyLane(transfer).assembly = &transfer;
}

void Transfers::Redirect(Inbound& partial, Inbound& transfer) {
  transfer.expected = partial.expected;
  transfer.received = partial.received;
  transfer.target.CopyIn(0, partial.target.View(0, partial.received));
  Destroy(partial);
  AssemblyLane(transfer).assembly = &transfer;
}

[[gnu::noinline]] bool Transfers::Continue(Inbound& transfer, base::Bytes piece) {
  if (piece.size() > transfer.expected - transfer.received) return false;
  transfer.target.CopyIn(transfer.received, piece);
  transfer.received += piece.size();
  if (transfer.received == transfer.expected) Finish(transfer, Error::kNone);
  return true;
}

void Transfers::Pull(Inbound& transfer, uint64_t source) {
  transfer.pulled = true;
  transfer.source = source;
  transfer.sink = pool_.HandleOf(transfer);
  transfer.expected = transfer.completion.length;
  if (transfer.expected != 0) return transfer.peer->station().granter().Add(transfer);
  TellSource(transfer, Error::kNone);
  Finish(transfer, Error::kNone);
}

Inbound* Transfers::FindPulled(const Peer& peer, uint64_t handle) {
  Inbound* transfer = pool_.Find(handle);
  if (transfer != nullptr && transfer->peer == &peer && transfer->pulled &&
      transfer->read == nullptr) {
    return transfer;
  }
  shared_.counters.Add(base::Count::kDropStaleRecord);
  return nullptr;
}

Inbound* Transfers::FindSink(Peer& peer, const wire::Chunk& chunk) {
  if (!chunk.sink_is_read) return FindPulled(peer, chunk.sink);
  Outbound* read = shared_.ledger.FindAwaiting(peer, chunk.sink);
  if (read == nullptr || read->operation != Operation::kRead || read->served) {
    shared_.sender.Notify(
        peer, {.kind = wire::NoticeKind::kDone, .error = Error::kAborted, .source = chunk.source});
    return nullptr;
  }
  if (read->transfer == nullptr) {
    Inbound& transfer = *(read->transfer = &Create(peer, {}));
    transfer.read = read;
    transfer.pulled = true;
    transfer.source = chunk.source;
    transfer.sink = chunk.sink;
    transfer.expected = read->result.size();
    transfer.granted = std::min(transfer.expected, wire::kFirstReadGrantBytes);
  }
  return read->transfer;
}

[[gnu::noinline]] bool Transfers::OnChunk(Peer& peer, const wire::Chunk& chunk, base::Time now) {
  Inbound* transfer = FindSink(peer, chunk);
  if (transfer == nullptr) return true;
  const size_t bytes = chunk.payload.size();
  if (chunk.offset + bytes > transfer->granted || transfer->received + bytes > transfer->granted) {
    return false;
  }
  (transfer->read != nullptr ? transfer->read->result : transfer->target)
      .CopyIn(chunk.offset, chunk.payload);
  transfer->received += bytes;
  peer.station().granter().OnChunk(*transfer, bytes, now);
  if (transfer->received == transfer->expected) {
    TellSource(*transfer, Error::kNone);
    Finish(*transfer, Error::kNone);
  }
  return true;
}

void Transfers::OnAbort(Peer& peer, const wire::Notice& notice) {
  if (Inbound* transfer = FindPulled(peer, notice.sink)) Finish(*transfer, notice.error);
}

void Transfers::TellSource(const Inbound& transfer, Error error) {
  shared_.sender.Notify(
      *transfer.peer, {.kind = wire::NoticeKind::kDone, .error = error, .source = transfer.source});
}

void Transfers::Abandon(Inbound& transfer) {
  TellSource(transfer, Error::kAborted);
  Destroy(transfer);
}

void Transfers::Interrupt(Inbound& transfer, Error ours, Error theirs) {
  if (transfer.pulled) {
    TellSource(transfer, theirs);
  } else {
    AssemblyLane(transfer).broken = theirs;
  }
  Finish(transfer, ours);
}

void Transfers::FailPeer(Peer& peer, Error cause) {
  Exchange& exchange = peer.exchange();
  while (Inbound* transfer = exchange.transfers.front()) Finish(*transfer, cause);
  while (Unexpected* message = exchange.announced.front()) shared_.unexpected.Lose(*message, cause);
}

[[gnu::noinline]] void Transfers::Finish(Inbound& transfer, Error error) {
  Completion& completion = transfer.completion;
  if (error != Error::kNone) SetFailure(completion, error);
  if (transfer.multi != nullptr) {
    completion.buffer_released = Matcher::EndWrite(shared_, *transfer.multi);
  }
  if (transfer.reporter != nullptr) {
    --transfer.reporter->open;
    transfer.reporter->Report(completion, transfer.quiet && !completion.buffer_released);
  }
  if (transfer.region != nullptr) {
    --transfer.region->transfers;
    if (error == Error::kNone)
      RemoteAccess::ReportWrite(*transfer.inbox, *transfer.region, completion);
  }
  if (transfer.stored != nullptr) {
    transfer.stored->assembly = nullptr;
    if (error != Error::kNone) shared_.unexpected.Lose(*transfer.stored, error);
  }
  Outbound* read = transfer.read;
  Destroy(transfer);
  if (read != nullptr) shared_.ledger.Answer(*read, error);
}

void Transfers::Destroy(Inbound& transfer) {
  Peer& peer = *transfer.peer;
  if (transfer.read != nullptr) transfer.read->transfer = nullptr;
  if (AssemblyLane(transfer).assembly == &transfer) AssemblyLane(transfer).assembly = nullptr;
  if (transfer.pulled) peer.station().granter().Remove(transfer);
  --peer.exchange().transfer_count;
  pool_.Destroy(transfer);
}

}  // namespace skua::message
