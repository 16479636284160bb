#include "message/flow/flow_control.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/invariant.h"
#include "message/match/receive_queue.h"
#include "message/reserve.h"

namespace skua::message {
namespace {

constexpr base::Duration kReviewInterval = std::chrono::microseconds(100);
constexpr base::Duration kSleepingReviewInterval = std::chrono::milliseconds(10);

// The longest that a stream stays paused while there is any room for it.
constexpr base::Duration kLongestWait = std::chrono::milliseconds(200);
constexpr uint8_t kMostEarlyResumes = 6;

// For a sender that keeps to its credit, and wastes about one message at the end of it.
constexpr size_t kWorthwhileCredit = 256;

}  // namespace

bool FlowControl::HasShareOfDebts(size_t debts) const {
  // A peer to which we owe nothing is always served, so others cannot shut it out.
  const size_t everyones = outbound_.unlogged() + transfers_.writes() + sending_.notices.in_use();
  return debts == 0 || (ShareAdmits(debts, everyones, kMaxOperations, 2 * kMaxOperations) &&
                        ShareAdmits(debts * kMaxInjectBytes, sending_.copies.bytes_in_use(),
                                    kMaxCopiedBytes, 2 * kMaxCopiedBytes));
}

size_t FlowControl::OwnDebts(const StreamFlow& flow, uint32_t channel) {
  PeerTransfers& peer = flow.transfers_;
  const SendStream* answers =
      peer.sender().FindStream(StreamKey{channel, {flow.id_.priority()}, /*replies=*/true});
  return peer.grants().TransfersOf(peer.account(), flow.id_) +
         (answers != nullptr ? answers->operations() + answers->answers() : 0);
}

[[gnu::noinline]] bool FlowControl::CanOweMore(const StreamFlow& flow, uint32_t channel) const {
  const size_t debts = DebtsOf(flow.transfers_);
  if (SKUA_LIKELY(debts < kMaxDebts && HasShareOfDebts(debts))) return true;
  if (!flow.transfers_.sender().has_streams() || debts >= 2 * kMaxDebts) return false;
  const size_t own = OwnDebts(flow, channel);
  return own < kStreamDebts && HasShareOfDebts(own);
}

bool FlowControl::IsHoarding(PeerSender& peer) const {
  constexpr size_t kMostNotices = size_t{1} << 20U;
  return sending_.notices.in_use() >= kMostNotices && peer.notices().size() >= kMaxDebts;
}

void FlowControl::Blame(StreamFlow& flow, const wire::Record& record) {
  const uint64_t eager_bytes = record.Has(wire::kHasHandle) ? flow.culprit_.bytes : record.length;
  flow.culprit_ = {.tag = record.tag,
                   .channel = record.channel,
                   .bytes = static_cast<uint32_t>(std::min<uint64_t>(eager_bytes, UINT32_MAX)),
                   .is_message = record.kind == wire::RecordKind::kMessage,
                   .tagged = record.Has(wire::kHasTag)};
}

SenderKey FlowControl::SenderOf(const StreamFlow& flow) {
  return KeyOfSender(flow.transfers_.sender().connection(), flow.culprit_.channel, flow.id_);
}

void FlowControl::Refuse(StreamFlow& flow, wire::StreamId stream, wire::Position position,
                         Outcome outcome, const wire::Record& record) {
  if (outcome.kind != Outcome::kRejected) Blame(flow, record);
  if (outcome.kind == Outcome::kNoBytes) {
    flow.announce_only_ = true;
  } else if (outcome.kind != Outcome::kRejected) {
    const base::Time now = sending_.agenda.now();
    if (now - std::exchange(flow.changed_, now) > kLongestWait) flow.early_resumes_ = 0;
    flow.pause_reason_ = outcome.kind;
    flow.saw_receive_ = false;
    if (outcome.kind == Outcome::kHandlersBusy) {
      yielded_.Add(flow, flow.id_.priority());
      handler_time_.OnRefused();
    }
    base::List<StreamFlow>::Remove(flow);
    std::exchange(flow.keeps_turn_, false) ? throttled_.PushFront(flow) : throttled_.PushBack(flow);
  }
  if (outcome.kind != Outcome::kRejected) counters_.Add(base::Count::kNotReadySent);
  if (outcome.error != Error::kNone) counters_.Add(base::Count::kRequestsRejected);
  Tell(flow, {.flags = stream.carries_replies() ? wire::kRewindReplies : wire::kRewindRequests,
              .error = outcome.error,
              .position = position});
}

void FlowControl::AskForHeadersOnly(StreamFlow& flow, const wire::Record& record) {
  if (std::exchange(flow.announce_only_, true)) return;
  Blame(flow, record);
  Tell(flow, {});
}

void FlowControl::OnResumed(StreamFlow& flow) {
  if (!flow.is_paused()) return;
  flow.pause_reason_ = Outcome::kTaken;
  base::List<Yielded>::Remove(flow);
  Tell(flow, {});  // A notice that is still on its way would pause it again.
}

void FlowControl::Tell(StreamFlow& flow, wire::Notice notice) {
  PeerSender& sender = flow.transfers_.sender();
  notice.kind = sender.has_streams() ? wire::NoticeKind::kStreamFlow : wire::NoticeKind::kFlow;
  notice.stream = flow.id_;
  notice.serial = ++flow.serial_;
  if (flow.announce_only_) notice.flags |= wire::kAnnounceOnly;
  if (flow.is_paused()) notice.flags |= wire::kPaused;
  sender.Notify(notice);
  if (!flow.is_throttled()) return base::List<StreamFlow>::Remove(flow);
  throttled_.Add(flow);
  sending_.agenda.AddChore();
}

bool FlowControl::IsOverdue(const StreamFlow& flow, base::Time now) {
  const base::Duration wait = kReviewInterval * ((1 << (2 * flow.early_resumes_)) - 1);
  return now - flow.changed_ >= std::min(wait, kLongestWait);
}

bool FlowControl::HasReceive(StreamFlow& flow, base::Time now) const {
  const StreamFlow::Culprit& culprit = flow.culprit_;
  if (!culprit.is_message) return false;
  const Channel* channel = flow.channels_.Find(culprit.channel);
  if (channel == nullptr || channel->queue == nullptr) return true;  // It is to be rejected.
  ReceiveQueue& queue = *channel->queue;
  if (queue.posted() == 0) return false;
  flow.saw_receive_ |= store_.receive_posted();
  if (store_.receive_posted() &&
      queue.Wants({flow.transfers_.address(), culprit.tag, culprit.tagged})) {
    return true;
  }
  // A peer without streams does not tell us if it cancels that message, and another comes next.
  return flow.saw_receive_ && !flow.transfers_.sender().has_streams() &&
         now - flow.changed_ >= kLongestWait;
}

std::optional<uint32_t> FlowControl::FindRoomInStore(StreamFlow& flow, Round& round) {
  const PeerSender& sender = flow.transfers_.sender();
  const bool keeps_to_credit = sender.has_streams();
  const bool overdue = IsOverdue(flow, round.now);
  const size_t quarter = std::max<size_t>(store_.max_messages() / 4, 1);
  const size_t worth = keeps_to_credit ? std::min(quarter, kWorthwhileCredit) : quarter;
  const size_t held = store_.HoldingOf(SenderOf(flow)).messages;
  const bool is_modest = held < store_.EvenShare();
  const bool has_turn = !round.has_waiter && (is_modest || !last_had_modest_);
  round.has_modest |= is_modest;
  if (has_turn && round.room != 0 && (round.room >= worth || overdue)) {
    if (round.room < worth && flow.early_resumes_ < kMostEarlyResumes) ++flow.early_resumes_;
    const size_t credit = std::clamp(round.room / std::max<size_t>(last_throttled_, 1),
                                     std::min(worth, round.room), round.room);
    round.room -= credit;
    promised_through_ += credit;
    promised_until_ = std::max(promised_until_, round.now + 10 * kReviewInterval +
                                                    4 * sender.connection().round_trip().minimum());
    return static_cast<uint32_t>(credit);
  }
  round.has_waiter |= has_turn;
  const size_t share = store_.MessageShare();
  if (held >= share) return std::nullopt;
  if (held > (keeps_to_credit ? share / 2 : 0)) {
    if (!overdue) return std::nullopt;
    if (flow.early_resumes_ < kMostEarlyResumes) ++flow.early_resumes_;
  }
  flow.keeps_turn_ = true;
  return static_cast<uint32_t>(share - held);
}

std::optional<uint32_t> FlowControl::FindCredit(StreamFlow& flow, Round& round) {
  if (flow.pause_reason_ == Outcome::kHandlersBusy) return std::nullopt;
  if (flow.pause_reason_ == Outcome::kNoHeaders) {
    const std::optional<uint32_t> credit = FindRoomInStore(flow, round);
    return credit || !HasReceive(flow, round.now) ? credit : 1;
  }
  if (flow.pause_reason_ == Outcome::kOwesAnswers) {
    const size_t debts = DebtsOf(flow.transfers_);
    if (debts <= kMaxDebts / 2 && HasShareOfDebts(2 * debts)) return wire::kAnyCredit;
    const PeerSender& sender = flow.transfers_.sender();
    const bool is_paid =
        sender.has_streams() && debts < 2 * kMaxDebts && OwnDebts(flow, flow.culprit_.channel) == 0;
    return is_paid ? std::optional<uint32_t>(kStreamDebts) : std::nullopt;
  }
  const Channel* channel = flow.channels_.Find(flow.culprit_.channel);
  if (channel == nullptr || channel->unread() <= kMaxUnreadCompletions / 2) return wire::kAnyCredit;
  if (!channel->HasRoomForCompletion() || !IsOverdue(flow, round.now)) return std::nullopt;
  if (flow.early_resumes_ < kMostEarlyResumes) ++flow.early_resumes_;
  return static_cast<uint32_t>(kMaxUnreadCompletions - channel->unread());
}

// They are handed work, half a slice at a time, at the pace at which the handlers do it.
void FlowControl::ResumeYielded(base::Time now) {
  const base::Duration call = handler_time_.typical_call();
  next_resume_ = std::max(next_resume_, now - HandlerTime::kSlice / 2);
  for (Yielded* next = nullptr; next_resume_ <= now && (next = yielded_.Next()) != nullptr;) {
    auto& flow = static_cast<StreamFlow&>(*next);
    yielded_.Served(flow, flow.id_.priority());
    const base::Duration round_trip = flow.transfers_.sender().connection().round_trip().minimum();
    // A far sender would take many round trips to widen its window, so it gets a slice and more.
    const base::Duration slice = handler_time_.SliceFor(round_trip);
    const base::Duration work = slice > HandlerTime::kSlice ? slice + slice / 4 : slice / 2;
    const auto credit = std::clamp<int64_t>(work / call, 1, kMaxQueuedPerPeer);
    next_resume_ += std::min(credit * call, HandlerTime::kSlice / 2);
    flow.pause_reason_ = Outcome::kTaken;
    Tell(flow, {.credit = static_cast<uint32_t>(credit)});
  }
}

void FlowControl::Review(base::Time now) {
  if (yielded_.may_have_any()) ResumeYielded(now);
  if (!has_work() || now < last_review_ + spacing() + kReviewInterval) return;
  last_review_ = now;
  const uint64_t stored = store_.stored_so_far();
  promised_through_ = now < promised_until_ ? std::max(promised_through_, stored) : stored;
  const size_t room = store_.CommonRoom();
  Round round = {now, room - std::min<size_t>(room, promised_through_ - stored)};
  size_t throttled = 0;
  for (StreamFlow& flow : throttled_) {
    ++throttled;
    const std::optional<uint32_t> credit =
        flow.is_paused() ? FindCredit(flow, round) : std::nullopt;
    const uint32_t granted = credit.value_or(0);
    const bool reopens =
        flow.announce_only_ && store_.HasPlenty(SenderOf(flow), flow.culprit_.bytes);
    if (reopens) flow.announce_only_ = false;
    if (credit) {
      // Or it would only be refused again, for its payloads, with the rest of its credit in flight.
      const size_t messages = granted == wire::kAnyCredit ? 1 : granted;
      flow.announce_only_ |=
          flow.culprit_.is_message &&
          store_.JudgePayload(SenderOf(flow), messages * flow.culprit_.bytes) != Outcome::kTaken;
      flow.pause_reason_ = Outcome::kTaken;
      flow.changed_ = now;
    }
    if (credit || reopens) Tell(flow, {.credit = granted});
  }
  last_throttled_ = throttled;
  last_had_modest_ = round.has_modest;
  store_.set_receive_posted(false);
}

base::Time FlowControl::NextDeadline() const {
  if (!has_work()) return base::kNever;
  const base::Time review = last_review_ + spacing() +
                            (store_.receive_posted() ? kReviewInterval : kSleepingReviewInterval);
  return yielded_.Next() != nullptr ? std::min(review, next_resume_) : review;
}

void FlowControl::CheckInvariants() const {
  for (const StreamFlow& flow : throttled_) SKUA_INVARIANT(flow.is_throttled());
  SKUA_INVARIANT(!has_work() || sending_.agenda.has_chores());
}

}  // namespace skua::message
