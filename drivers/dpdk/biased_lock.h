// A lock that costs its only user no atomic instruction, and that others can join at any time.
//
// A sole user just raises a flag while it is inside. The second to join withdraws that privilege,
// has the kernel fence every thread of the process, and waits for the flag to fall. From then
// until all but one have left, it is a spin lock. A user is not a thread: it may move between them.

#ifndef SKUA_DRIVERS_DPDK_BIASED_LOCK_H_
#define SKUA_DRIVERS_DPDK_BIASED_LOCK_H_

#include <atomic>
#include <cstddef>
#include <mutex>

#include "os/locking.h"

namespace skua::dpdk {

class BiasedLock {
 public:
  // The right to take the lock.
  class User {
   public:
    explicit User(BiasedLock& lock);
    User(const User&) = delete;
    User& operator=(const User&) = delete;
    ~User();

   private:
    BiasedLock& lock_;
  };

  // Only for one who has a User.
  class Guard {
   public:
    explicit Guard(BiasedLock& lock) : lock_(lock), alone_(lock.EnterAlone()) {
      if (!alone_) [[unlikely]] {
        lock_.shared_.lock();
      }
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      if (alone_) [[likely]] {
        lock_.inside_.store(false, std::memory_order_release);
      } else {
        lock_.shared_.unlock();
      }
    }

   private:
    BiasedLock& lock_;
    bool alone_;
  };

 private:
  bool EnterAlone() {
    if (!biased_.load(std::memory_order_relaxed)) return false;
    inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // A joiner supplies the CPU's fence.
    if (biased_.load(std::memory_order_acquire)) return true;
    inside_.store(false, std::memory_order_release);
    return false;
  }

  std::atomic<bool> biased_ = false;
  std::atomic<bool> inside_ = false;
  os::SpinLock shared_;

  std::mutex users_mutex_;
  size_t users_ = 0;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_BIASED_LOCK_H_
