#include "message/bundle.h"

#include <algorithm>
#include <utility>

#include "message/shared.h"
#include "message/station.h"

namespace skua::message {
namespace {

constexpr size_t kBundleBytes = 4096;

// With its header, it fits the smallest frame.
constexpr size_t kMostBundledPayload = 1024;

std::byte* EndOf(const Outbound& bundle) { return bundle.payload.first() + bundle.payload.size(); }

bool CanTake(const Outbound* last, const Reporter* reporter, size_t record_bytes) {
  return last != nullptr && last->is_bundle && !last->started && last->reporter == reporter &&
         record_bytes <= static_cast<size_t>(last->copy.data() + kBundleBytes - EndOf(*last));
}

Outbound& CreateQuiet(Ledger& ledger, Peer& peer, Reporter* reporter) {
  Outbound& operation = ledger.Create(peer, Operation::kSend);
  operation.reporter = reporter;
  operation.quiet = true;
  return operation;
}

[[gnu::noinline]] Outbound* OpenBundle(Shared& shared, Peer& peer, Reporter* reporter) {
  if (!shared.ledger.HasRoom()) return nullptr;
  base::SizeClassPool::Block memory = shared.copies.Allocate(kBundleBytes);
  Outbound& bundle = CreateQuiet(shared.ledger, peer, reporter);
  bundle.copy = std::move(memory);
  bundle.payload = Segments(bundle.copy.bytes().first(0));
  bundle.is_bundle = bundle.owns_payload = true;
  bundle.messages = 0;
  peer.exchange().requests().Push(bundle);
  return &bundle;
}

}  // namespace

bool SendInBundle(Station& station, const Request& request, uint8_t tag_field, uint64_t tag) {
  if (!request.inject || !request.quiet || request.context != nullptr || request.fence ||
      request.level != Level::kTransmit || request.buffers.size() != 1) {
    return false;
  }
  Shared& shared = station.shared();
  const auto* payload = static_cast<const std::byte*>(request.buffers.front().iov_base);
  const size_t bytes = request.buffers.front().iov_len;
  if (payload == nullptr || bytes > std::min(kMostBundledPayload, shared.settings().eager_bytes)) {
    return false;
  }
  Peer* peer = station.Find(request.peer);
  if (peer == nullptr) return false;
  Exchange& exchange = peer->exchange();
  SendLane& lane = exchange.requests();
  const bool waits = exchange.holding || exchange.blocked || request.more;
  if (!waits || exchange.announce_only || lane.size() >= kMaxQueuedPerPeer) return false;

  const uint8_t fields = tag_field | OptionalFields(request);
  const size_t record_bytes = wire::kRecordHeaderBytes[fields] + bytes;
  Outbound* bundle = lane.back();
  if (!CanTake(bundle, request.reporter, record_bytes)) [[unlikely]] {
    bundle = OpenBundle(shared, *peer, request.reporter);
    if (bundle == nullptr) return false;
  }
  std::byte* to = wire::EncodeRecord(EndOf(*bundle),
                                     {.channel = request.channel, .tag = tag, .data = request.data},
                                     wire::RecordKind::kMessage, fields, bytes);
  base::Copy(to, payload, bytes);
  bundle->after_writes |= request.after_writes;
  lane.Extend(*bundle, record_bytes);
  ++request.reporter->open;
  shared.counters.Add(base::Count::kMessagesSent);
  shared.sender.Schedule(*peer, /*is_reply=*/false, request.more);
  return true;
}

void ReportBundled(const Outbound& bundle, Reporter* reporter, uint32_t count, Error error) {
  if (reporter == nullptr) return;
  reporter->open -= count;
  if (error == Error::kNone) {
    if (reporter->counter != nullptr) reporter->counter->Add(count, 0);
    return;
  }
  base::Bytes rest = bundle.payload.View(0, bundle.payload.size());
  for (wire::ParsedRecord record; count-- != 0 && wire::ParseRecord(rest, record); record = {}) {
    reporter->Report({.tag = record.tag,
                      .peer = bundle.destination,
                      .error = error,
                      .tagged = record.Has(wire::kHasTag)},
                     /*quiet=*/true);
  }
}

void SplitBundles(Peer& peer) {
  Ledger& ledger = peer.station().shared().ledger;
  SendLane& lane = peer.exchange().requests();
  for (Outbound* next = lane.first_unstarted(); next != nullptr;) {
    Outbound& bundle = *std::exchange(next, lane.After(*next));
    if (!bundle.is_bundle) continue;
    base::Bytes rest = bundle.payload.View(0, bundle.payload.size());
    for (wire::ParsedRecord record; wire::ParseRecord(rest, record); record = {}) {
      Outbound& single = CreateQuiet(ledger, peer, bundle.reporter);
      single.record = static_cast<const wire::Record&>(record);
      single.after_writes = bundle.after_writes;
      base::Copy(ledger.OwnPayload(single, record.length), record.payload.data(), record.length);
      lane.InsertBefore(bundle, single);
      lane.Shorten(bundle, 1);
    }
    lane.Remove(bundle);
    ledger.Settle(bundle);
  }
}

}  // namespace skua::message
