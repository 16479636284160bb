#include "os/biased_lock.h"

#include <utility>

namespace skua::os {

void BiasedLock::SuspendPrivilege() {
  if (privileged_.load(std::memory_order_relaxed) == nullptr) return;
  privileged_ = nullptr;
  FenceAllThreads();
}

void BiasedLock::LockShared() {
  // Long enough that the fence which ends a privilege costs little beside it.
  constexpr unsigned kRunForPrivilege = 4096;
  shared_.lock();
  SuspendPrivilege();
  if (inside_.load(std::memory_order_acquire)) WaitWhileSet(inside_);
  holds_shared_ = true;
  if (std::exchange(last_, ThisThread()) != ThisThread()) run_ = 0;
  if (++run_ % kRunForPrivilege != 0 || !allowed_) return;
  if (favourite_ == nullptr) favourite_ = ThisThread();
  if (favourite_ == ThisThread()) privileged_ = favourite_;
}

bool BiasedLock::try_lock() {
  if (!shared_.try_lock()) return false;
  SuspendPrivilege();
  if (inside_.load(std::memory_order_acquire)) {
    shared_.unlock();
    return false;
  }
  holds_shared_ = true;
  last_ = nullptr;
  return true;
}

}  // namespace skua::os
