// A core that several threads use in turn: the application's, and a progress thread.
//
// Every use of the core, and of anything that belongs to its engine, holds this lock. Whoever lets
// go of it wakes the sleepers whose condition now holds, and a progress thread whose timers may
// have changed. While there are none, that costs one branch.

#ifndef SKUA_WORKER_SHARED_CORE_H_
#define SKUA_WORKER_SHARED_CORE_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/likely.h"
#include "os/biased_lock.h"
#include "worker/core.h"
#include "worker/monitor.h"

namespace skua::worker {

class SharedCore final : public Monitor {
 public:
  // A std::lock_guard for the data path, where the compiler must not make a call of it.
  class Guard {
   public:
    [[gnu::always_inline]] explicit Guard(SharedCore& shared) : shared_(shared) {
      shared.lock_.lock();
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    [[gnu::always_inline]] ~Guard() { shared_.unlock(); }

   private:
    SharedCore& shared_;
  };

  explicit SharedCore(std::unique_ptr<Core> core) : core_(std::move(core)) {}

  void lock() { lock_.lock(); }
  bool try_lock() { return lock_.try_lock(); }
  void unlock() {
    if (SKUA_UNLIKELY(attention_)) {
      AttendAndUnlock();
    } else {
      lock_.unlock();
    }
  }

  // For the shortest paths: takes the lock only where that, and letting go, need no call. Not for
  // a poll, which may leave work for the unlock.
  [[gnu::always_inline]] bool TryLockQuickly() {
    if (SKUA_UNLIKELY(!lock_.TryLockAsFavourite())) return false;
    if (SKUA_UNLIKELY(attention_)) {
      UnlockQuickly();
      return false;
    }
    return true;
  }
  void UnlockQuickly() { lock_.UnlockAsFavourite(); }

  void AllowBias() { lock_.AllowBias(); }

  // Without the lock, since it takes time in proportion to the memory.
  std::shared_ptr<void> PinMemory(base::Bytes memory) const { return core_->PinMemory(memory); }

  // These three need the lock.
  Core& core() { return *core_; }
  message::Engine& engine() { return core_->engine(); }

  // A poll by the application. After a long run of empty ones, the unlock that follows gives the
  // processor up for a moment, since the peer that we wait for may be waiting for it.
  void Poll() {
    Core& core = *core_;
    const size_t frames = core.Poll();
    polled_at_.store(core.clock().last(), std::memory_order_relaxed);
    if (frames != 0) {
      empty_polls_ = 0;
    } else if (SKUA_UNLIKELY((++empty_polls_ & look_mask_) == 0))
      ConsiderYielding();
  }

  // These three need the lock, and let go of it whenever they wait. The first two are Core's.
  void CloseEndpoint(std::unique_ptr<message::Endpoint> endpoint);
  void Release(std::span<message::CompletionTarget> targets);

  // Polls unless another thread does, and sleeps for at most `patience` and a millisecond.
  void Pause(base::Duration patience);

  // Any thread may call these two. The first is when the application last polled. The second is
  // for how long it has been busy elsewhere: zero if it is in a call, or asleep on the links.
  base::Time polled_at() const { return polled_at_.load(std::memory_order_relaxed); }
  base::Duration Absence() const;

  // Other workers' packets pass through it, so the progress thread must step in sooner.
  void MarkRelaying() { relaying_.store(true, std::memory_order_relaxed); }
  bool is_relaying() const { return relaying_.load(std::memory_order_relaxed); }

  // For the progress thread, in place of unlock. The next unlock signals `on_next_use`, if that is
  // given.
  void UnlockAsProgressThread(const os::WakeupFd* on_next_use);

  base::Duration Arm(const Watch& watch) override;
  void Disarm(const Watch& watch) override;
  int descriptor() const override { return core_->descriptor(); }

 private:
  static constexpr uint64_t kPollsPerLook = 32;  // A power of two.

  void ConsiderYielding();
  void AttendAndUnlock();
  void WakeSleepers();
  void Yield();

  os::BiasedLock lock_;
  bool attention_ = false;  // The next unlock has something to do.
  bool yield_ = false;
  std::atomic<bool> crowded_ = false;  // The last yield found another thread waiting to run.
  std::atomic<bool> relaying_ = false;
  std::atomic<unsigned> naps_left_ = 0;  // Before the next yield.
  std::unique_ptr<Core> core_;
  std::atomic<base::Time> polled_at_{};
  std::atomic<base::Time> waits_after_{};  // The poll after which the application went to sleep.
  uint64_t empty_polls_ = 0;
  uint64_t look_mask_ = kPollsPerLook - 1;  // Zero while the processor is shared.
  base::Time empty_since_;
  base::Time last_look_;
  base::Time polled_before_pause_;
  const os::WakeupFd* progress_thread_ = nullptr;
  WatchList watches_;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_SHARED_CORE_H_
