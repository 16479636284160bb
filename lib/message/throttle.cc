#include "message/throttle.h"

#include <chrono>
#include <utility>

#include "message/shared.h"
#include "message/station.h"

namespace skua::message {
namespace {

using ThrottledList = base::List<Peer, ThrottleTag>;

// A woken sender may send a whole window in vain, so reviews are spaced out.
constexpr base::Duration kReviewInterval = std::chrono::microseconds(100);
constexpr base::Duration kSleepingReviewInterval = std::chrono::milliseconds(10);

}  // namespace

bool Throttle::CanOweMore(Peer& peer) const {
  const size_t debts = peer.exchange().Debts();
  const size_t everyones =
      shared_.ledger.pool().in_use() + shared_.transfers.size() + shared_.notices.in_use();
  // A peer to which we owe nothing is always served, so others cannot shut it out.
  return debts == 0 || (debts < kMaxDebts && everyones < 2 * kMaxOperations &&
                        shared_.copies.bytes_in_use() < 2 * kMaxCopiedBytes);
}

[[gnu::noinline]] void Throttle::Refuse(Peer& peer, wire::Lane which, Outcome outcome,
                                        uint32_t channel) {
  Exchange& exchange = peer.exchange();
  ReceiveLane& lane = exchange.in[static_cast<size_t>(which)];
  if (outcome.kind == Outcome::kNoBytes) {
    exchange.told_announce_only = true;
  } else if (outcome.kind != Outcome::kRejected) {
    exchange.pause_reason = outcome.kind;
    exchange.pause_channel = channel;
  }
  shared_.counters.Add(outcome.kind == Outcome::kRejected ? base::Count::kRequestsRejected
                                                          : base::Count::kNotReadySent);
  Tell(peer, {.flags = which == wire::Lane::kReplies ? wire::kRewindReplies : wire::kRewindRequests,
              .error = outcome.error,
              .position = lane.expected});
  peer.SetStandingFlag(HeldFlag(which), true);
  lane.expected = lane.expected + wire::kRewindDistance;
  lane.early.clear();
}

void Throttle::AskForHeadersOnly(Peer& peer) {
  if (!std::exchange(peer.exchange().told_announce_only, true)) Tell(peer, {});
}

void Throttle::Tell(Peer& peer, wire::Notice flow) {
  const Exchange& exchange = peer.exchange();
  flow.kind = wire::NoticeKind::kFlow;
  flow.serial = peer.NextFlowSerial();
  if (exchange.told_announce_only) flow.flags |= wire::kAnnounceOnly;
  if (exchange.pause_reason != Outcome::kTaken) flow.flags |= wire::kPaused;
  shared_.sender.Notify(peer, flow);
  if (!flow.Has(wire::kAnnounceOnly | wire::kPaused)) {
    ThrottledList::Remove(peer);
  } else if (!ThrottledList::IsLinked(peer)) {
    peers_.PushBack(peer);
  }
}

bool Throttle::MustStayPaused(Peer& peer) const {
  const Exchange& exchange = peer.exchange();
  switch (exchange.pause_reason) {
    case Outcome::kNoHeaders:
      return !receive_posted_ && !shared_.unexpected.HasRoomForHeader();
    case Outcome::kOwesAnswers:
      return exchange.Debts() > kMaxDebts / 2 || !CanOweMore(peer);
    case Outcome::kCompletionsUnread: {
      const Inbox* inbox = peer.station().FindInbox(exchange.pause_channel);
      return inbox != nullptr && !HasRoomForCompletion(*inbox);
    }
    default:
      return false;
  }
}

void Throttle::ReviewPeers(base::Time now) {
  if (now < last_review_ + kReviewInterval) return;
  last_review_ = now;
  for (Peer& peer : peers_) {
    Exchange& exchange = peer.exchange();
    const bool resume = exchange.pause_reason != Outcome::kTaken && !MustStayPaused(peer);
    const bool reopen = exchange.told_announce_only && shared_.unexpected.HasPlenty();
    if (resume) exchange.pause_reason = Outcome::kTaken;
    if (reopen) exchange.told_announce_only = false;
    if (resume || reopen) Tell(peer, {});
  }
  receive_posted_ = false;
}

base::Time Throttle::NextDeadline() const {
  if (peers_.empty()) return base::kNever;
  return last_review_ + (receive_posted_ ? kReviewInterval : kSleepingReviewInterval);
}

}  // namespace skua::message
