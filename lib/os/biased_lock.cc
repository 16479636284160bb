#include "os/biased_lock.h"

#include <mutex>
#include <utility>

namespace skua::os {

void BiasedLock::SuspendPrivilege() {
  if (privileged_.load(std::memory_order_relaxed) == User::kNobody) return;
  privileged_ = User::kNobody;
  FenceAllThreads();
}

void BiasedLock::LockShared(User user) {
  // Long enough that the fence which ends a privilege costs little beside it.
  constexpr unsigned kRunForPrivilege = 4096;
  shared_.lock();
  SuspendPrivilege();
  if (inside_.load(std::memory_order_acquire)) WaitWhileSet(inside_);
  holds_shared_ = true;
  if (std::exchange(last_, user) != user) run_ = 0;
  if (++run_ % kRunForPrivilege != 0 || !allowed_ || user == User::kVisitor) return;
  if (favourite_ == User::kNobody) favourite_ = user;
  if (favourite_ == user) privileged_ = user;
}

bool BiasedLock::try_lock() {
  if (shared_.has_waiters() || !shared_.try_lock()) return false;
  SuspendPrivilege();
  if (inside_.load(std::memory_order_acquire)) {
    shared_.unlock();
    return false;
  }
  holds_shared_ = true;
  last_ = User::kVisitor;
  return true;
}

void BiasedLock::Retire(User user) {
  const std::lock_guard guard(shared_);
  if (favourite_ != user) return;
  favourite_ = User::kNobody;
  privileged_ = User::kNobody;
}

}  // namespace skua::os
