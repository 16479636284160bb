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
      agenda_(agenda),
      active_messages_(matching, flow.handler_time(), agenda) {}

Receipt RecordDispatcher::OnBody(PeerReceiver& peer, base::Bytes body, base::Time now) {
  if (peer.Expects(wire::Lane::kReplies, body)) {
    return ReceiptFor(
        TakeReplies(peer, peer.stream(wire::Lane::kReplies), body.subspan(wire::kLaneHeaderBytes)));
  }
  if (flow_.IsHoarding(peer.sender())) return Receipt::kViolation;
  const auto lane = static_cast<wire::Lane>(body.front());
  if (lane == wire::Lane::kNotices) return ReceiptFor(TakeNotices(peer, body.subspan(1)));
  if (lane != wire::Lane::kChunk) {
    return SKUA_UNLIKELY(lane >= wire::Lane::kLoan) ? OnLoan(peer, body, now)
                                                    : OnAnyFrame(peer, body, nullptr);
  }
  wire::Chunk chunk;
  return ReceiptFor(wire::ParseChunk(body, chunk) &&
                    transfers_.OnChunk(peer.transfers(), chunk, now));
}

[[gnu::noinline]] Receipt RecordDispatcher::OnLoan(PeerReceiver& peer, base::Bytes body,
                                                   base::Time now) {
  if (!peer.sender().connection().is_local()) return Receipt::kViolation;
  wire::Loan loan;
  if (static_cast<wire::Lane>(body.front()) == wire::Lane::kLoan) {
    wire::Chunk chunk;
    return ReceiptFor(wire::ParseLoan(body, chunk, loan) &&
                      transfers_.OnLoan(peer.transfers(), chunk, loan, now));
  }
  if (static_cast<wire::Lane>(body.front()) != wire::Lane::kLentRecord ||
      body.size() <= wire::kLentRecordHeaderBytes) {
    return Receipt::kViolation;
  }
  loan = base::Load<wire::Loan>(&body[1]);
  return OnAnyFrame(peer, body.subspan(wire::kLentRecordHeaderBytes), &loan);
}

// The buffer of the receive that the record is sure to fill, if there is one.
std::byte* RecordDispatcher::FindPlace(const PeerReceiver& peer, const ReceiveStream& stream,
                                       const wire::Record& record) {
  if (record.kind != wire::RecordKind::kMessage || stream.id().carries_replies()) return nullptr;
  const Channel* channel = channels_.Find(record.channel);
  if (channel == nullptr || channel->queue == nullptr) return nullptr;
  return channel->queue->FindPlace(
      {peer.sender().connection().address(), record.tag, record.Has(wire::kHasTag)}, record.length);
}

// The payload is read before anything is done, so that the record can still be refused.
bool RecordDispatcher::TakeLentRecord(PeerReceiver& peer, ReceiveStream& stream,
                                      base::Bytes records, const wire::Loan& loan) {
  wire::ParsedRecord record;
  if (!wire::ParseRecord(records, record) || !records.empty() || !record.payload.empty() ||
      (record.kind != wire::RecordKind::kMessage && record.kind != wire::RecordKind::kWrite) ||
      record.Has(wire::kHasHandle) || record.length != loan.bytes ||
      loan.bytes > wire::kMostLoanBytes || stream.assembly().is_open()) {
    return false;
  }
  packet::RingPair& rings = peer.sender().connection().rings();
  std::byte* const place = FindPlace(peer, stream, record);
  const iovec room = {place != nullptr ? place : rings.borrow_buffer(), loan.bytes};
  Outcome outcome = Outcome::Reject(Error::kNone);
  if (rings.loans().Borrow(loan, {&room, 1})) {
    counters_.Add(base::Count::kLocalBytesRead, loan.bytes);
    record.payload = {static_cast<const std::byte*>(room.iov_base), loan.bytes};
    outcome = Take(peer, stream, record);
  }
  if (outcome.kind == Outcome::kViolation) return false;
  if (Settle(peer, stream, outcome, record)) stream.OnRecordTaken();
  return true;
}

[[gnu::noinline]] Receipt RecordDispatcher::OnAnyFrame(PeerReceiver& peer, base::Bytes body,
                                                       const wire::Loan* loan) {
  wire::StreamFrame frame;
  if (!wire::ParseStreamFrame(body, frame)) return Receipt::kViolation;
  ReceiveStream* stream = peer.FindStream(frame.stream);
  if (stream == nullptr) {
    if (!peer.sender().has_streams()) return Receipt::kViolation;
    stream = peer.OpenStream(frame.stream);
    if (stream == nullptr) return Receipt::kNoMemory;
  }
  const auto take = [&](base::Bytes records) {
    return frame.stream.carries_replies() ? TakeReplies(peer, *stream, records)
                                          : TakeRequests(peer, *stream, records);
  };
  if (frame.position < stream->expected()) {
    counters_.Add(base::Count::kDropStaleRecord);
    return Receipt::kTaken;
  }
  if (stream->is_held()) {
    // This frame shows that the sender has rewound the stream.
    stream->Release(peer.sender().connection());
    if (peer.sender().has_streams() && !frame.stream.carries_replies()) {
      flow_.OnResumed(peer.FlowOf(*stream));
    }
  }
  if (loan != nullptr) {
    // A ring keeps its order, so nothing comes early.
    return ReceiptFor(stream->Expects(frame.position) &&
                      TakeLentRecord(peer, *stream, frame.records, *loan));
  }
  if (frame.position != stream->expected())
    return KeepEarly(*stream, frame.position, frame.records);
  if (!take(frame.records)) return Receipt::kViolation;
  for (ReceiveStream::Frame kept; stream->TakeKept(frame.position, kept); kept = {}) {
    if (frame.position != stream->expected() || !take(kept.bytes())) return Receipt::kViolation;
  }
  return Receipt::kTaken;
}

Receipt RecordDispatcher::KeepEarly(ReceiveStream& stream, wire::Position position,
                                    base::Bytes records) {
  if (!stream.CanKeep(position)) return Receipt::kViolation;
  if (!store_.HasRoomForEarlyFrame(stream.early_bytes(), records.size())) return Receipt::kNoMemory;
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
                    !channel->queue->DeliverWhole(peer.sender().connection(), *channel, message))) {
    return false;
  }
  counters_.Add(base::Count::kMessagesReceived);
  records = {message.payload.end(), records.end()};
  return true;
}

bool RecordDispatcher::TakeRequests(PeerReceiver& peer, ReceiveStream& stream,
                                    base::Bytes records) {
  return SKUA_LIKELY(TakeWholeMessages(peer, stream, records)) ||
         TakeOtherRequests(peer, stream, records);
}

bool RecordDispatcher::TakeWholeMessages(PeerReceiver& peer, ReceiveStream& stream,
                                         base::Bytes& records) {
  constexpr uint16_t kTagged = wire::FormOf(wire::RecordKind::kMessage, wire::kHasTag);
  if (SKUA_UNLIKELY(stream.assembly().is_open())) return false;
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
  return false;
}

bool RecordDispatcher::TakeOtherRequests(PeerReceiver& peer, ReceiveStream& stream,
                                         base::Bytes records) {
  const bool is_active =
      !records.empty() && records.front() == static_cast<std::byte>(wire::RecordKind::kActive);
  return is_active ? TakeActives(peer, stream, records) : TakeAnyRecords(peer, stream, records);
}

// The short way for whole active messages, from a peer that we owe nothing.
[[gnu::flatten, gnu::noinline]] bool RecordDispatcher::TakeActives(PeerReceiver& peer,
                                                                   ReceiveStream& stream,
                                                                   base::Bytes records) {
  wire::ParsedRecord record;
  if (!wire::PeekWholeActive(records, record) || stream.assembly().is_open() ||
      FlowControl::DebtsOf(peer.transfers()) != 0 || flow_.IsHoarding(peer.sender())) {
    return TakeAnyRecords(peer, stream, records);
  }
  do {
    records = {record.payload.end(), records.end()};
    agenda_.set_ends_frame(records.empty());
    const Outcome outcome = active_messages_.Deliver({peer.transfers(), stream}, record);
    agenda_.set_ends_frame(false);
    if (SKUA_UNLIKELY(outcome.kind != Outcome::kTaken)) {
      Refuse(peer, stream, outcome, wire::Record(record));
      return true;
    }
    stream.OnRecordTaken();
    if (records.empty()) return true;
  } while (wire::PeekWholeActive(records, record));
  return TakeAnyRecords(peer, stream, records);
}

// Flattened so that a parsed record stays in registers.
[[gnu::flatten, gnu::noinline]] bool RecordDispatcher::TakeAnyRecords(PeerReceiver& peer,
                                                                      ReceiveStream& stream,
                                                                      base::Bytes records) {
  if (flow_.IsHoarding(peer.sender())) return false;
  for (; !records.empty(); stream.OnRecordTaken()) {
    wire::ParsedRecord record;
    if (!wire::ParseRecord(records, record)) return false;
    const Outcome outcome = Take(peer, stream, record);
    if (outcome.kind == Outcome::kTaken) continue;
    if (outcome.kind == Outcome::kViolation) return false;
    if (!Settle(peer, stream, outcome, wire::Record(record))) break;
  }
  return true;
}

bool RecordDispatcher::Settle(PeerReceiver& peer, ReceiveStream& stream, Outcome outcome,
                              const wire::Record& record) {
  if (outcome.kind == Outcome::kTaken) return true;
  if (outcome.kind == Outcome::kTakenOnLastBytes) {
    flow_.AskForHeadersOnly(peer.FlowOf(stream), record);
    return true;
  }
  Refuse(peer, stream, outcome, record);
  return false;
}

[[gnu::noinline]] void RecordDispatcher::Refuse(PeerReceiver& peer, ReceiveStream& stream,
                                                Outcome outcome, const wire::Record& record) {
  flow_.Refuse(peer.FlowOf(stream), stream.id(), stream.expected(), outcome, record);
  stream.Hold(peer.sender().connection());
  if (stream.id().is_further()) peer.vouching().OnRefusal(peer.sender());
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
  const bool is_reply = stream.id().carries_replies();
  if (is_reply && record.kind != wire::RecordKind::kActive) return {Outcome::kViolation};
  if (!is_reply && record.kind != wire::RecordKind::kMessage &&
      FlowControl::DebtsOf(peer.transfers()) != 0 &&
      !flow_.CanOweMore(peer.FlowOf(stream), record.channel)) {
    return {Outcome::kOwesAnswers};
  }
  const Origin origin = {peer.transfers(), stream};
  if (record.kind == wire::RecordKind::kActive) return active_messages_.Deliver(origin, record);
  Channel* channel = channels_.Find(record.channel);
  if (channel == nullptr) return Outcome::Reject(Error::kUnknownChannel);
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
    if (!wire::ParseNotice(notices, notice) || !TakeNotice(peer, notice)) return false;
  }
  return true;
}

bool RecordDispatcher::TakeNotice(PeerReceiver& peer, const wire::Notice& notice) {
  PeerSender& sender = peer.sender();
  if (notice.kind > wire::NoticeKind::kFlow && !sender.has_streams()) return false;
  switch (notice.kind) {
    case wire::NoticeKind::kUnreadable:
      if (!sender.connection().is_local()) return false;
      [[fallthrough]];
    case wire::NoticeKind::kGrant:
      outbound_.OnGrant(sender, notice);
      return true;
    case wire::NoticeKind::kFlow:
    case wire::NoticeKind::kStreamFlow:
      return outbound_.OnFlow(sender, notice);
    case wire::NoticeKind::kStreamEnd:
      return peer.EndStream(notice.stream);
    case wire::NoticeKind::kVouch:
      outbound_.OnVouch(sender, notice.before);
      return true;
    default:
      if (notice.kind != wire::NoticeKind::kAbort || notice.Has(wire::kSinkIsRead)) {
        return TakeAnswer(sender, notice);
      }
      transfers_.OnAbort(peer.transfers(), notice);
      return true;
  }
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
  while (Announcement* announcement = peer.transfers().TakeNewestAnnouncement()) {
    auto& message = static_cast<Unexpected&>(*announcement);
    ReceiveStream* stream = peer.FindStream(message.stream);
    const bool ends_stream = stream != nullptr && stream->CutOff(message.serial);
    if (const Channel* channel = message.envelope.channel) {
      channel->queue->Lose(message, cause, ends_stream);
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
