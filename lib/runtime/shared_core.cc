#include "runtime/shared_core.h"

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

namespace skua::runtime {
namespace {

// Longer than a round trip on any link that is worth spinning on.
constexpr base::Duration kSpinBeforeYield = std::chrono::microseconds(40);

// A yield that takes longer than this let somebody else run.
constexpr base::Duration kLonelyYield = std::chrono::microseconds(4);

}  // namespace

void SharedCore::ConsiderYielding() {
  const base::Time now = core_->Now();
  if (empty_polls_ == kPollsPerLook) empty_since_ = now;
  if (crowded_.load(std::memory_order_relaxed) || now - empty_since_ >= kSpinBeforeYield) {
    yield_ = attention_ = true;
  }
}

void SharedCore::AttendAndUnlock() {
  watches_.RingReady();
  if (caretaker_ != nullptr) std::exchange(caretaker_, nullptr)->Ring();
  const bool yield = std::exchange(yield_, false);
  attention_ = !watches_.empty();
  lock_.unlock();
  if (yield) {
    const auto before = std::chrono::steady_clock::now();
    std::this_thread::yield();
    crowded_.store(std::chrono::steady_clock::now() - before > kLonelyYield,
                   std::memory_order_relaxed);
  }
}

void SharedCore::UnlockAsCaretaker(const Bell* on_next_use) {
  watches_.RingReady();
  caretaker_ = on_next_use;
  attention_ = caretaker_ != nullptr || !watches_.empty();
  lock_.unlock();
}

base::Duration SharedCore::Arm(const Watch& watch) {
  const std::lock_guard lock(*this);
  empty_polls_ = 0;
  Poll();
  if (watch.ready()) return base::Duration::zero();
  watches_.Add(watch);
  attention_ = true;
  return core_->PrepareSleep();
}

void SharedCore::Disarm(const Watch& watch) {
  const std::lock_guard lock(*this);
  watches_.Remove(watch);
}

}  // namespace skua::runtime
