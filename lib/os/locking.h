// The parts of locks that are held for well under a microsecond, and that never wake anybody.

#ifndef SKUA_OS_LOCKING_H_
#define SKUA_OS_LOCKING_H_

#include <atomic>
#include <cstdint>

namespace skua::os {

// Spins, then yields, then naps.
void WaitWhileSet(const std::atomic<bool>& flag);

// Whether FenceAllThreads works: a sandbox may forbid it. The first call can take milliseconds.
bool CanFenceAllThreads();

// Has every thread of the process pass a memory fence, so that they need none of their own.
void FenceAllThreads();

class SpinLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    if (!try_lock()) Wait();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

  // Glimpses, which may be out of date at once.
  bool is_held() const { return held_.load(std::memory_order_relaxed); }
  bool has_waiters() const { return waiters_.load(std::memory_order_relaxed) != 0; }

 private:
  void Wait();

  std::atomic<bool> held_ = false;
  std::atomic<uint16_t> waiters_ = 0;
};

}  // namespace skua::os

#endif  // SKUA_OS_LOCKING_H_
