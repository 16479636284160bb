#include "message/bulk/grant_scheduler.h"

#include <algorithm>
#include <chrono>

#include "base/invariant.h"

namespace skua::message {
namespace {

constexpr base::Duration kLeastSweepInterval = std::chrono::microseconds(10);

uint64_t KeyOf(wire::StreamId stream, bool is_ours) {
  return stream.value() | uint64_t{is_ours} << 32U;
}

}  // namespace

void GrantScheduler::Add(Inbound& transfer, GrantAccount& account, wire::StreamId stream) {
  agenda_.FinishOrStop([&] {
    const uint64_t key = KeyOf(stream, transfer.read != nullptr);
    GrantQueue*& queue = queues_[{&account, key}];
    if (queue == nullptr) queue = &pool_.Create(account, key, stream.priority());
    transfer.queue = queue;
    ++queue->transfers;
    if (transfer.granted == transfer.expected) return;
    queue->waiting.PushBack(transfer);
    Schedule(*queue);
    Grant(agenda_.running() ? agenda_.now() : base::kNever);
  });
}

void GrantScheduler::Remove(Inbound& transfer) {
  GrantQueue* queue = std::exchange(transfer.queue, nullptr);
  if (queue == nullptr) return;
  GrantAccount& account = queue->account;
  GrantList::Remove(transfer);
  if (queue->waiting.empty()) base::List<GrantQueue>::Remove(*queue);
  if (--queue->transfers == 0) {
    queues_.erase(std::pair<const GrantAccount*, uint64_t>(&account, queue->key));
    pool_.Destroy(*queue);
  }
  if (transfer.owed == 0) return;
  Update(account, base::kNever, [&] {
    account.OnSettled(std::exchange(transfer.owed, 0));
    account.lap() = {};
  });
}

size_t GrantScheduler::TransfersOf(const GrantAccount& account, wire::StreamId stream) const {
  const auto found = queues_.find(std::pair(&account, KeyOf(stream, /*is_ours=*/false)));
  return found != queues_.end() ? found->second->transfers : 0;
}

// The queue has a transfer that waits.
void GrantScheduler::Schedule(GrantQueue& queue) {
  if (base::List<GrantQueue>::IsLinked(queue)) return;
  if (queue.account.room() == 0) return queue.account.parked().PushBack(queue);
  turns_.Add(queue, queue.priority);
  agenda_.AddChore();
}

template <typename Change>
void GrantScheduler::Update(GrantAccount& account, base::Time now, Change change) {
  charged_ -= account.charged();
  const bool was_behind = account.is_behind();
  change();
  charged_ += account.charged();
  behind_ += static_cast<size_t>(account.is_behind()) - static_cast<size_t>(was_behind);
  if (account.charged() != 0) {
    charging_.Add(account);
  } else {
    base::List<GrantAccount>::Remove(account);
  }
  if (account.lap().length == 0 || account.owed() == 0) account.StartLap(now, received_);
  if (account.room() == 0) return;
  while (GrantQueue* queue = account.parked().PopFront()) Schedule(*queue);
}

void GrantScheduler::OnChunk(Inbound& transfer, size_t bytes, base::Time now) {
  GrantAccount& account = transfer.queue->account;
  received_ += bytes;
  Measure(account, bytes, now);
  // The first bytes of a read come with no grant, and may be the last to arrive.
  const uint64_t settled = std::min<uint64_t>(bytes, transfer.owed);
  if (settled == 0) return;
  Update(account, now, [&] {
    transfer.owed -= settled;
    account.OnSettled(settled);
    account.OnDelivered(settled);
    Judge(account, now);
  });
}

// Ends the account's lap if it is complete or late.
void GrantScheduler::Judge(GrantAccount& account, base::Time now) {
  GrantAccount::Lap& lap = account.lap();
  lap.start = std::min(lap.start, now);
  const base::Duration taken = now - lap.start;
  const base::Duration allowed = 2 * turnover_.Of(budget_, now);
  // A queue in front of us would keep the link busy, and let no later lap finish first.
  const uint64_t link_bytes = received_ - lap.link_bytes;
  const bool may_be_queued = link_bytes >= budget_ && last_quick_start_ <= lap.start;
  const bool is_idle =
      link_bytes == 0 && taken > 4 * account.round_trip().smoothed() + 2 * delay_allowance_;
  // And while the link is full, a slow peer costs the others nothing.
  if (is_idle || (taken > allowed && !may_be_queued &&
                  (taken > 4 * allowed || !turnover_.IsFull(link_bytes, taken, now)))) {
    account.Lag();
  }
  if (account.lags() && taken > allowed + 4 * account.round_trip().smoothed()) {
    account.OnLapLate(budget_ / std::max<size_t>(behind_, 1));
  } else if (lap.delivered >= lap.length) {
    // A lap that one burst delivers says nothing of the link's speed.
    if (lap.exact && now != lap.start) {
      turnover_.Add(link_bytes, taken, account.round_trip().minimum(), now);
    }
    if (lap.exact && taken <= allowed) last_quick_start_ = std::max(last_quick_start_, lap.start);
    account.OnLapInTime(taken <= 4 * account.round_trip().minimum() + 2 * delay_allowance_,
                        taken <= allowed || (may_be_queued && taken <= 4 * allowed), budget_);
  } else {
    return;
  }
  lap = {};
}

void GrantScheduler::Measure(const GrantAccount& account, size_t bytes, base::Time now) {
  constexpr base::Duration kLeastInterval = std::chrono::microseconds(100);
  constexpr uint64_t kMostBudget = uint64_t{256} << 20U;
  const base::Duration round_trip =
      std::min(account.round_trip().minimum(), turnover_.Of(budget_, now));
  byte_nanoseconds_ += static_cast<double>(bytes) * static_cast<double>(round_trip.count());
  const base::Duration elapsed = now - measuring_since_;
  if (elapsed < std::max(round_trip, kLeastInterval)) return;
  const auto in_flight =
      static_cast<uint64_t>(byte_nanoseconds_ / static_cast<double>(elapsed.count()));
  budget_ = std::max({least_budget_, std::min(2 * in_flight, kMostBudget), budget_ - budget_ / 8});
  byte_nanoseconds_ = 0;
  measuring_since_ = now;
}

// Zero if the peer's window does not allow one yet.
uint64_t GrantScheduler::NextGrant(const GrantQueue& queue) const {
  const Inbound& transfer = *queue.waiting.front();
  // In a crowd, one that has yet to show that it delivers gets little.
  const uint64_t trial = queue.account.has_delivered()
                             ? UINT64_MAX
                             : std::max(GrantAccount::kLeastWindow, budget_ / pool_.in_use());
  return std::min(
      {transfer.expected - transfer.granted, budget_ / 4 + 1, queue.account.room(), trial});
}

bool GrantScheduler::Affords(const GrantAccount& account, uint64_t bytes) const {
  return bytes == 0 || account.lags() || charged_ + bytes <= budget_ + 4;
}

// `now` is kNever between polls.
void GrantScheduler::Grant(base::Time now) {
  while (GrantQueue* queue = turns_.Next()) {
    const uint64_t bytes = NextGrant(*queue);
    if (!Affords(queue->account, bytes)) return;
    if (bytes == 0) {
      base::List<GrantQueue>::Remove(*queue);
      Schedule(*queue);
      continue;
    }
    turns_.Served(*queue, queue->priority);
    Inbound& transfer = *queue->waiting.PopFront();
    transfer.granted += bytes;
    transfer.owed += bytes;
    Update(queue->account, now, [&] { queue->account.OnGranted(bytes); });
    if (transfer.granted < transfer.expected) queue->waiting.PushBack(transfer);
    if (!queue->waiting.empty()) Schedule(*queue);
    transfer.sender.Notify({.kind = wire::NoticeKind::kGrant,
                            .flags = transfer.read != nullptr ? wire::kSinkIsRead : uint8_t{0},
                            .source = transfer.source,
                            .sink = transfer.sink,
                            .offset = transfer.granted});
  }
}

void GrantScheduler::Run(base::Time now) {
  if (!has_work()) return;
  if (now >= next_sweep_) {
    // After a gap in our own polling, what was granted may be waiting in the link.
    const base::Duration interval =
        std::max(std::min(turnover_.Of(budget_, now) / 2, delay_allowance_), kLeastSweepInterval);
    skipped_sweep_ = !skipped_sweep_ && now - next_sweep_ > interval;
    next_sweep_ = now + interval;
    if (!skipped_sweep_) {
      for (GrantAccount& account : charging_) Update(account, now, [&] { Judge(account, now); });
    }
  }
  Grant(now);
}

base::Time GrantScheduler::NextDeadline() const {
  const GrantQueue* queue = turns_.Next();
  if (queue == nullptr) return base::kNever;
  return Affords(queue->account, NextGrant(*queue)) ? base::Time() : next_sweep_;
}

void GrantScheduler::CheckInvariants() const {
  uint64_t charged = 0;
  for (const GrantAccount& account : charging_) charged += account.charged();
  SKUA_INVARIANT(charged == charged_ && budget_ >= least_budget_);
  pool_.ForEach([](const GrantQueue& queue) {
    SKUA_INVARIANT(base::List<GrantQueue>::IsLinked(queue) != queue.waiting.empty());
    for (const Inbound& transfer : queue.waiting) {
      SKUA_INVARIANT(transfer.queue == &queue && transfer.granted < transfer.expected);
    }
  });
  SKUA_INVARIANT(!has_work() || agenda_.has_chores());
}

}  // namespace skua::message
