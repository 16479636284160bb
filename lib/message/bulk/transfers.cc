#include "message/bulk/transfers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/invariant.h"

namespace skua::message {

Inbound& Transfers::Create(PeerTransfers& peer, Segments buffers, Purpose purpose) {
  Inbound& transfer = pool_.Create(peer, peer.sender());
  transfer.buffers = std::move(buffers);
  if (purpose.target != nullptr) ++purpose.target->open;
  if (purpose.region != nullptr) {
    ++purpose.region->transfers;
    ++writes_;
    peer.CountWrite(true);
  }
  transfer.purpose = std::move(purpose);
  peer.Add(transfer);
  return transfer;
}

void Transfers::Receive(Inbound& transfer, const Origin& origin, const wire::ParsedRecord& first) {
  if (first.Has(wire::kHasHandle)) return Pull(transfer, first.handle, origin.stream.id());
  transfer.expected = first.length;
  transfer.assembly = &origin.stream.assembly();
  origin.stream.assembly().transfer = &transfer;
  static_cast<void>(Continue(transfer, first.payload));  // The parser has seen that it fits.
}

void Transfers::Redirect(Inbound& partial, Inbound& transfer) {
  transfer.expected = partial.expected;
  transfer.received = partial.received;
  transfer.assembly = partial.assembly;
  transfer.buffers.CopyIn(0, partial.buffers.View(0, partial.received));
  Destroy(partial);
  transfer.assembly->transfer = &transfer;
}

void Transfers::Ignore(Inbound& transfer) {
  transfer.buffers = {};
  transfer.purpose.on_end = nullptr;
}

void Transfers::Place(const Segments& buffers, size_t offset, base::Bytes piece) {
  if (buffers.is_contiguous() && offset + piece.size() <= buffers.size()) {
    look_ahead_.Place(buffers.first() + offset, piece);
  } else {
    buffers.CopyIn(offset, piece);
  }
}

bool Transfers::Continue(Inbound& transfer, base::Bytes piece) {
  if (piece.size() > transfer.expected - transfer.received) return false;
  Place(transfer.buffers, transfer.received, piece);
  transfer.received += piece.size();
  if (transfer.received == transfer.expected) Finish(transfer, Error::kNone);
  return true;
}

void Transfers::Pull(Inbound& transfer, uint64_t source, wire::StreamId stream) {
  transfer.source = source;
  transfer.sink = pool_.HandleOf(transfer);
  transfer.expected = transfer.purpose.completion.length;
  PeerTransfers& peer = transfer.peer;
  if (transfer.expected != 0) return peer.grants().Add(transfer, peer.account(), stream);
  TellSource(transfer, Error::kNone);
  Finish(transfer, Error::kNone);
}

Inbound* Transfers::FindPulled(const PeerTransfers& peer, uint64_t handle) {
  Inbound* transfer = pool_.Find(handle);
  if (transfer != nullptr && &transfer->peer == &peer && transfer->assembly == nullptr &&
      transfer->read == nullptr) {
    return transfer;
  }
  counters_.Add(base::Count::kDropStaleRecord);
  return nullptr;
}

Inbound* Transfers::FindSink(PeerTransfers& peer, const wire::Chunk& chunk) {
  if (!chunk.sink_is_read) return FindPulled(peer, chunk.sink);
  Outbound* read = outbound_.FindAwaiting(peer.sender(), chunk.sink);
  if (read == nullptr || read->operation != Operation::kRead || read->is_served()) {
    peer.sender().Notify(
        {.kind = wire::NoticeKind::kDone, .error = Error::kAborted, .source = chunk.source});
    return nullptr;
  }
  if (read->transfer != 0) return pool_.Find(read->transfer);
  Inbound& transfer = Create(peer, {}, {});
  read->transfer = pool_.HandleOf(transfer);
  transfer.read = read;
  transfer.source = chunk.source;
  transfer.sink = chunk.sink;
  transfer.expected = read->result.size();
  transfer.granted = std::min(transfer.expected, wire::kFirstReadGrantBytes);
  peer.grants().Add(transfer, peer.account(), read->stream->id());
  return &transfer;
}

bool Transfers::OnChunk(PeerTransfers& peer, const wire::Chunk& chunk, base::Time now) {
  Inbound* transfer = FindSink(peer, chunk);
  if (transfer == nullptr) return true;
  const size_t bytes = chunk.payload.size();
  if (chunk.offset + bytes > transfer->granted || transfer->received + bytes > transfer->granted) {
    return false;
  }
  if (SKUA_UNLIKELY(transfer->awaits_copy)) {
    if (chunk.offset != transfer->received) return true;
    transfer->awaits_copy = false;
  }
  Place(BuffersOf(*transfer), chunk.offset, chunk.payload);
  OnPlaced(*transfer, bytes, now);
  return true;
}

// A ring keeps its order, so all that comes before the loan is in place.
bool Transfers::OnLoan(PeerTransfers& peer, const wire::Chunk& chunk, const wire::Loan& loan,
                       base::Time now) {
  Inbound* transfer = FindSink(peer, chunk);
  if (transfer == nullptr || transfer->awaits_copy) return true;
  if (chunk.offset != transfer->received || chunk.offset + loan.bytes > transfer->granted) {
    return false;
  }
  std::array<iovec, kMaxSegments> room;
  if (peer.sender().connection().rings().loans().Borrow(
          loan, BuffersOf(*transfer).List(chunk.offset, loan.bytes, room))) {
    counters_.Add(base::Count::kLocalBytesRead, loan.bytes);
    OnPlaced(*transfer, loan.bytes, now);
    return true;
  }
  transfer->awaits_copy = true;
  peer.sender().Notify({.kind = wire::NoticeKind::kUnreadable,
                        .flags = chunk.sink_is_read ? wire::kSinkIsRead : uint8_t{0},
                        .source = transfer->source,
                        .sink = transfer->sink,
                        .offset = chunk.offset});
  return true;
}

void Transfers::OnPlaced(Inbound& transfer, size_t bytes, base::Time now) {
  transfer.received += bytes;
  transfer.peer.grants().OnChunk(transfer, bytes, now);
  if (transfer.received != transfer.expected) return;
  TellSource(transfer, Error::kNone);
  Finish(transfer, Error::kNone);
}

void Transfers::OnAbort(const PeerTransfers& peer, const wire::Notice& notice) {
  if (Inbound* transfer = FindPulled(peer, notice.sink)) Finish(*transfer, notice.error);
}

void Transfers::TellSource(const Inbound& transfer, Error error) {
  transfer.sender.Notify(
      {.kind = wire::NoticeKind::kDone, .error = error, .source = transfer.source});
}

void Transfers::Abandon(uint64_t handle) {
  Inbound& transfer = *pool_.Find(handle);
  transfer.read = nullptr;
  TellSource(transfer, Error::kAborted);
  Destroy(transfer);
}

void Transfers::Interrupt(Inbound& transfer, Error ours, Error theirs) {
  if (transfer.assembly == nullptr) {
    TellSource(transfer, theirs);
  } else {
    transfer.assembly->broken = theirs;
  }
  Finish(transfer, ours);
}

void Transfers::Withdraw(PeerTransfers& peer, const CompletionTarget& target) {
  for (Inbound& transfer : peer.all()) {
    if (transfer.purpose.target == &target) Interrupt(transfer, Error::kCanceled, Error::kAborted);
  }
}

void Transfers::FailPeer(PeerTransfers& peer, Error cause) {
  while (Inbound* transfer = peer.first()) Finish(*transfer, cause);
}

[[gnu::noinline]] void Transfers::Finish(Inbound& transfer, Error error) {
  Purpose purpose = std::move(transfer.purpose);
  Outbound* read = transfer.read;
  if (purpose.region != nullptr) {
    --purpose.region->transfers;
    --writes_;
    transfer.peer.CountWrite(false);
  }
  Destroy(transfer);
  if (read != nullptr) {
    read->transfer = 0;
    return outbound_.Answer(*read, error);
  }
  Completion& completion = purpose.completion;
  if (error != Error::kNone) SetFailure(completion, error);
  if (purpose.target != nullptr) --purpose.target->open;
  if (purpose.on_end) purpose.on_end(completion);
  if (purpose.target != nullptr) {
    purpose.target->Report(completion, purpose.quiet && !completion.buffer_released);
  }
}

void Transfers::Destroy(Inbound& transfer) {
  if (transfer.assembly != nullptr) {
    transfer.assembly->transfer = nullptr;
  } else {
    transfer.peer.grants().Remove(transfer);
  }
  transfer.peer.Remove(transfer);
  pool_.Destroy(transfer);
}

void Transfers::CheckInvariants() const {
  pool_.ForEach([&](const Inbound& transfer) {
    SKUA_INVARIANT(transfer.received <= transfer.expected);
    if (transfer.assembly != nullptr) {
      SKUA_INVARIANT(transfer.assembly->transfer == &transfer);
    } else {
      SKUA_INVARIANT(transfer.received <= transfer.granted &&
                     transfer.granted <= transfer.expected);
    }
    SKUA_INVARIANT(transfer.read == nullptr || transfer.read->transfer == pool_.HandleOf(transfer));
    SKUA_INVARIANT(transfer.purpose.target == nullptr || transfer.purpose.target->open != 0);
  });
}

}  // namespace skua::message
