#include "message/receive/record_dispatcher.h"

#include <utility>

#include "base/likely.h"
#include "wire/notice.h"

namespace skua::message {
namespace {

using packet::Receipt;

Receipt ReceiptFor(bool valid) { return valid ? Receipt::kTaken : Receipt::kViolation; }

}  // namespace

RecordDispatcher::RecordDispatcher(MatchResources& matching, OutboundTable& outbound,
                                   RemoteAccess& remote_access, FlowControl& flow, Agenda& agenda)
    : counters_(matching.counters),
      store_(matching.store),
      transfers_(matching.transfers),
      outbound_(outbound),
      remote_access_(remote_access),
      flow_(flow),
      active_messages_(matching, agenda) {}

Receipt RecordDispatcher::OnBody(PeerReceiver& peer, base::Bytes body, base::Time now) {
  if (peer.Expects(wire::Lane::kReplies, body)) {
    return ReceiptFor(TakeAnyRecords(peer, peer.stream(wire::Lane::kReplies),
                                     body.subspan(wire::kLaneHeaderBytes)));
  }
  if (flow_.IsHoarding(peer.flow())) return Receipt::kViolation;
  const auto lane = static_cast<wire::Lane>(body.front());
  if (lane <= wire::Lane::kReplies) return OnAnyFrame(peer, peer.stream(lane), body);
  if (lane == wire::Lane::kNotices) return ReceiptFor(TakeNotices(peer, body.subspan(1)));
  wire::Chunk chunk;
  return ReceiptFor(lane == wire::Lane::kChunk && wire::ParseChunk(body, chunk) &&
                    transfers_.OnChunk(peer.transfers(), chunk, now));
}

[[gnu::noinline]] Receipt RecordDispatcher::OnAnyFrame(PeerReceiver& peer, ReceiveStream& stream,
                                                       base::Bytes body) {
  if (body.size() <= wire::kLaneHeaderBytes) return Receipt::kViolation;
  auto position = base::Load<wire::Position>(&body[1]);
  const base::Bytes records = body.subspan(wire::kLaneHeaderBytes);
  if (position < stream.expected()) {
    counters_.Add(base::Count::kDropStaleRecord);
    return Receipt::kTaken;
  }
  // If the stream was refused, this frame shows that the sender has rewound it.
  stream.Release(peer.sender().connection());
  if (position != stream.expected()) return KeepEarly(stream, position, records);
  const auto take = [&](base::Bytes frame) {
    return stream.lane() == wire::Lane::kRequests ? TakeRequests(peer, frame)
                                                  : TakeAnyRecords(peer, stream, frame);
  };
  if (!take(records)) return Receipt::kViolation;
  for (ReceiveStream::Frame kept; stream.TakeKept(position, kept); kept = {}) {
    if (position != stream.expected() || !take(kept.bytes())) return Receipt::kViolation;
  }
  return Receipt::kTaken;
}

Receipt RecordDispatcher::KeepEarly(ReceiveStream& stream, wire::Position position,
                                    base::Bytes records) {
  if (!stream.CanKeep(position)) return Receipt::kViolation;
  if (!store_.HasRoomFor(records.size())) return Receipt::kNoMemory;
  ReceiveStream::Frame copy = store_.Allocate(records.size());
  base::Copy(copy.data(), records.data(), records.size());
  stream.Keep(position, std::move(copy));
  counters_.Add(base::Count::kFramesReordered);
  return Receipt::kTaken;
}

// Takes the first record off `records`, if it is a whole message that a plain receive holds.
bool RecordDispatcher::TakeWholeMessage(const PeerReceiver& peer, uint16_t form,
                                        base::Bytes& records) {
  wire::WholeMessage message;
  if (!wire::PeekWholeMessage(records, form, message)) return false;
  const Channel* channel = channels_.Find(message.channel);
  if (SKUA_UNLIKELY(channel == nullptr || channel->queue == nullptr ||
                    !channel->queue->DeliverWhole(peer.address(), *channel, message))) {
    return false;
  }
  counters_.Add(base::Count::kMessagesReceived);
  records = {message.payload.end(), records.end()};
  return true;
}

bool RecordDispatcher::TakeRequests(PeerReceiver& peer, base::Bytes records) {
  ReceiveStream& stream = peer.stream(wire::Lane::kRequests);
  constexpr uint16_t kTagged = wire::FormOf(wire::RecordKind::kMessage, wire::kHasTag);
  if (SKUA_LIKELY(!stream.assembly().is_open())) {
    while (SKUA_LIKELY(records.size() >= wire::kRecordHeaderBytes[0])) {
      // The commonest form gets a copy of the code in which it is a constant.
      const auto form = base::Load<uint16_t>(records.data());
      if (SKUA_UNLIKELY(!(SKUA_LIKELY(form == kTagged) ? TakeWholeMessage(peer, kTagged, records)
                                                       : TakeWholeMessage(peer, form, records)))) {
        break;
      }
      stream.OnRecordTaken();
      if (SKUA_LIKELY(records.empty())) return true;
    }
  }
  return TakeAnyRecords(peer, stream, records);
}

// Flattened so that a parsed record stays in registers.
[[gnu::flatten, gnu::noinline]] bool RecordDispatcher::TakeAnyRecords(PeerReceiver& peer,
                                                                      ReceiveStream& stream,
                                                                      base::Bytes records) {
  if (flow_.IsHoarding(peer.flow())) return false;
  for (; !records.empty(); stream.OnRecordTaken()) {
    wire::ParsedRecord record;
    if (!wire::ParseRecord(records, record)) return false;
    const Outcome outcome = Take(peer, stream, record);
    if (outcome.kind == Outcome::kTaken) continue;
    if (outcome.kind == Outcome::kViolation) return false;
    if (outcome.kind != Outcome::kTakenOnLastBytes) {
      flow_.Refuse(peer.flow(), stream.lane(), stream.expected(), outcome, record.channel);
      stream.Hold(peer.sender().connection());
      break;
    }
    flow_.AskForHeadersOnly(peer.flow());
  }
  return true;
}

Outcome RecordDispatcher::Take(PeerReceiver& peer, ReceiveStream& stream,
                               const wire::ParsedRecord& record) {
  Assembly& assembly = stream.assembly();
  const bool continues = record.kind == wire::RecordKind::kContinuation;
  if (continues != assembly.is_open()) return {Outcome::kViolation};
  if (continues) {
    if (assembly.transfer == nullptr) {
      return Outcome::Reject(std::exchange(assembly.broken, Error::kNone));
    }
    const bool fits = transfers_.Continue(*assembly.transfer, record.payload);
    return {fits ? Outcome::kTaken : Outcome::kViolation};
  }
  const bool is_reply = stream.lane() == wire::Lane::kReplies;
  if (is_reply && record.kind != wire::RecordKind::kActive) return {Outcome::kViolation};
  if (!is_reply && record.kind != wire::RecordKind::kMessage && !flow_.CanOweMore(peer.flow())) {
    return {Outcome::kOwesAnswers};
  }
  if (record.kind == wire::RecordKind::kActive) {
    return active_messages_.Deliver(peer.transfers(), record, is_reply);
  }
  Channel* channel = channels_.Find(record.channel);
  if (channel == nullptr) return Outcome::Reject(Error::kUnknownChannel);
  const Origin origin = {peer.transfers(), assembly};
  switch (record.kind) {
    case wire::RecordKind::kMessage:
      if (channel->queue == nullptr) return Outcome::Reject(Error::kUnknownChannel);
      return channel->queue->Deliver(origin, *channel, record);
    case wire::RecordKind::kWrite:
      return remote_access_.Write(origin, *channel, record);
    case wire::RecordKind::kRead:
      return remote_access_.Read(origin, *channel, record);
    default:
      return remote_access_.Apply(origin, *channel, record);
  }
}

[[gnu::noinline]] bool RecordDispatcher::TakeNotices(PeerReceiver& peer, base::Bytes notices) {
  while (!notices.empty()) {
    wire::Notice notice;
    if (!wire::ParseNotice(notices, notice)) return false;
    if (notice.kind == wire::NoticeKind::kGrant) {
      outbound_.OnGrant(peer.sender(), notice);
    } else if (notice.kind == wire::NoticeKind::kAbort && !notice.Has(wire::kSinkIsRead)) {
      transfers_.OnAbort(peer.transfers(), notice);
    } else if (notice.kind == wire::NoticeKind::kFlow ? !outbound_.OnFlow(peer.sender(), notice)
                                                      : !TakeAnswer(peer.sender(), notice)) {
      return false;
    }
  }
  return true;
}

// A done, a result, or the abort of a read.
bool RecordDispatcher::TakeAnswer(PeerSender& sender, const wire::Notice& notice) {
  const bool to_sink = notice.kind != wire::NoticeKind::kDone;
  Outbound* operation = outbound_.FindAwaiting(sender, to_sink ? notice.sink : notice.source);
  if (operation == nullptr) return true;
  if (operation->is_sink() != to_sink) return false;
  if (notice.kind == wire::NoticeKind::kResult) {
    if (notice.payload.size() != operation->result.size()) return false;
    operation->result.CopyIn(0, notice.payload);
  }
  if (operation->is_served() && notice.error == Error::kNone) {
    RemoteAccess::CountRead(channels_.Find(operation->record.channel));
  }
  outbound_.Answer(*operation, notice.error);
  return true;
}

void RecordDispatcher::FailPeer(PeerReceiver& peer, Error cause) {
  transfers_.FailPeer(peer.transfers(), cause);
  while (Announcement* announcement = peer.transfers().TakeAnnouncement()) {
    auto& message = static_cast<Unexpected&>(*announcement);
    if (const Channel* channel = message.envelope.channel) {
      channel->queue->Lose(message, cause);
    } else {
      store_.Destroy(message);
    }
  }
}

void RecordDispatcher::OnChannelClosed(const Channel& channel) {
  transfers_.Stop([&](const Purpose& purpose) { return purpose.channel == &channel; },
                  Error::kCanceled, Error::kUnknownChannel);
  if (channel.queue != nullptr) channel.queue->Purge(channel);
}

}  // namespace skua::message
