// How one thread wakes another.

#ifndef SKUA_OS_WAKEUP_FD_H_
#define SKUA_OS_WAKEUP_FD_H_

#include "base/clock_time.h"

namespace skua::os {

// Returns when one is readable, a signal comes or the time is up. Negative ones are ignored.
// True if a signal's handler has ended the wait.
bool WaitForEither(int first, int second, base::Duration timeout);

// A descriptor that is readable from Signal until Clear. Any thread may use it.
class WakeupFd {
 public:
  WakeupFd();
  WakeupFd(const WakeupFd&) = delete;
  WakeupFd& operator=(const WakeupFd&) = delete;
  ~WakeupFd();

  // Negative if the process has run out of descriptors. It is then never readable.
  int descriptor() const { return descriptor_; }

  void Signal() const;
  void Clear() const;

  // WaitForEither on this and one other descriptor. Without one of its own, it waits a millisecond
  // at most.
  bool Wait(base::Duration timeout, int other = -1) const;

 private:
  int descriptor_;
};

}  // namespace skua::os

#endif  // SKUA_OS_WAKEUP_FD_H_
