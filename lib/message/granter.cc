#include "message/granter.h"

#include <algorithm>
#include <chrono>

#include "message/peer.h"
#include "message/sender.h"

namespace skua::message {
namespace {

constexpr base::Duration kSweepInterval = std::chrono::milliseconds(1);

}  // namespace

void Granter::Add(Inbound& transfer) {
  waiting_.PushBack(transfer);
  Grant();
}

void Granter::Remove(Inbound& transfer) {
  GrantList::Remove(transfer);
  Discharge(transfer, transfer.charged);
}

void Granter::Discharge(Inbound& transfer, uint64_t bytes) {
  bytes = std::min(bytes, transfer.charged);
  transfer.charged -= bytes;
  charged_ -= bytes;
  if (transfer.charged == 0) ChargeList::Remove(transfer);
}

void Granter::OnChunk(Inbound& transfer, size_t bytes, base::Time now) {
  Discharge(transfer, bytes);
  transfer.last_progress = now;
  if (transfer.granted < transfer.expected && !GrantList::IsLinked(transfer)) {
    waiting_.PushBack(transfer);
  }
  Measure(transfer, bytes, now);
}

void Granter::Measure(const Inbound& transfer, size_t bytes, base::Time now) {
  constexpr base::Duration kLeastInterval = std::chrono::microseconds(100);
  constexpr uint64_t kMostBudget = uint64_t{256} << 20U;
  const base::Duration round_trip = transfer.peer->transmitter().round_trip().minimum();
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
uint64_t Granter::NextGrant(const Inbound& transfer) const {
  const uint64_t bytes = std::min(transfer.expected - transfer.granted, budget_ / 4 + 1);
  return charged_ + bytes <= budget_ + 4 ? bytes : 0;
}

void Granter::Grant() {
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
    sender_.Notify(*transfer->peer,
                   {.kind = wire::NoticeKind::kGrant,
                    .flags = transfer->read != nullptr ? wire::kSinkIsRead : uint8_t{0},
                    .source = transfer->source,
                    .sink = transfer->sink,
                    .offset = transfer->granted});
    GrantList::Remove(*transfer);
    if (transfer->granted < transfer->expected) waiting_.PushBack(*transfer);
  }
}

void Granter::GrantAndSweep(base::Time now) {
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepInterval;
    for (Inbound& transfer : charging_) {
      transfer.last_progress = std::min(transfer.last_progress, now);
      const base::Duration patience =
          kSweepInterval + 4 * transfer.peer->transmitter().round_trip().smoothed();
      if (now - transfer.last_progress <= patience) continue;
      // It gets no more until a chunk shows that its source is back.
      Remove(transfer);
    }
  }
  Grant();
}

base::Time Granter::NextDeadline() const {
  if (waiting_.empty()) return base::kNever;
  return NextGrant(*waiting_.front()) != 0 ? base::Time() : next_sweep_;
}

}  // namespace skua::message
