#include "os/locking.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "os/cpu.h"

namespace skua::os {

void WaitWhileSet(const std::atomic<bool>& flag) {
  constexpr unsigned kSpins = 200;
  constexpr unsigned kYields = 50;
  for (unsigned tries = 0; flag.load(std::memory_order_acquire); ++tries) {
    if (tries < kSpins) {
      Pause();
    } else if (tries < kSpins + kYields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      tries = 0;
    }
  }
}

void SpinLock::Wait() {
  waiters_.fetch_add(1, std::memory_order_relaxed);
  do {
    WaitWhileSet(held_);
  } while (!try_lock());
  waiters_.fetch_sub(1, std::memory_order_relaxed);
}

// The kernel answers at once if the process has registered before. An answer kept here could be
// wrong, or half made, in a forked child.
bool CanFenceAllThreads() {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void FenceAllThreads() { syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0); }

}  // namespace skua::os
