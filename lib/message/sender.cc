#include "message/sender.h"

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "message/shared.h"
#include "message/station.h"

namespace skua::message {
namespace {

using ReadyList = base::List<Peer, ReadyTag>;

// A peer with this many packets unacknowledged is busy, and its small messages share frames.
constexpr uint32_t kBusyPackets = 3;

// So is a peer that was sent this many together, for this long: its sender is streaming, even if
// the acks keep up.
constexpr size_t kStreamingOperations = 8;
constexpr base::Duration kStreamingTime = std::chrono::microseconds(20);

// What is held leaves when there is this much, to keep the receiver fed.
constexpr size_t kMostHeldOperations = 128;
constexpr size_t kMostHeldBytes = size_t{32} << 10U;
constexpr size_t kLoneBytes = 512;
constexpr size_t kAckRequestOperations = 64;
constexpr uint8_t kFramesPerChunk = 8;

bool IsBatchFull(const SendLane& lane) {
  return lane.unsent_count() >= kMostHeldOperations || lane.unsent_bytes() >= kMostHeldBytes;
}

[[gnu::noinline]] void SendNotices(Peer& peer, base::MutableBytes room, base::Time now) {
  packet::Body body;
  packet::Content content;
  peer.exchange().notices.Pack(room, body, content);
  peer.Send(body, content, now);
}

void PackChunk(Outbound& source, uint64_t offset, size_t bytes, std::byte* to, packet::Body& body) {
  std::byte* payload = wire::EncodeChunk(to, {.sink_is_read = source.served,
                                              .sink = source.sink,
                                              .source = OutboundPool::HandleOf(source),
                                              .offset = offset});
  body.bytes = payload - to;
  body.tail = source.payload.View(offset, bytes);
  if (body.tail.empty()) {
    source.payload.CopyOut(offset, {payload, bytes});
    body.bytes += bytes;
  } else if (!source.served) {
    body.holds = &source.holds;
  }
}

}  // namespace

void Sender::MarkReady(Peer& peer) {
  if (!ReadyList::IsLinked(peer)) ready_.PushBack(peer);
}

void Sender::Submit(Outbound& operation, bool more) {
  operation.peer->exchange().lane(operation.is_reply).Push(operation);
  Schedule(*operation.peer, operation.is_reply, more);
}

void Sender::Schedule(Peer& peer, bool is_reply, bool more) {
  Exchange& exchange = peer.exchange();
  if (exchange.blocked && !is_reply) return;
  MarkReady(peer);
  if (!(more || exchange.holding) || IsBatchFull(exchange.lane(is_reply))) shared_.Urge();
}

bool Sender::IsWorthHolding(Peer& peer, base::Time now) const {
  Exchange& exchange = peer.exchange();
  return (peer.outstanding() >= kBusyPackets || now < exchange.streaming_until) &&
         shared_.settings().coalesce && !IsBatchFull(exchange.requests()) &&
         !IsBatchFull(exchange.replies()) && !exchange.notices.has_unsent() && !peer.has_resend();
}

void Sender::Notify(Peer& peer, const wire::Notice& notice) {
  shared_.FinishOrStop([&] { peer.exchange().notices.Push(notice, shared_.copies); });
  MarkReady(peer);
  shared_.Urge();
}

void Sender::Wake(Peer& peer) {
  Exchange* exchange = peer.exchange_if_any();
  if (exchange != nullptr) exchange->blocked = false;
  if (peer.has_resend() || (exchange != nullptr && exchange->HasUnsent())) MarkReady(peer);
}

void Sender::OnAcknowledged(Peer& peer, const wire::Header& header) {
  while (const packet::Content* content = peer.PopAcknowledged()) {
    if (content->count == 0) continue;
    Exchange& exchange = peer.exchange();
    const auto lane = static_cast<wire::Lane>(content->lane);
    if (lane == wire::Lane::kNotices) {
      exchange.notices.Retire(content->count);
    } else if (!header.Has(HeldFlag(lane))) {
      shared_.ledger.Retire(exchange.out[content->lane],
                            wire::Position(content->position) + content->count);
    }
  }
}

[[gnu::flatten, gnu::noinline]] void Sender::Run(base::Time now, bool coalesce) {
  starved_ = false;
  ReadyList later;
  size_t frames = 0;
  while (Peer* peer = ready_.front()) {
    const size_t burst = peer->station().port().link().burst;
    if (frames >= burst) break;
    Exchange& exchange = peer->exchange();
    exchange.holding = coalesce && IsWorthHolding(*peer, now);
    const Step step = exchange.holding ? Step::kMore : Serve(*peer, now, burst, frames);
    ReadyList::Remove(*peer);
    starved_ |= step == Step::kStarved;
    exchange.blocked = step == Step::kBlocked;
    if (step == Step::kMore || step == Step::kStarved) later.PushBack(*peer);
  }
  ready_.Splice(later);
}

Sender::Step Sender::Serve(Peer& peer, base::Time now, size_t burst, size_t& frames) {
  Exchange& exchange = peer.exchange();
  if (peer.state() == Peer::State::kNew) [[unlikely]] {
    peer.station().port().handshaker().Start(peer, now);
    ++frames;
  }
  if (exchange.requests().unsent_count() + exchange.replies().unsent_count() >=
      kStreamingOperations) {
    exchange.streaming_until = now + kStreamingTime;
  }
  for (; peer.has_resend() || exchange.HasUnsent(); ++frames) {
    const Step step = frames < burst ? SendOne(peer, now) : Step::kMore;
    if (step != Step::kSent) return step;
  }
  return Step::kNothing;
}

Sender::Step Sender::SendOne(Peer& peer, base::Time now) {
  Exchange& exchange = peer.exchange();
  std::byte* to = peer.station().port().BodyBuffer();
  if (to == nullptr) return Step::kStarved;
  if (peer.has_resend() && Resend(peer, to, now)) return Step::kSent;
  if (!peer.CanNumber()) return Step::kBlocked;

  const base::MutableBytes room(to, peer.max_body_bytes());
  if (exchange.notices.has_unsent()) {
    SendNotices(peer, room, now);
    return Step::kSent;
  }
  if (!peer.CongestionAdmits(now)) return Step::kBlocked;

  if (exchange.bulk.empty() || ++exchange.frames_since_chunk < kFramesPerChunk) {
    // A reply never has to wait.
    const bool replies = exchange.replies().unsent() != nullptr;
    if (exchange.lane(replies).unsent() != nullptr &&
        SendRecords(peer, replies ? wire::Lane::kReplies : wire::Lane::kRequests, room, now)) {
      return Step::kSent;
    }
  }
  if (exchange.bulk.empty()) return Step::kBlocked;
  SendChunk(peer, room, now);
  return Step::kSent;
}

bool Sender::SendRecords(Peer& peer, wire::Lane which, base::MutableBytes room, base::Time now) {
  SendLane& lane = peer.exchange().lane(which == wire::Lane::kReplies);
  const bool lone = lane.unsent_count() == 1 && lane.unsent_bytes() < kLoneBytes &&
                    ready_.back() == &peer && peer.exchange().bulk.empty();
  packet::Body body;
  packet::Content content;
  if (!lane.Pack(which, room, shared_.settings().coalesce ? UINT8_MAX : 1, body, content,
                 [&](Outbound& operation) { return Start(operation, room.size()); })) {
    return false;
  }
  // The caller may soon need its operations back, or in the case of bundles, their room.
  body.ack_request |= lane.unsent() == nullptr && lane.size() >= kAckRequestOperations &&
                      (!lane.back()->is_bundle || lane.size() >= kMaxQueuedPerPeer / 2);
  body.ends_burst = lone;
  peer.Send(body, content, now);
  if (2 * (body.bytes + body.tail.size()) > room.size()) peer.WantLargerFrames(now);
  return true;
}

bool Sender::Start(Outbound& operation, size_t frame_room) {
  Exchange& exchange = operation.peer->exchange();
  const bool is_plain = operation.record.kind == wire::RecordKind::kMessage &&
                        operation.record.length <= shared_.settings().eager_bytes &&
                        !(operation.header_only | operation.must_announce | operation.fence |
                          operation.after_writes | exchange.paused | exchange.announce_only);
  operation.fields = operation.record.fields;
  return is_plain || ChooseForm(operation, frame_room);
}

[[gnu::noinline]] bool Sender::ChooseForm(Outbound& operation, size_t frame_room) {
  Exchange& exchange = operation.peer->exchange();
  // It may have been offered for a frame that had no room for it.
  if (operation.awaiting) shared_.ledger.SetAwaiting(operation, false);
  if ((exchange.paused && !operation.is_reply) ||
      (operation.after_writes && exchange.writes_awaiting != 0) ||
      (operation.fence &&
       (exchange.requests_awaiting != 0 || exchange.requests().has_unacknowledged()))) {
    return false;
  }
  const size_t bytes = operation.record.length;
  const size_t eager_bytes = shared_.settings().eager_bytes;
  switch (operation.record.kind) {
    case wire::RecordKind::kMessage:
      operation.header_only =
          bytes > (exchange.announce_only || operation.must_announce ? 0 : eager_bytes);
      break;
    case wire::RecordKind::kActive:
      operation.header_only = wire::kLaneHeaderBytes + wire::kRecordHeaderBytes[operation.fields] +
                                  operation.argument_bytes() + bytes >
                              frame_room;
      break;
    case wire::RecordKind::kWrite:
      operation.header_only = bytes > std::max(eager_bytes, kOrderedWriteBytes);
      break;
    default:
      operation.header_only = operation.is_sink() && operation.payload.size() == 0;
  }
  if (!operation.header_only && !operation.is_sink()) return true;
  operation.fields |=
      operation.header_only ? wire::kHasHandle | wire::kHasLength : wire::kHasHandle;
  operation.record.handle = OutboundPool::HandleOf(operation);
  shared_.ledger.SetAwaiting(operation, true);
  return true;
}

[[gnu::flatten, gnu::noinline]] void Sender::SendChunk(Peer& peer, base::MutableBytes room,
                                                       base::Time now) {
  Exchange& exchange = peer.exchange();
  exchange.frames_since_chunk = 0;
  Outbound& source = *exchange.bulk.front();
  if (source.sent == 0 && source.operation == Operation::kSend) {
    shared_.counters.Add(base::Count::kRendezvousSent);
  }
  const size_t bytes = std::min<uint64_t>(source.granted - source.sent,
                                          room.size() - wire::ChunkHeaderBytes(source.served));
  packet::Body body;
  PackChunk(source, source.sent, bytes, room.data(), body);
  peer.Send(body,
            {.reference = OutboundPool::HandleOf(source),
             .offset = source.sent,
             .lane = static_cast<uint8_t>(wire::Lane::kChunk)},
            now);
  source.sent += bytes;
  if (source.sent == source.granted) BulkList::Remove(source);
  peer.WantLargerFrames(now);
}

[[gnu::noinline]] bool Sender::Resend(Peer& peer, std::byte* to, base::Time now) {
  const std::optional<wire::PacketNumber> number = peer.NextResend(now);
  if (!number) return false;
  const packet::Content& content = peer.transmitter().window().content(*number);
  const auto lane = static_cast<wire::Lane>(content.lane);
  // A packet whose contents no longer matter goes again empty, to fill its number.
  packet::Body body;
  if (lane == wire::Lane::kChunk) {
    Outbound* source = shared_.ledger.pool().Find(content.reference);
    if (source != nullptr && source->awaiting) {
      PackChunk(*source, content.offset, content.size - wire::ChunkHeaderBytes(source->served), to,
                body);
    }
  } else if (lane == wire::Lane::kNotices) {
    peer.exchange().notices.Repack(content, to, body);
  } else if (content.count != 0) {
    peer.exchange().out[content.lane].Repack(content, shared_.ledger.pool(), to, body);
  }
  peer.Resend(*number, body, now);
  return true;
}

}  // namespace skua::message
