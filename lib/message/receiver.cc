#include "message/receiver.h"

#include <utility>

#include "message/matcher.h"
#include "message/shared.h"
#include "message/station.h"
#include "wire/notice.h"

namespace skua::message {

Receiver::Result Receiver::OnBody(Peer& peer, base::Bytes body, base::Time now) {
  // Only a peer that draws answers and never acknowledges them gets this far.
  constexpr size_t kMostNotices = size_t{1} << 20U;
  if (body.empty()) return Result::kTaken;
  if (shared_.notices.in_use() >= kMostNotices) [[unlikely]] {
    if (peer.exchange().notices.size() >= kMaxDebts) return Result::kViolation;
  }
  const auto lane = static_cast<wire::Lane>(body.front());
  if (lane <= wire::Lane::kReplies) [[likely]] {
    return OnOrdered(peer, lane, body);
  }
  wire::Chunk chunk;
  const bool valid = lane == wire::Lane::kNotices
                         ? TakeNotices(peer, body.subspan(1))
                         : lane == wire::Lane::kChunk && wire::ParseChunk(body, chunk) &&
                               shared_.transfers.OnChunk(peer, chunk, now);
  return valid ? Result::kTaken : Result::kViolation;
}

[[gnu::noinline]] bool Receiver::TakeNotices(Peer& peer, base::Bytes notices) {
  while (!notices.empty()) {
    wire::Notice notice;
    if (!wire::ParseNotice(notices, notice)) return false;
    if (notice.kind == wire::NoticeKind::kAbort && !notice.Has(wire::kSinkIsRead)) {
      shared_.transfers.OnAbort(peer, notice);
    } else if (!shared_.ledger.OnNotice(peer, notice)) {
      return false;
    }
  }
  return true;
}

Receiver::Result Receiver::OnOrdered(Peer& peer, wire::Lane which, base::Bytes body) {
  if (body.size() <= wire::kLaneHeaderBytes) return Result::kViolation;
  ReceiveLane& lane = peer.exchange().in[static_cast<size_t>(which)];
  const auto position = base::Load<wire::Position>(&body[1]);
  const base::Bytes records = body.subspan(wire::kLaneHeaderBytes);
  if (position < lane.expected) [[unlikely]] {
    shared_.counters.Add(base::Count::kDropStaleRecord);
    return Result::kTaken;
  }
  // If the lane was refused, this frame shows that the sender has rewound it.
  peer.SetStandingFlag(HeldFlag(which), false);
  if (position != lane.expected) [[unlikely]] {
    const Result result = StoreEarly(lane, position, records);
    if (result == Result::kNoMemory) peer.CountDrop(base::Count::kDropReorderFull);
    return result;
  }
  if (!TakeRecords(peer, which, lane, records)) return Result::kViolation;
  return lane.early.empty() ? Result::kTaken : TakeStored(peer, which, lane);
}

[[gnu::noinline]] Receiver::Result Receiver::TakeStored(Peer& peer, wire::Lane which,
                                                        ReceiveLane& lane) {
  while (!lane.early.empty() && lane.early.begin()->first <= lane.expected) {
    const auto stored = lane.early.extract(lane.early.begin());
    if (stored.key() != lane.expected || !TakeRecords(peer, which, lane, stored.mapped().bytes())) {
      return Result::kViolation;
    }
  }
  return Result::kTaken;
}

[[gnu::noinline]] Receiver::Result Receiver::StoreEarly(ReceiveLane& lane, wire::Position position,
                                                        base::Bytes records) {
  if (position - lane.expected >= wire::kRewindDistance || lane.early.contains(position)) {
    return Result::kViolation;
  }
  if (!shared_.unexpected.HasRoomFor(records.size())) return Result::kNoMemory;
  base::SizeClassPool::Block copy = shared_.unexpected.Allocate(records.size());
  base::Copy(copy.data(), records.data(), records.size());
  lane.early.emplace(position, std::move(copy));
  shared_.counters.Add(base::Count::kFramesReordered);
  return Result::kTaken;
}

bool Receiver::TakeRecords(Peer& peer, wire::Lane which, ReceiveLane& lane, base::Bytes records) {
  const Inbox* inbox = peer.station().FindInbox(0);
  const auto first = static_cast<wire::RecordKind>(records.front());
  if (first == wire::RecordKind::kMessage && which == wire::Lane::kRequests && !lane.is_open() &&
      inbox != nullptr && inbox->queue != nullptr) [[likely]] {
    lane.expected =
        lane.expected + inbox->queue->matcher().DeliverPlain(peer.address(), *inbox, records);
  }
  return records.empty() || TakeAnyRecords(peer, which, lane, records);
}

[[gnu::flatten, gnu::noinline]] bool Receiver::TakeAnyRecords(Peer& peer, wire::Lane which,
                                                              ReceiveLane& lane,
                                                              base::Bytes records) {
  while (!records.empty()) {
    wire::ParsedRecord record;
    if (!wire::ParseRecord(records, record)) return false;
    const Outcome outcome = Take(peer, which, lane, record);
    if (outcome.kind != Outcome::kTaken) [[unlikely]] {
      if (outcome.kind == Outcome::kViolation) return false;
      shared_.throttle.Refuse(peer, which, outcome, record.channel);
      return true;
    }
    ++lane.expected;
  }
  return true;
}

Outcome Receiver::Take(Peer& peer, wire::Lane which, ReceiveLane& lane,
                       const wire::ParsedRecord& record) {
  const bool continues = record.kind == wire::RecordKind::kContinuation;
  if (continues != lane.is_open()) return {Outcome::kViolation};
  if (continues) {
    if (lane.assembly == nullptr) return Outcome::Reject(std::exchange(lane.broken, Error::kNone));
    const bool fits = shared_.transfers.Continue(*lane.assembly, record.payload);
    return {fits ? Outcome::kTaken : Outcome::kViolation};
  }
  if (which == wire::Lane::kReplies) {
    if (record.kind != wire::RecordKind::kActive) return {Outcome::kViolation};
    return peer.station().active_messages().Deliver(peer, record, /*is_reply=*/true);
  }
  Inbox* inbox = peer.station().FindInbox(record.channel);
  if (record.kind == wire::RecordKind::kMessage) {
    if (inbox == nullptr || inbox->queue == nullptr) return Outcome::Reject(Error::kUnknownChannel);
    return inbox->queue->matcher().Deliver(peer, *inbox, record);
  }
  if (!shared_.throttle.CanOweMore(peer)) return {Outcome::kOwesAnswers};
  if (record.kind == wire::RecordKind::kActive) {
    return peer.station().active_messages().Deliver(peer, record, /*is_reply=*/false);
  }
  if (inbox == nullptr) return Outcome::Reject(Error::kUnknownChannel);
  return shared_.remote_access.Serve(peer, *inbox, record);
}

}  // namespace skua::message
