#include "message/send/frame_scheduler.h"

#include <algorithm>
#include <optional>

#include "base/likely.h"
#include "message/send/packing.h"

namespace skua::message {
namespace {

// With this many operations open, the caller may soon need them back. One that injects and wants no
// report needs only room in the queue.
constexpr uint32_t kAckRequestOperations = 64;
constexpr uint32_t kAckRequestInjected = kMaxQueuedPerPeer / 2;

bool IsUnreported(const Ticket& ticket) {
  constexpr uint16_t kUnreported = Ticket::kInjected | Ticket::kQuiet;
  return (ticket.flags & kUnreported) == kUnreported;
}

bool NeedsAckSoon(SendStream& stream) {
  if (SKUA_LIKELY(stream.size() < kAckRequestOperations)) return false;
  return !stream.has_unsent() &&
         (!IsUnreported(stream.back()) || stream.size() >= kAckRequestInjected);
}

// A frame that is half full is reason to try for larger ones.
bool WantsLargerFrames(const packet::Connection& connection, size_t bytes, base::Time now) {
  return SKUA_UNLIKELY(2 * bytes > wire::kFirstFrameBytes - wire::kHeaderBytes) &&
         2 * bytes > connection.max_body_bytes() && connection.IsFrameProbeDue(now);
}

bool IsAlone(const PeerSender& peer, SendStream& stream, const Ticket& ticket) {
  return !peer.is_blocked() && !stream.IsGated(ticket) && stream.is_unsent_last();
}

[[gnu::flatten, gnu::noinline]] bool SendAloneLocally(PeerSender& peer, SendStream& stream,
                                                      const Ticket& ticket, base::Time now) {
  packet::Connection& connection = peer.connection();
  if (SKUA_UNLIKELY(!connection.is_clear_locally() || !IsAlone(peer, stream, ticket))) return false;
  const packet::Content content = stream.TakeOne();
  std::byte* to = connection.rings().body_buffer();
  stream.WriteLaneHeader(to, wire::Position(content.position));
  base::Copy(to + stream.header_bytes(), ticket.record, ticket.record_bytes);
  connection.SendLocally({.bytes = stream.header_bytes() + ticket.record_bytes,
                          .ack_request = ticket.Has(Ticket::kPrompt) || NeedsAckSoon(stream),
                          .ack_may_wait = IsUnreported(ticket)},
                         content, now);
  return true;
}

// The stream's next ticket, as a frame of these `bytes`. The connection is_clear(), and its outbox
// has a buffer.
template <bool kShortAndBare>
[[gnu::always_inline]] inline void SendOne(packet::Connection& connection, SendStream& stream,
                                           const Ticket& ticket, size_t bytes, bool alone,
                                           base::Time now) {
  const packet::Outbox& outbox = connection.egress().outbox();
  const packet::Content content = stream.TakeOne();
  const packet::Body body = {.bytes = bytes,
                             .ack_request = ticket.Has(Ticket::kPrompt) || NeedsAckSoon(stream),
                             .alone = alone,
                             .mark = stream.mark()};
  const wire::HeaderWords header = connection.NumberClear(body, content, now);
  std::byte* to = outbox.buffer() + wire::kHeaderBytes;
  const base::Bytes record(ticket.record, ticket.record_bytes);
  stream.WriteLaneHeader(to, wire::Position(content.position));
  base::Copy(to + bytes - record.size(), record.data(), record.size());
  kShortAndBare ? connection.PushShortAndBare(header, body, now)
                : connection.Push(header, body, now);
}

[[gnu::flatten, gnu::noinline]] bool SendLongOrSealedAlone(PeerSender& peer, SendStream& stream,
                                                           const Ticket& ticket, base::Time now) {
  if (WantsLargerFrames(peer.connection(), ticket.record_bytes, now)) return false;
  SendOne<false>(peer.connection(), stream, ticket, stream.header_bytes() + ticket.record_bytes,
                 /*alone=*/true, now);
  return true;
}

// For a clear stream whose records do not share frames. Returns how many it has sent, which is
// none if the first is not short and bare.
[[gnu::flatten, gnu::noinline]] size_t SendSingly(packet::Connection& connection,
                                                  SendStream& stream, size_t most, base::Time now) {
  size_t frames = 0;
  do {
    const Ticket& ticket = stream.unsent();
    const size_t bytes = wire::kLaneHeaderBytes + ticket.record_bytes;
    if (stream.IsGated(ticket) || !connection.IsShortAndBare(bytes) ||
        !connection.egress().outbox().Reserve())
      break;
    SendOne<true>(connection, stream, ticket, bytes, /*alone=*/false, now);
  } while (++frames != most && stream.has_unsent() && connection.is_clear());
  return frames;
}

void SendNotices(PeerSender& peer, base::MutableBytes room, base::Time now) {
  packet::Body body;
  packet::Content content;
  peer.notices().Pack(room, body, content);
  peer.connection().Send(body, content, now);
}

void SendResults(PeerSender& peer, SendStream& stream, base::MutableBytes room, base::Time now) {
  packet::Body body = {.mark = stream.mark()};
  packet::Content content;
  stream.results().Pack(room, body, content);
  content.offset = uint64_t{stream.id().value()} << 32U;
  content.position = PeerSender::kResultsFrame;
  content.kind = packet::Content::KindOf(content.kind, stream.priority());
  peer.connection().Send(body, content, now);
}

}  // namespace

FrameScheduler::FrameScheduler(ReadyQueue& ready, OutboundTable& outbound, const Settings& settings,
                               base::Counters& counters)
    : ready_(ready),
      outbound_(outbound),
      counters_(counters),
      eager_bytes_(settings.eager_bytes),
      records_per_frame_(settings.coalesce ? UINT8_MAX : 1) {}

SendStream* FrameScheduler::FindClearStream(PeerSender& peer) {
  if (!peer.has_only_plain_records() || !peer.connection().is_clear()) return nullptr;
  SendStream& stream = peer.replies().has_unsent() ? peer.replies() : peer.requests();
  return stream.has_unsent() && !stream.IsGated(stream.unsent()) ? &stream : nullptr;
}

// Flattened, like Run, so that a frame's header and books stay in registers.
[[gnu::flatten]] bool FrameScheduler::SendAlone(PeerSender& peer, SendStream& stream,
                                                const Ticket& ticket, base::Time now) {
  packet::Connection& connection = peer.connection();
  if (SKUA_UNLIKELY(!connection.is_clear())) return SendAloneLocally(peer, stream, ticket, now);
  if (SKUA_UNLIKELY(!connection.egress().outbox().Reserve() || !IsAlone(peer, stream, ticket)))
    return false;
  const size_t bytes = stream.header_bytes() + ticket.record_bytes;
  if (SKUA_UNLIKELY(!connection.IsShortAndBare(bytes)))
    return SendLongOrSealedAlone(peer, stream, ticket, now);
  SendOne<true>(connection, stream, ticket, bytes, /*alone=*/true, now);
  return true;
}

[[gnu::flatten, gnu::noinline]] void FrameScheduler::Run(base::Time now) {
  ReadyQueue::List& peers = ready_.peers();
  starved_ = false;
  if (peers.empty()) return;
  ready_.OnTransmit(static_cast<PeerSender*>(peers.front())->connection().round_trip().smoothed(),
                    now);
  ReadyQueue::List later;
  const size_t express_frames = SKUA_LIKELY(ready_.express().empty()) ? 0 : ServeExpress(now);
  size_t frames = express_frames;
  while (Ready* ready = peers.front()) {
    auto& peer = static_cast<PeerSender&>(*ready);
    const size_t burst = peer.connection().egress().link().burst;
    if (frames >= burst) break;
    const Step step = Serve(peer, now, burst, frames);
    ReadyQueue::List::Remove(peer);
    starved_ |= step == Step::kStarved;
    peer.set_blocked(step == Step::kBlocked);
    if (step == Step::kMore || step == Step::kStarved) later.PushBack(peer);
  }
  peers.Splice(later);
  express_credit_ += (frames - express_frames) * Turns<SendStream>::kMostInARow;
}

// Returns the frames that it has sent. A peer's place in the queue stays as it is.
[[gnu::noinline]] size_t FrameScheduler::ServeExpress(base::Time now) {
  ReadyQueue::ExpressList& express = ready_.express();
  express_credit_ = std::min(express_credit_, link::kMaxBurst);
  size_t frames = 0;
  while (express_credit_ != 0 && !express.empty()) {
    auto& peer = static_cast<PeerSender&>(*express.front());
    packet::Connection& connection = peer.connection();
    std::byte* to =
        frames < connection.egress().link().burst ? connection.BodyBuffer(now) : nullptr;
    if (to == nullptr) break;
    ReadyQueue::ExpressList::Remove(peer);
    if (!peer.MayHaveExpressWork() || ChooseAndSend(peer, to, now) != Step::kSent) continue;
    ++frames;
    --express_credit_;
    if (peer.MayHaveExpressWork()) express.PushBack(peer);
  }
  return frames;
}

FrameScheduler::Step FrameScheduler::Serve(PeerSender& peer, base::Time now, size_t burst,
                                           size_t& frames) {
  for (;;) {
    SendStream* stream = FindClearStream(peer);
    if (stream == nullptr && !peer.HasUnsent() && !peer.connection().has_resend()) {
      return Step::kNothing;
    }
    if (frames >= burst) return Step::kMore;
    if (stream != nullptr && (records_per_frame_ == 1 || stream->is_unsent_last())) {
      const size_t sent = SendSingly(peer.connection(), *stream, burst - frames, now);
      frames += sent;
      if (sent != 0) continue;
    }
    std::byte* to = peer.connection().BodyBuffer(now);
    if (to == nullptr) return Step::kStarved;
    if (stream != nullptr) {
      SendLogged(peer, *stream, to, now);
    } else if (const Step step = ChooseAndSend(peer, to, now); step != Step::kSent) {
      return step;
    }
    ++frames;
  }
}

void FrameScheduler::SendLogged(PeerSender& peer, SendStream& stream, std::byte* to,
                                base::Time now) {
  const size_t room = peer.connection().max_clear_body_bytes();
  packet::Content content = stream.BeginFrame(to);
  size_t bytes = wire::kLaneHeaderBytes;
  uint32_t records = 0;
  uint16_t flags = 0;
  // A run ends with each block of the log.
  do {
    const SendStream::Run run =
        stream.CopyRun(to + bytes, room - bytes, records_per_frame_ - records);
    bytes += run.bytes;
    records += run.records;
    flags |= run.flags;
  } while (records < records_per_frame_ && stream.has_unsent() &&
           !stream.IsGated(stream.unsent()) && stream.unsent().record_bytes <= room - bytes);
  content.count = static_cast<uint8_t>(records);
  FinishRecords(peer, stream, {.bytes = bytes, .ack_request = (flags & Ticket::kPrompt) != 0},
                content, now);
}

void FrameScheduler::FinishRecords(PeerSender& peer, SendStream& stream, packet::Body body,
                                   const packet::Content& content, base::Time now) {
  packet::Connection& connection = peer.connection();
  body.ack_request |= NeedsAckSoon(stream);
  body.mark = stream.mark();
  connection.Send(body, content, now);
  if (WantsLargerFrames(connection, body.bytes + body.tail.size(), now)) {
    connection.WantLargerFrames(now);
  }
}

[[gnu::flatten, gnu::noinline]] FrameScheduler::Step FrameScheduler::ChooseAndSend(PeerSender& peer,
                                                                                   std::byte* to,
                                                                                   base::Time now) {
  packet::Connection& connection = peer.connection();
  const base::MutableBytes room(to, connection.max_body_bytes());
  const bool is_clear = connection.is_clear();
  if (!is_clear && connection.has_resend() && Resend(peer, to, now)) return Step::kSent;
  if (!is_clear && !connection.CanNumber()) return Step::kBlocked;
  if (peer.notices().has_unsent()) {
    SendNotices(peer, room, now);
    return Step::kSent;
  }
  SendStream* stream = peer.NextStream();
  if (stream == nullptr)
    return peer.HasUnsent() || connection.has_resend() ? Step::kBlocked : Step::kNothing;
  if (!is_clear && !connection.CongestionAdmits(now) && !peer.MayOverdraw(*stream))
    return Step::kBlocked;
  switch (stream->TakeTurn()) {
    case SendStream::Turn::kRecords:
      if (connection.is_local() && IsToBeLent(*stream)) {
        SendLent(peer, *stream, to, now);
      } else {
        SendAnyRecords(peer, *stream, room, now);
      }
      break;
    case SendStream::Turn::kResults:
      SendResults(peer, *stream, room, now);
      break;
    case SendStream::Turn::kChunk:
      SendChunk(peer, *stream, room, now);
      break;
  }
  peer.OnFrameSent(*stream);
  return Step::kSent;
}

// The first record always fits.
[[gnu::flatten, gnu::noinline]] void FrameScheduler::SendAnyRecords(PeerSender& peer,
                                                                    SendStream& stream,
                                                                    base::MutableBytes room,
                                                                    base::Time now) {
  packet::Content content = stream.BeginFrame(room.data());
  packet::Body body = {.bytes = stream.header_bytes()};
  uint16_t flags = 0;
  while (stream.has_unsent() && content.count < records_per_frame_ && body.tail.empty()) {
    Ticket& ticket = stream.unsent();
    if (stream.unsent_offset() == 0 && stream.MustWait(ticket)) break;
    if (ticket.Has(Ticket::kLogged) && stream.MustAnnounce(ticket) &&
        ticket.operation == Operation::kSend && ticket.payload_bytes != 0) {
      outbound_.Unlog(peer, stream, ticket);
    }
    if (ticket.Has(Ticket::kLogged)) {
      if (ticket.record_bytes > room.size() - body.bytes) break;
      const SendStream::Run run = stream.CopyRun(&room[body.bytes], room.size() - body.bytes,
                                                 records_per_frame_ - content.count);
      body.bytes += run.bytes;
      content.count += run.records;
      flags |= run.flags;
      continue;
    }
    if (peer.connection().is_local() && content.count != 0 && IsToBeLent(stream)) break;
    if (!PackOutbound(stream, room, body)) break;
    ++content.count;
    if (stream.unsent_offset() != 0) break;
    flags |= ticket.flags;
  }
  body.ack_request = (flags & Ticket::kPrompt) != 0;
  FinishRecords(peer, stream, body, content, now);
}

[[gnu::noinline]] bool FrameScheduler::IsToBeLent(SendStream& stream) const {
  const Ticket& ticket = stream.unsent();
  if (ticket.Has(Ticket::kLogged) || stream.unsent_offset() != 0) return false;
  const Outbound& operation = *ticket.outbound;
  const size_t bytes = operation.payload.size();
  return (operation.operation == Operation::kSend || operation.operation == Operation::kWrite) &&
         !operation.withdrawn && !IsHeaderOnly(operation, stream.MustAnnounce(ticket), 0) &&
         bytes != 0 && FindLendable(operation, 0, bytes).size() == bytes;
}

[[gnu::noinline]] void FrameScheduler::SendLent(PeerSender& peer, SendStream& stream, std::byte* to,
                                                base::Time now) {
  const Ticket& ticket = stream.unsent();
  Outbound& operation = *ticket.outbound;
  std::byte* const lane = to + wire::kLentRecordHeaderBytes;
  packet::Content content = stream.BeginFrame(lane);
  content.count = 1;
  const packet::Body body = {.bytes = PackLentRecord(operation, to, lane + stream.header_bytes()),
                             .ack_request = ticket.Has(Ticket::kPrompt)};
  operation.header_only = false;
  OutboundTable::OnBegun(operation);
  stream.OnPieceSent(operation.payload.size(), /*is_last=*/true);
  FinishRecords(peer, stream, body, content, now);
}

bool FrameScheduler::PackOutbound(SendStream& stream, base::MutableBytes room, packet::Body& body) {
  const Ticket& ticket = stream.unsent();
  Outbound& operation = *ticket.outbound;
  const size_t offset = stream.unsent_offset();
  if (offset == 0) {
    operation.header_only =
        operation.withdrawn ||
        IsHeaderOnly(operation, stream.MustAnnounce(ticket), room.size() - stream.header_bytes());
    operation.record.handle = OutboundPool::HandleOf(operation);
  }
  const std::optional<size_t> packed =
      PackRecord(operation, offset, room, stream.is_unsent_last(), body);
  if (!packed) return false;
  if (offset == 0) OutboundTable::OnBegun(operation);
  stream.OnPieceSent(*packed,
                     operation.header_only || offset + *packed == operation.payload.size());
  return true;
}

bool FrameScheduler::IsHeaderOnly(const Outbound& operation, bool must_announce,
                                  size_t record_room) const {
  const wire::Record& record = operation.record;
  switch (record.kind) {
    case wire::RecordKind::kMessage:
      return operation.awaits_match || record.length > (must_announce ? 0 : eager_bytes_);
    case wire::RecordKind::kActive:
      return wire::kRecordHeaderBytes[record.fields] + operation.argument_bytes() + record.length >
             record_room;
    case wire::RecordKind::kWrite:
      return record.length > std::max(eager_bytes_, kOrderedWriteBytes);
    default:
      return operation.is_sink() && operation.payload.size() == 0;
  }
}

void FrameScheduler::SendChunk(PeerSender& peer, SendStream& stream, base::MutableBytes room,
                               base::Time now) {
  Outbound& source = *stream.next_source();
  if (source.sent == 0 && source.operation == Operation::kSend) {
    counters_.Add(base::Count::kRendezvousSent);
  }
  packet::Body body;
  size_t bytes = peer.connection().is_local() ? PackLoan(source, room.data(), body) : 0;
  if (bytes == 0) {
    bytes = std::min<uint64_t>(source.granted - source.sent,
                               room.size() - wire::ChunkHeaderBytes(source.is_served()));
    PackChunk(source, source.sent, bytes, room.data(), body);
  }
  peer.connection().Send(body,
                         {.reference = OutboundPool::HandleOf(source),
                          .offset = source.sent,
                          .kind = packet::Content::KindOf(static_cast<uint8_t>(wire::Lane::kChunk),
                                                          stream.priority())},
                         now);
  source.sent += bytes;
  if (source.sent == source.granted) BulkList::Remove(source);
  peer.connection().WantLargerFrames(now);
}

[[gnu::noinline]] bool FrameScheduler::Resend(PeerSender& peer, std::byte* to, base::Time now) {
  const std::optional<packet::Connection::Lost> lost = peer.connection().NextResend(now);
  if (!lost) return false;
  const packet::Content& content = lost->content;
  const auto lane = static_cast<wire::Lane>(content.lane());
  // A packet whose contents no longer matter goes again empty, to fill its number.
  packet::Body body;
  if (lane == wire::Lane::kChunk) {
    if (Outbound* source = outbound_.FindSource(content.reference)) {
      const size_t bytes = content.size - wire::ChunkHeaderBytes(source->is_served());
      PackChunk(*source, content.offset, bytes, to, body);
    }
  } else if (lane == wire::Lane::kNotices) {
    SendStream* owner = peer.OwnerOfNotices(content);
    (owner != nullptr ? owner->results() : peer.notices()).Repack(content, to, body);
    if (owner != nullptr) body.mark = owner->mark();
  } else if (content.lane() != packet::Content::kNoLane) {
    RepackRecords(*peer.FindStream(SendStream::IdOf(content)), content, to, body);
  }
  // A buffer that changed under its first sending failed the checksum, and would do so again.
  body.unstable = true;
  peer.connection().Resend(*lost, body, now);
  return true;
}

}  // namespace skua::message
