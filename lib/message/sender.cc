#include "message/sender.h"

#include <algorithm>
#include <cstdint>

#include "message/shared.h"
#include "message/station.h"

namespace skua::message {
namespace {

using ReadyList = base::List<Peer, ReadyTag>;

// A peer with this many packets unacknowledged is busy, and its small messages share frames.
constexpr uint32_t kBusyPackets = 3;

// A shared frame leaves with this many even if there is room, to keep the receiver fed.
constexpr size_t kCoalescedRecords = 32;

constexpr size_t kMostHeldForMoreBytes = size_t{64} << 10U;
constexpr uint8_t kFramesPerChunk = 8;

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

bool Sender::IsWorthHolding(const Peer& peer, const SendLane& lane) const {
  return peer.outstanding() >= kBusyPackets && lane.unsent_count() < kCoalescedRecords &&
         lane.unsent_bytes() + wire::kLaneHeaderBytes < peer.max_body_bytes() &&
         !lane.is_mid_operation() && shared_.settings().coalesce;
}

void Sender::Submit(Outbound& operation, bool more) {
  Peer& peer = *operation.peer;
  Exchange& exchange = peer.exchange();
  SendLane& lane = exchange.lane(operation.is_reply);
  lane.Push(operation);
  if (exchange.blocked && !operation.is_reply) return;
  MarkReady(peer);
  const bool held = more ? lane.unsent_bytes() < kMostHeldForMoreBytes : IsWorthHolding(peer, lane);
  if (!held) shared_.Urge();
}

void Sender::Notify(Peer& peer, const wire::Notice& notice) {
  peer.exchange().notices.Push(notice, shared_.copies);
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

void Sender::Run(base::Time now, bool coalesce) {
  starved_ = false;
  ReadyList later;
  size_t frames = 0;
  while (Peer* peer = ready_.front()) {
    packet::Port& port = peer->station().port();
    if (frames >= port.link().burst) break;
    if (peer->state() == Peer::State::kNew) [[unlikely]] {
      port.handshaker().Start(*peer, now);
      ++frames;
    }
    Step step = Step::kSent;
    while (frames < port.link().burst && (step = SendOne(*peer, now, coalesce)) == Step::kSent) {
      ++frames;
    }
    ReadyList::Remove(*peer);
    starved_ |= step == Step::kStarved;
    if (step == Step::kBlocked) {
      peer->exchange().blocked = true;
    } else if (step != Step::kNothing) {
      later.PushBack(*peer);
    }
  }
  ready_.Splice(later);
}

Sender::Step Sender::SendOne(Peer& peer, base::Time now, bool coalesce) {
  Exchange& exchange = peer.exchange();
  if (!peer.has_resend() && !exchange.HasUnsent()) return Step::kNothing;
  std::byte* to = peer.station().port().BodyBuffer();
  if (to == nullptr) return Step::kStarved;
  if (peer.has_resend() && Resend(peer, to, now)) return Step::kSent;
  if (!peer.CanNumber()) return Step::kBlocked;

  const base::MutableBytes room(to, peer.max_body_bytes());
  if (exchange.notices.has_unsent()) {
    packet::Body body;
    packet::Content content;
    exchange.notices.Pack(room, body, content);
    peer.Send(body, content, now);
    return Step::kSent;
  }
  if (!peer.CongestionAdmits(now)) return Step::kBlocked;

  Step idle = Step::kBlocked;
  if (exchange.bulk.empty() || ++exchange.frames_since_chunk < kFramesPerChunk) {
    for (const wire::Lane which : {wire::Lane::kReplies, wire::Lane::kRequests}) {
      const SendLane& lane = exchange.lane(which == wire::Lane::kReplies);
      if (lane.unsent() == nullptr) continue;
      if (coalesce && IsWorthHolding(peer, lane)) {
        idle = Step::kHeld;
      } else if (SendRecords(peer, which, room, now)) {
        return Step::kSent;
      }
    }
  }
  if (exchange.bulk.empty()) return idle;
  SendChunk(peer, room, now);
  return Step::kSent;
}

bool Sender::SendRecords(Peer& peer, wire::Lane which, base::MutableBytes room, base::Time now) {
  // A frame this full comes from a sender that will soon need its operations back.
  constexpr uint8_t kRecordsWorthAnAck = 8;
  SendLane& lane = peer.exchange().lane(which == wire::Lane::kReplies);
  packet::Body body;
  packet::Content content;
  if (!lane.Pack(which, room, shared_.settings().coalesce ? UINT8_MAX : 1, body, content,
                 [&](Outbound& operation) { return Start(operation, room.size()); })) {
    return false;
  }
  body.ack_request |= content.count >= kRecordsWorthAnAck;
  peer.Send(body, content, now);
  if (2 * (body.bytes + body.tail.size()) > room.size()) peer.WantLargerFrames(now);
  return true;
}

bool Sender::Start(Outbound& operation, size_t frame_room) {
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
  operation.fields = operation.record.fields;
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

void Sender::SendChunk(Peer& peer, base::MutableBytes room, base::Time now) {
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

bool Sender::Resend(Peer& peer, std::byte* to, base::Time now) {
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
