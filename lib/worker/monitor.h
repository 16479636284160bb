// How a thread sleeps on state that another thread may change, and says what it waits for.

#ifndef SKUA_WORKER_MONITOR_H_
#define SKUA_WORKER_MONITOR_H_

#include <functional>
#include <vector>

#include "base/clock_time.h"
#include "os/wakeup_fd.h"

namespace skua::worker {

// A wish to have a wake-up signalled, once, when a condition holds.
struct Watch {
  const os::WakeupFd* wakeup = nullptr;
  std::function<bool()> ready;  // Runs on any thread, under the monitor's lock.
};

// State behind a lock, on which threads can sleep.
class Monitor {
 public:
  // Makes progress, and returns zero if the watch is ready or there is more to do. Otherwise it
  // keeps the watch until that is ready, and returns the longest safe sleep.
  virtual base::Duration Arm(const Watch& watch) = 0;
  virtual void Disarm(const Watch& watch) = 0;

  // A sleeper must also wake when this becomes readable. Negative if there is none.
  virtual int descriptor() const = 0;

 protected:
  ~Monitor() = default;
};

// The armed watches of a monitor, under its lock.
class WatchList {
 public:
  bool empty() const { return watches_.empty(); }
  void Add(const Watch& watch);
  void Remove(const Watch& watch);
  void WakeReady();
  void WakeAll();

 private:
  std::vector<const Watch*> watches_;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_MONITOR_H_
