#include "message/bulk/grant_scheduler.h"

#include <algorithm>
#include <chrono>

#include "base/invariant.h"

namespace skua::message {
namespace {

constexpr base::Duration kSweepInterval = std::chrono::milliseconds(1);

}  // namespace

void GrantScheduler::Enqueue(Inbound& transfer) {
  waiting_.Add(transfer);
  agenda_.AddChore();
}

void GrantScheduler::Add(Inbound& transfer) {
  Enqueue(transfer);
  Grant();
}

void GrantScheduler::Remove(Inbound& transfer) {
  GrantList::Remove(transfer);
  Discharge(transfer, transfer.charged);
}

void GrantScheduler::Discharge(Inbound& transfer, uint64_t bytes) {
  bytes = std::min(bytes, transfer.charged);
  transfer.charged -= bytes;
  charged_ -= bytes;
  if (transfer.charged == 0) ChargeList::Remove(transfer);
}

void GrantScheduler::OnChunk(Inbound& transfer, size_t bytes, base::Time now) {
  Discharge(transfer, bytes);
  transfer.last_progress = now;
  if (transfer.granted < transfer.expected) Enqueue(transfer);
  Measure(transfer, bytes, now);
}

void GrantScheduler::Measure(const Inbound& transfer, size_t bytes, base::Time now) {
  constexpr base::Duration kLeastInterval = std::chrono::microseconds(100);
  constexpr uint64_t kMostBudget = uint64_t{256} << 20U;
  const base::Duration round_trip = transfer.sender.connection().round_trip().minimum();
  byte_nanoseconds_ += static_cast<double>(bytes) * static_cast<double>(round_trip.count());
  const base::Duration elapsed = now - measuring_since_;
  if (elapsed < std::max(round_trip, kLeastInterval)) return;
  const auto in_flight =
      static_cast<uint64_t>(byte_nanoseconds_ / static_cast<double>(elapsed.count()));
  budget_ = std::max({least_budget_, std::min(2 * in_flight, kMostBudget), budget_ - budget_ / 8});
  byte_nanoseconds_ = 0;
  measuring_since_ = now;
}

// Zero if the budget does not allow it yet.
uint64_t GrantScheduler::NextGrant(const Inbound& transfer) const {
  const uint64_t bytes = std::min(transfer.expected - transfer.granted, budget_ / 4 + 1);
  return charged_ + bytes <= budget_ + 4 ? bytes : 0;
}

void GrantScheduler::Grant() {
  while (Inbound* transfer = waiting_.front()) {
    const uint64_t bytes = NextGrant(*transfer);
    if (bytes == 0) return;
    if (transfer->charged == 0) {
      charging_.PushBack(*transfer);
      transfer->last_progress = base::kNever;
    }
    transfer->granted += bytes;
    transfer->charged += bytes;
    charged_ += bytes;
    transfer->sender.Notify({.kind = wire::NoticeKind::kGrant,
                             .flags = transfer->read != nullptr ? wire::kSinkIsRead : uint8_t{0},
                             .source = transfer->source,
                             .sink = transfer->sink,
                             .offset = transfer->granted});
    GrantList::Remove(*transfer);
    if (transfer->granted < transfer->expected) waiting_.PushBack(*transfer);
  }
}

void GrantScheduler::Run(base::Time now) {
  if (!has_work()) return;
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepInterval;
    for (Inbound& transfer : charging_) {
      transfer.last_progress = std::min(transfer.last_progress, now);
      const base::Duration patience =
          kSweepInterval + 4 * transfer.sender.connection().round_trip().smoothed();
      if (now - transfer.last_progress <= patience) continue;
      // It gets no more until a chunk shows that its source is back.
      Remove(transfer);
    }
  }
  Grant();
}

base::Time GrantScheduler::NextDeadline() const {
  if (waiting_.empty()) return base::kNever;
  return NextGrant(*waiting_.front()) != 0 ? base::Time() : next_sweep_;
}

void GrantScheduler::CheckInvariants() const {
  uint64_t charged = 0;
  for (const Inbound& transfer : charging_) {
    SKUA_INVARIANT(transfer.charged != 0 &&
                   transfer.charged <= transfer.granted - transfer.received);
    charged += transfer.charged;
  }
  SKUA_INVARIANT(charged == charged_ && budget_ >= least_budget_);
  for (const Inbound& transfer : waiting_) SKUA_INVARIANT(transfer.granted < transfer.expected);
  SKUA_INVARIANT(!has_work() || agenda_.has_chores());
}

}  // namespace skua::message
