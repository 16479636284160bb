#include "message/flow/flow_control.h"

#include <chrono>
#include <utility>

#include "base/invariant.h"

namespace skua::message {
namespace {

// A woken sender may send a whole window in vain, so reviews are spaced out.
constexpr base::Duration kReviewInterval = std::chrono::microseconds(100);
constexpr base::Duration kSleepingReviewInterval = std::chrono::milliseconds(10);

}  // namespace

bool FlowControl::CanOweMore(const PeerFlow& peer) const {
  // A peer to which we owe nothing is always served, so others cannot shut it out.
  const size_t debts = peer.Debts();
  if (debts == 0) return true;
  const size_t everyones = outbound_.unlogged() + transfers_.size() + sending_.notices.in_use();
  return debts < kMaxDebts && everyones < 2 * kMaxOperations &&
         sending_.copies.bytes_in_use() < 2 * kMaxCopiedBytes;
}

bool FlowControl::IsHoarding(const PeerFlow& peer) const {
  constexpr size_t kMostNotices = size_t{1} << 20U;
  return sending_.notices.in_use() >= kMostNotices &&
         peer.transfers_.sender().notices().size() >= kMaxDebts;
}

void FlowControl::Refuse(PeerFlow& peer, wire::Lane lane, wire::Position position, Outcome outcome,
                         uint32_t channel) {
  if (outcome.kind == Outcome::kNoBytes) {
    peer.announce_only_ = true;
  } else if (outcome.kind != Outcome::kRejected) {
    peer.pause_reason_ = outcome.kind;
    peer.pause_channel_ = channel;
  }
  counters_.Add(outcome.kind == Outcome::kRejected ? base::Count::kRequestsRejected
                                                   : base::Count::kNotReadySent);
  Tell(peer, {.flags = lane == wire::Lane::kReplies ? wire::kRewindReplies : wire::kRewindRequests,
              .error = outcome.error,
              .position = position});
}

void FlowControl::AskForHeadersOnly(PeerFlow& peer) {
  if (!std::exchange(peer.announce_only_, true)) Tell(peer, {});
}

void FlowControl::Tell(PeerFlow& peer, wire::Notice flow) {
  flow.kind = wire::NoticeKind::kFlow;
  flow.serial = ++peer.serial_;
  if (peer.announce_only_) flow.flags |= wire::kAnnounceOnly;
  if (peer.pause_reason_ != Outcome::kTaken) flow.flags |= wire::kPaused;
  peer.transfers_.sender().Notify(flow);
  if (!peer.is_throttled()) return base::List<PeerFlow>::Remove(peer);
  throttled_.Add(peer);
  sending_.agenda.AddChore();
}

bool FlowControl::MustStayPaused(const PeerFlow& peer) const {
  switch (peer.pause_reason_) {
    case Outcome::kNoHeaders:
      return !store_.receive_posted() && !store_.HasRoomForHeader();
    case Outcome::kOwesAnswers:
      return peer.Debts() > kMaxDebts / 2 || !CanOweMore(peer);
    case Outcome::kCompletionsUnread: {
      const Channel* channel = peer.channels_.Find(peer.pause_channel_);
      return channel != nullptr && !channel->HasRoomForCompletion();
    }
    default:
      return false;
  }
}

void FlowControl::Review(base::Time now) {
  if (!has_work() || now < last_review_ + kReviewInterval) return;
  last_review_ = now;
  for (PeerFlow& peer : throttled_) {
    const bool resume = peer.pause_reason_ != Outcome::kTaken && !MustStayPaused(peer);
    const bool reopen = peer.announce_only_ && store_.HasPlenty();
    if (resume) peer.pause_reason_ = Outcome::kTaken;
    if (reopen) peer.announce_only_ = false;
    if (resume || reopen) Tell(peer, {});
  }
  store_.set_receive_posted(false);
}

base::Time FlowControl::NextDeadline() const {
  if (!has_work()) return base::kNever;
  return last_review_ + (store_.receive_posted() ? kReviewInterval : kSleepingReviewInterval);
}

void FlowControl::CheckInvariants() const {
  for (const PeerFlow& peer : throttled_) SKUA_INVARIANT(peer.is_throttled());
  SKUA_INVARIANT(!has_work() || sending_.agenda.has_chores());
}

}  // namespace skua::message
