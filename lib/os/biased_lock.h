// A lock that costs one thread, its favourite, no atomic instruction while nobody else wants it.
//
// An atomic instruction waits for every earlier store, and those to a link's rings are slow. The
// favourite is the first thread to take the lock many times in a row, and just raises a flag while
// it is inside. Any other thread suspends that privilege, has the kernel fence all threads, and
// waits for the flag to fall. It is then a spin lock, until the favourite has had another long run.

#ifndef SKUA_OS_BIASED_LOCK_H_
#define SKUA_OS_BIASED_LOCK_H_

#include <atomic>

#include "os/locking.h"

namespace skua::os {

class BiasedLock {
 public:
  // There is no favourite until this is called, from any thread. It can take milliseconds.
  void AllowBias() { allowed_ = CanFenceAllThreads(); }

  [[gnu::always_inline]] void lock() {
    if (privileged_.load(std::memory_order_relaxed) == ThisThread()) [[likely]] {
      inside_.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // Others supply the CPU's fence.
      if (privileged_.load(std::memory_order_acquire) != nullptr) [[likely]] {
        return;
      }
      inside_.store(false, std::memory_order_release);
    }
    LockShared();
  }

  // Never makes its caller the favourite.
  bool try_lock();

  void unlock() {
    if (holds_shared_) [[unlikely]] {
      holds_shared_ = false;
      shared_.unlock();
    } else {
      inside_.store(false, std::memory_order_release);
    }
  }

 private:
  static const void* ThisThread() { return __builtin_thread_pointer(); }

  void LockShared();
  void SuspendPrivilege();

  std::atomic<const void*> privileged_ = nullptr;  // The favourite, or nobody.
  std::atomic<bool> inside_ = false;
  std::atomic<bool> allowed_ = false;
  SpinLock shared_;
  bool holds_shared_ = false;
  unsigned run_ = 0;
  const void* last_ = nullptr;

  // It never changes, since a former favourite might still write to `inside_`.
  const void* favourite_ = nullptr;
};

}  // namespace skua::os

#endif  // SKUA_OS_BIASED_LOCK_H_
