// How one thread wakes another, and how a sleeper says what it waits for.

#ifndef SKUA_RUNTIME_BELL_H_
#define SKUA_RUNTIME_BELL_H_

#include <functional>
#include <vector>

#include "base/clock_time.h"

namespace skua::runtime {

// Returns when one is readable, a signal comes or the time is up. Negative ones are ignored.
void WaitForEither(int first, int second, base::Duration timeout);

// A descriptor that is readable from Ring until Clear. Any thread may use it.
class Bell {
 public:
  Bell();
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;
  ~Bell();

  // Negative if the process has run out of descriptors. Such a bell is silent.
  int descriptor() const { return descriptor_; }

  void Ring() const;
  void Clear() const;

  // WaitForEither on the bell and one other descriptor. A silent bell waits a millisecond at most.
  void Wait(base::Duration timeout, int other = -1) const;

 private:
  int descriptor_;
};

// A wish to have a bell rung, once, when a condition holds.
struct Watch {
  const Bell* bell = nullptr;
  std::function<bool()> ready;  // Runs on any thread, under the monitor's lock.
};

// State behind a lock, on which threads can sleep.
class Monitor {
 public:
  // Makes progress, and returns zero if the watch is ready or there is more to do. Otherwise it
  // keeps the watch until that rings, and returns the longest safe sleep.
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
  void RingReady();

 private:
  std::vector<const Watch*> watches_;
};

}  // namespace skua::runtime

#endif  // SKUA_RUNTIME_BELL_H_
