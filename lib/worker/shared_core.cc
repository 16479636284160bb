#include "worker/shared_core.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

namespace skua::worker {
namespace {

// Longer than a round trip on any link that is worth spinning on.
constexpr base::Duration kSpinBeforeYield = std::chrono::microseconds(40);

// A caller whose empty polls come this close together has nothing else to do. On a shared processor
// it does not spin at all: ranks that did would make each other's yields slow, and spin the more.
constexpr base::Duration kWaitingGap = std::chrono::microseconds(4);

// A yield that takes longer than this let somebody else run.
constexpr base::Duration kLonelyYield = std::chrono::microseconds(4);

// A yield to a thread that computes loses a whole time slice, while a sleeper is woken as soon as
// its packet comes. So a yield this slow is followed by a number of short naps instead.
constexpr base::Duration kCostlyYield = std::chrono::milliseconds(1);
constexpr base::Duration kLongestNap = std::chrono::microseconds(200);
constexpr unsigned kNapsPerYield = 256;

// A caller that has what it waited for may read a few more queues and counters before it acts, and
// no packet would end a nap taken then.
constexpr uint64_t kPollsBeforeNap = 12;

// Another thread may take the arrival that a pause waits for, so it looks again this often.
constexpr base::Duration kLongestPause = std::chrono::milliseconds(1);

// Long enough for a thread that naps while it waits for the lock to wake and take it.
constexpr base::Duration kTurnOfOthers = std::chrono::microseconds(150);

}  // namespace

void SharedCore::ConsiderYielding() {
  const base::Time now = core_->Now();
  const bool only_waits = now - std::exchange(last_look_, now) < kWaitingGap &&
                          empty_polls_ > (naps_left_ != 0 ? kPollsBeforeNap : 1);
  if (empty_polls_ <= kPollsPerLook) empty_since_ = now;
  const bool shared = crowded_.load(std::memory_order_relaxed) || naps_left_ != 0;
  look_mask_ = shared ? 0 : kPollsPerLook - 1;
  if ((shared && only_waits) ||
      (empty_polls_ % kPollsPerLook == 0 && now - empty_since_ >= kSpinBeforeYield)) {
    yield_ = attention_ = true;
  }
}

void SharedCore::AttendAndUnlock() {
  const bool yield = std::exchange(yield_, false);
  const bool nap = yield && naps_left_ != 0;
  const base::Duration sleep =
      nap ? std::min(core_->PrepareSleep(), kLongestNap) : base::Duration();
  if (nap) --naps_left_;
  WakeSleepers();
  const os::WakeupFd* const progress_thread = std::exchange(progress_thread_, nullptr);
  attention_ = !watches_.empty();
  if (yield) waits_after_.store(polled_at(), std::memory_order_relaxed);
  lock_.unlock();
  if (progress_thread != nullptr) progress_thread->Signal();  // It may run at once, in our place.
  if (nap) {
    os::WaitForEither(descriptor(), -1, sleep);
  } else if (yield) {
    Yield();
  }
  if (yield) waits_after_.store({}, std::memory_order_relaxed);
}

base::Duration SharedCore::Absence() const {
  const base::Time now(std::chrono::steady_clock::now().time_since_epoch());
  const base::Time polled = polled_at();
  const bool present = lock_.is_held() || waits_after_.load(std::memory_order_relaxed) == polled;
  return present ? base::Duration::zero() : now - polled;
}

void SharedCore::Yield() {
  const auto before = std::chrono::steady_clock::now();
  std::this_thread::yield();
  const base::Duration away = std::chrono::steady_clock::now() - before;
  crowded_.store(away > kLonelyYield && away < kCostlyYield, std::memory_order_relaxed);
  if (away >= kCostlyYield) naps_left_ = kNapsPerYield;
}

void SharedCore::CloseEndpoint(std::unique_ptr<message::Endpoint> endpoint) {
  core_->CloseEndpoint(std::move(endpoint), [this](base::Duration patience) { Pause(patience); });
}

void SharedCore::Release(std::span<message::CompletionTarget> targets) {
  core_->Release(targets, [this](base::Duration patience) { Pause(patience); });
}

void SharedCore::Pause(base::Duration patience) {
  // While others poll, their arrivals are no reason to wake and to compete for the lock.
  const bool alone = std::exchange(polled_before_pause_, polled_at()) == polled_at();
  base::Duration sleep = std::min(patience, alone ? kLongestPause : kTurnOfOthers);
  if (alone && core_->Poll() != 0) sleep = {};
  if (alone && sleep > base::Duration::zero()) sleep = std::min(sleep, core_->PrepareSleep());
  const bool wanted = lock_.has_waiters();
  unlock();
  if (wanted) {
    std::this_thread::sleep_for(kTurnOfOthers);
  } else if (sleep > base::Duration::zero()) {
    os::WaitForEither(alone ? descriptor() : -1, -1, sleep);
  }
  lock();
}

// Our polls have told the neighbours that they need wake nobody. If others still sleep, that is
// taken back; and if a neighbour has been quicker, they wake to poll for themselves.
void SharedCore::WakeSleepers() {
  watches_.WakeReady();
  if (!watches_.empty() && !engine().RenewSleep()) watches_.WakeAll();
}

void SharedCore::UnlockAsProgressThread(const os::WakeupFd* on_next_use) {
  WakeSleepers();
  progress_thread_ = on_next_use;
  attention_ = progress_thread_ != nullptr || !watches_.empty();
  lock_.unlock();
}

base::Duration SharedCore::Arm(const Watch& watch) {
  const std::lock_guard lock(*this);
  empty_polls_ = 0;
  Poll();
  if (watch.ready()) return base::Duration::zero();
  watches_.Add(watch);
  attention_ = true;
  waits_after_.store(polled_at(), std::memory_order_relaxed);
  return core_->PrepareSleep();
}

void SharedCore::Disarm(const Watch& watch) {
  const std::lock_guard lock(*this);
  watches_.Remove(watch);
  waits_after_.store({}, std::memory_order_relaxed);
}

}  // namespace skua::worker
