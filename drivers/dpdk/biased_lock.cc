#include "dpdk/biased_lock.h"

#include <linux/membarrier.h>
#include <rte_pause.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace skua::dpdk {
namespace {

void WaitWhileSet(const std::atomic<bool>& flag) {
  constexpr int kSpinsBeforeYield = 1000;
  for (int spins = 0; flag.load(std::memory_order_acquire);) {
    if (spins < kSpinsBeforeYield) {
      ++spins;
      rte_pause();
    } else {
      sched_yield();
    }
  }
}

// A sandbox may forbid the call. The lock is then never biased.
bool CanFenceOwnThreads() {
  static const bool can =
      syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
  return can;
}

}  // namespace

void SpinLock::lock() {
  while (held_.exchange(true, std::memory_order_acquire)) WaitWhileSet(held_);
}

BiasedLock::User::User(BiasedLock& lock) : lock_(lock) {
  const std::lock_guard guard(lock_.users_mutex_);
  if (++lock_.users_ == 1) {
    lock_.biased_.store(CanFenceOwnThreads());
  } else if (lock_.biased_.exchange(false)) {
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    WaitWhileSet(lock_.inside_);
  }
}

BiasedLock::User::~User() {
  const std::lock_guard guard(lock_.users_mutex_);
  if (--lock_.users_ == 1) lock_.biased_.store(CanFenceOwnThreads());
}

}  // namespace skua::dpdk
