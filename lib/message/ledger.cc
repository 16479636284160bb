#include "message/ledger.h"

#include <algorithm>
#include <utility>

#include "message/bundle.h"
#include "message/shared.h"
#include "message/station.h"

namespace skua::message {

using base::Count;

namespace {

// Ends the first messages of the bundle that the lane would send next.
void EndBundled(SendLane& lane, uint32_t count, Error error) {
  Outbound& bundle = *lane.unsent();
  ReportBundled(bundle, bundle.reporter, count, error);
  lane.Shorten(bundle, count);
}

}  // namespace

bool Ledger::HasRoom() const {
  return pool_.in_use() < kMaxOperations && shared_.copies.bytes_in_use() < kMaxCopiedBytes;
}

Outbound* Ledger::FindAwaiting(const Peer& peer, uint64_t handle) const {
  Outbound* operation = pool_.Find(handle);
  if (operation != nullptr && operation->peer == &peer && operation->awaiting && operation->started)
    return operation;
  shared_.counters.Add(Count::kDropStaleRecord);
  return nullptr;
}

std::byte* Ledger::OwnPayload(Outbound& operation, size_t bytes) {
  const size_t taken = operation.argument_bytes();
  std::byte* memory = operation.small.data() + taken;
  if (bytes > operation.small.size() - taken) {
    operation.copy = shared_.copies.Allocate(bytes);
    memory = operation.copy.data();
  }
  operation.payload = Segments({memory, bytes});
  operation.owns_payload = true;
  return memory;
}

void Ledger::SetAwaiting(Outbound& operation, bool awaiting) {
  if (std::exchange(operation.awaiting, awaiting) == awaiting) return;
  if (operation.is_reply || operation.served) return;
  Exchange& exchange = operation.peer->exchange();
  const uint32_t step = awaiting ? 1 : UINT32_MAX;
  exchange.requests_awaiting += step;
  if (operation.operation == Operation::kWrite) exchange.writes_awaiting += step;
}

[[gnu::flatten]] void Ledger::Retire(SendLane& lane, wire::Position position) {
  while (Outbound* operation = lane.PopBefore(position)) {
    if (operation->awaiting) {
      operation->peer->exchange().awaiting.PushBack(*operation);
    } else {
      Settle(*operation);
    }
  }
}

void Ledger::Answer(Outbound& operation, Error error) {
  SetAwaiting(operation, false);
  BulkList::Remove(operation);
  operation.answered = true;
  operation.error = error;
  if (operation.transfer != nullptr) shared_.transfers.Abandon(*operation.transfer);
  if (operation.region != nullptr) --std::exchange(operation.region, nullptr)->transfers;
  shared_.sender.Wake(*operation.peer);  // A fence may have been waiting for this.
  if (!operation.in_lane) {
    OutboundList::Remove(operation);
    Settle(operation);
  } else if (operation.holds != 0) {
    // If it was withdrawn, its owner waits for the device and not for the ack.
    draining_.PushBack(operation);
  }
}

void Ledger::Fail(Outbound& operation, Error error) {
  if (operation.awaiting) return Answer(operation, error);
  // One that has had its answer keeps it, although the ack for its record never came.
  if (!operation.answered) operation.error = error;
  Settle(operation);
}

void Ledger::Settle(Outbound& operation) {
  if (operation.is_reply || operation.served) --operation.peer->exchange().answers_under_way;
  if (operation.holds != 0) [[unlikely]] {
    operation.peer = nullptr;
    BulkList::Remove(operation);
    return draining_.PushBack(operation);
  }
  Report(operation);
  pool_.Destroy(operation);
}

void Ledger::Discard(Outbound& operation) {
  if (Reporter* reporter = std::exchange(operation.reporter, nullptr)) --reporter->open;
  Settle(operation);
}

void Ledger::Drain() {
  for (Outbound& operation : draining_) {
    if (operation.holds != 0) continue;
    BulkList::Remove(operation);
    if (operation.in_lane) continue;
    Report(operation);
    pool_.Destroy(operation);
  }
}

void Ledger::Report(Outbound& operation) {
  Reporter* reporter = std::exchange(operation.reporter, nullptr);
  if (reporter == nullptr) return;
  if (operation.is_bundle) {
    return ReportBundled(operation, reporter, operation.messages, operation.error);
  }
  --reporter->open;
  const bool failed = operation.error != Error::kNone;
  if (operation.quiet && !failed && reporter->counter == nullptr) return;
  reporter->Report({.context = operation.context,
                    .length = failed ? 0 : operation.reported_bytes(),
                    .tag = operation.record.tag,
                    .peer = operation.destination,
                    .operation = operation.operation,
                    .error = operation.error,
                    .tagged = operation.record.Has(wire::kHasTag)},
                   operation.quiet);
}

bool Ledger::OnNotice(Peer& peer, const wire::Notice& notice) {
  if (notice.kind == wire::NoticeKind::kFlow) return OnFlow(peer, notice);
  if (notice.kind == wire::NoticeKind::kGrant) {
    OnGrant(peer, notice);
    return true;
  }
  const bool to_sink = notice.kind != wire::NoticeKind::kDone;
  Outbound* operation = FindAwaiting(peer, to_sink ? notice.sink : notice.source);
  if (operation == nullptr) return true;
  if (operation->is_sink() != to_sink) return false;
  if (notice.kind == wire::NoticeKind::kResult) {
    if (notice.payload.size() != operation->result.size()) return false;
    operation->result.CopyIn(0, notice.payload);
  }
  if (operation->served && notice.error == Error::kNone) {
    RemoteAccess::CountRead(peer.station().FindInbox(operation->record.channel));
  }
  Answer(*operation, notice.error);
  return true;
}

void Ledger::OnGrant(Peer& peer, const wire::Notice& notice) {
  Outbound* operation = FindAwaiting(peer, notice.source);
  if (operation == nullptr || operation->is_sink()) {
    // Only the closing of its region takes a read's source away, and this may overtake that news.
    const bool is_read = notice.Has(wire::kSinkIsRead);
    return shared_.sender.Notify(peer, {.kind = wire::NoticeKind::kAbort,
                                        .flags = is_read ? wire::kSinkIsRead : uint8_t{0},
                                        .error = is_read ? Error::kRevoked : Error::kAborted,
                                        .sink = notice.sink});
  }
  operation->sink = notice.sink;
  operation->granted =
      std::clamp<uint64_t>(notice.offset, operation->granted, operation->payload.size());
  if (operation->sent < operation->granted && !BulkList::IsLinked(*operation)) {
    peer.exchange().bulk.PushBack(*operation);
  }
}

bool Ledger::OnFlow(Peer& peer, const wire::Notice& notice) {
  Exchange& exchange = peer.exchange();
  if (peer.IsNewestFlow(notice.serial)) {
    exchange.announce_only = notice.Has(wire::kAnnounceOnly);
    exchange.paused = notice.Has(wire::kPaused);
    if (exchange.announce_only) SplitBundles(peer);
  }
  if (!notice.Has(wire::kRewindRequests | wire::kRewindReplies)) return true;
  SendLane& lane = exchange.lane(notice.Has(wire::kRewindReplies));
  if (!lane.HasSent(notice.position)) return false;
  Rewind(peer, lane, notice);
  return true;
}

void Ledger::Rewind(Peer& peer, SendLane& lane, const wire::Notice& notice) {
  Retire(lane, notice.position);
  const uint32_t records_taken = notice.position - lane.oldest_position();
  lane.Rewind(notice.position);
  if (lane.empty()) return;
  if (lane.unsent()->is_bundle) EndBundled(lane, records_taken, Error::kNone);
  SplitBundles(peer);
  Outbound& refused = *lane.unsent();
  refused.must_announce = notice.Has(wire::kAnnounceOnly);
  if (notice.error == Error::kNone) shared_.counters.Add(Count::kNotReadyReceived);

  for (Outbound* next = &refused; next != nullptr;) {
    Outbound& operation = *std::exchange(next, lane.After(*next));
    const bool rejected = &operation == &refused && notice.error != Error::kNone;
    // A peer that answered what it says it never took has broken the protocol; end those too.
    if (rejected || operation.withdrawn || operation.answered || operation.granted != 0 ||
        operation.transfer != nullptr) {
      lane.Remove(operation);
      Fail(operation, rejected ? notice.error : Error::kProtocol);
    } else {
      SetAwaiting(operation, false);
    }
  }
  shared_.sender.Wake(peer);
}

bool Ledger::Cancel(const Station& station, const Reporter& reporter, void* context) {
  Outbound* found = nullptr;
  pool_.ForEach([&](Outbound& operation) {
    if (found == nullptr && operation.reporter == &reporter && operation.context == context &&
        operation.in_lane && !operation.started && !operation.is_bundle &&
        &operation.peer->station() == &station) {
      found = &operation;
    }
  });
  if (found == nullptr) return false;
  found->peer->exchange().lane(found->is_reply).Remove(*found);
  shared_.sender.Wake(*found->peer);
  Fail(*found, Error::kCanceled);
  return true;
}

void Ledger::Release(const Reporter& reporter) {
  pool_.ForEach([&](Outbound& operation) {
    if (operation.reporter != &reporter) return;
    const Error own = std::exchange(operation.error, Error::kCanceled);
    Report(operation);
    operation.error = own;
    if (operation.peer != nullptr) Withdraw(operation);
  });
}

void Ledger::Withdraw(Outbound& operation) {
  if (operation.owns_payload && !operation.is_sink()) return;
  Peer& peer = *operation.peer;
  SendLane& lane = peer.exchange().lane(operation.is_reply);
  if (operation.in_lane && !operation.started) {
    lane.Remove(operation);
    shared_.sender.Wake(peer);
    return Fail(operation, Error::kCanceled);
  }
  if (!operation.header_only && !operation.is_sink()) {
    // Its frames may have to be built again, or finished.
    const Segments theirs = std::exchange(operation.payload, {});
    return shared_.FinishOrStop([&] {
      theirs.CopyOut(0, {OwnPayload(operation, theirs.size()), theirs.size()});
    });
  }
  operation.withdrawn = true;
  if (!operation.awaiting) return;
  if (operation.sink != 0) {
    shared_.sender.Notify(
        peer, {.kind = wire::NoticeKind::kAbort, .error = Error::kAborted, .sink = operation.sink});
  }
  Answer(operation, Error::kCanceled);
}

void Ledger::Revoke(const Region& region) {
  pool_.ForEach([&](Outbound& operation) {
    if (operation.region != &region) return;
    shared_.sender.Notify(*operation.peer, {.kind = wire::NoticeKind::kAbort,
                                            .flags = wire::kSinkIsRead,
                                            .error = Error::kRevoked,
                                            .sink = operation.sink});
    Answer(operation, Error::kRevoked);
  });
}

void Ledger::FailPeer(Peer& peer, Error cause, OutboundList* survivors) {
  Exchange& exchange = peer.exchange();
  if (survivors != nullptr) {
    if (const uint32_t sent = exchange.requests().RestartBundle(); sent != 0) {
      EndBundled(exchange.requests(), sent, cause);
    }
    while (Outbound* operation = exchange.requests().first_unstarted()) {
      exchange.requests().Remove(*operation);
      SetAwaiting(*operation, false);
      survivors->PushBack(*operation);
    }
  }
  while (Outbound* operation = exchange.awaiting.front()) Answer(*operation, cause);
  for (SendLane& lane : exchange.out) {
    lane.Rewind(lane.next_position());
    while (Outbound* operation = lane.unsent()) {
      lane.Remove(*operation);
      Fail(*operation, cause);
    }
  }
}

}  // namespace skua::message
