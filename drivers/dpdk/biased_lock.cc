#include "dpdk/biased_lock.h"

namespace skua::dpdk {

BiasedLock::User::User(BiasedLock& lock) : lock_(lock) {
  const std::lock_guard guard(lock_.users_mutex_);
  if (++lock_.users_ == 1) {
    lock_.biased_.store(os::CanFenceAllThreads());
  } else if (lock_.biased_.exchange(false)) {
    os::FenceAllThreads();
    os::WaitWhileSet(lock_.inside_);
  }
}

BiasedLock::User::~User() {
  const std::lock_guard guard(lock_.users_mutex_);
  if (--lock_.users_ == 1) lock_.biased_.store(os::CanFenceAllThreads());
}

}  // namespace skua::dpdk
