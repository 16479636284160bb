// A lock that costs one user, its favourite, no atomic instruction while nobody else wants it.
//
// An atomic instruction waits for every earlier store, and those to a link's rings are slow. The
// favourite is the first user to take the lock many times in a row, and just raises a flag while it
// is inside. Any other user suspends that privilege, has the kernel fence all threads, and waits
// for the flag to fall. It is then a spin lock, until the favourite has had another long run.
//
// A user is a thread, or anything else that runs on one thread at a time and has a number.

#ifndef SKUA_OS_BIASED_LOCK_H_
#define SKUA_OS_BIASED_LOCK_H_

#include <atomic>
#include <cstdint>

#include "base/likely.h"
#include "os/locking.h"

namespace skua::os {

class BiasedLock {
 public:
  enum class User : uintptr_t {
    kNobody = 0,
    kVisitor = UINTPTR_MAX,  // Stands for any number of users, and so is never the favourite.
  };

  class Guard {
   public:
    Guard(BiasedLock& lock, User user) : lock_(lock) { lock_.lock(user); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { lock_.unlock(); }

   private:
    BiasedLock& lock_;
  };

  // There is no favourite until this is called, from any thread. It can take milliseconds.
  void AllowBias() { allowed_ = CanFenceAllThreads(); }

  [[gnu::always_inline]] void lock(User user = ThisThread()) {
    if (SKUA_UNLIKELY(!TryLockAsFavourite(user))) LockShared(user);
  }

  // As a visitor, who does not go ahead of a thread that waits.
  bool try_lock();

  void unlock() {
    if (SKUA_UNLIKELY(holds_shared_)) {
      holds_shared_ = false;
      shared_.unlock();
    } else {
      UnlockAsFavourite();
    }
  }

  // For a short path that makes no call: takes the lock only if `user` has the privilege.
  [[gnu::always_inline]] bool TryLockAsFavourite(User user = ThisThread()) {
    if (SKUA_LIKELY(privileged_.load(std::memory_order_relaxed) == user)) {
      inside_.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // Others supply the CPU's fence.
      if (SKUA_LIKELY(privileged_.load(std::memory_order_acquire) != User::kNobody)) return true;
      UnlockAsFavourite();
    }
    return false;
  }
  void UnlockAsFavourite() { inside_.store(false, std::memory_order_release); }

  // Glimpses, from any thread, which may be out of date at once.
  bool is_held() const { return inside_.load(std::memory_order_relaxed) || shared_.is_held(); }
  bool has_waiters() const { return shared_.has_waiters(); }

  // Called by a user that has finished with the lock, so that another can become the favourite.
  void Retire(User user);

 private:
  static User ThisThread() { return User{reinterpret_cast<uintptr_t>(__builtin_thread_pointer())}; }

  void LockShared(User user);
  void SuspendPrivilege();

  std::atomic<User> privileged_ = User::kNobody;  // The favourite, or nobody.
  std::atomic<bool> inside_ = false;
  std::atomic<bool> allowed_ = false;
  SpinLock shared_;
  bool holds_shared_ = false;
  unsigned run_ = 0;
  User last_ = User::kNobody;

  // It changes only by Retire, since a former favourite might still write to `inside_`.
  User favourite_ = User::kNobody;
};

}  // namespace skua::os

#endif  // SKUA_OS_BIASED_LOCK_H_
