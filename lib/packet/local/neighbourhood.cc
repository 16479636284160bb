#include "packet/local/neighbourhood.h"

#include <atomic>
#include <bit>
#include <chrono>
#include <span>
#include <utility>

#include "base/invariant.h"

namespace skua::packet {
namespace {

// How soon a hang-up is seen, and for how long a silent ring is watched.
constexpr base::Duration kReviewInterval = std::chrono::microseconds(500);

// So few cost next to nothing, and their rare messages need no bell.
constexpr size_t kAlwaysWatched = 2;

}  // namespace

std::unique_ptr<RingPair> Neighbourhood::Add(RingTerms terms, void* owner) {
  doorbell_ = &host_->doorbell();
  EndSleep();
  auto rings = std::make_unique<RingPair>(resources_, std::move(terms), owner);
  watched_.PushBack(*rings);
  resources_.counters.Add(base::Count::kLocalPeersUp);
  return rings;
}

void Neighbourhood::Watch(RingPair& rings) {
  List::Remove(rings);
  rings.SetBell(0);
  watched_.PushBack(rings);
}

bool Neighbourhood::StopWatching(RingPair& rings) {
  if (rings.HasWork()) return false;
  const size_t bit = next_bit_++ % kBits;
  rings.SetBell(uint64_t{1} << bit);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (rings.HasWork()) {
    rings.SetBell(0);
    return false;
  }
  List::Remove(rings);
  unwatched_[bit].PushBack(rings);
  return true;
}

// The events that may have ended it are left to the next poll, so that this one's reply goes first.
[[gnu::noinline]] void Neighbourhood::EndSleep() {
  is_asleep_ = false;
  doorbell_->sleep.store(0, std::memory_order_relaxed);
  next_review_ = {};
}

[[gnu::noinline]] void Neighbourhood::AnswerBell() {
  for (uint64_t rung = doorbell_->rung.exchange(0); rung != 0; rung &= rung - 1) {
    for (RingPair& rings : unwatched_[std::countr_zero(rung)]) {
      if (rings.HasWork()) Watch(rings);
    }
  }
}

[[gnu::noinline]] void Neighbourhood::Review(base::Time now) {
  next_review_ = now + kReviewInterval;
  if (watched_.Count() > kAlwaysWatched) {
    for (RingPair& rings : watched_) {
      if (!rings.TakeHasHadTurn()) StopWatching(rings);
    }
  }
  TakeEvents();
}

void Neighbourhood::TakeEvents() {
  may_have_events_ = false;
  std::array<link::LocalHost::Event, 64> events;
  for (const link::LocalHost::Event& event : std::span(events).first(host_->TakeEvents(events))) {
    auto& rings = *static_cast<RingPair*>(event.owner);
    if (event.hung_up) rings.OnHangUp();
    if (rings.HasWork()) Watch(rings);
  }
}

bool Neighbourhood::PrepareSleep() {
  if (empty()) return true;
  if (may_have_events_) TakeEvents();
  may_have_events_ = true;
  is_asleep_ = true;
  sleeps_ += sleeps_ == UINT32_MAX ? 2 : 1;
  doorbell_->sleep.store(sleeps_);
  for (RingPair& rings : watched_) {
    if (!StopWatching(rings)) break;
  }
  if (!watched_.empty() || doorbell_->rung.load() != 0) EndSleep();
  return is_asleep_;
}

bool Neighbourhood::HasWork() const {
  if (empty()) return false;
  for (const RingPair& rings : watched_) {
    if (rings.HasWork()) return true;
  }
  return doorbell_->rung.load(std::memory_order_relaxed) != 0;
}

void Neighbourhood::CheckInvariants() const {
  size_t listed = watched_.Count();
  for (const List& list : unwatched_) {
    for (const RingPair& rings : list) {
      SKUA_INVARIANT(!rings.owes_ack());
      ++listed;
    }
  }
  SKUA_INVARIANT(listed <= resources_.pairs && resources_.wide_areas <= resources_.pairs);
}

}  // namespace skua::packet
