// Sleeping: the objects that can be waited for, and fid_wait, which waits for several.
//
// A sleeper waits on the links of each domain concerned, so it wakes for arrivals; until the next
// timer; and on a wake-up, which another thread signals if its own poll produced what is awaited.
// An object opened with FI_WAIT_FD has a private set of one.

#ifndef SKUA_FABRIC_EVENT_WAIT_SET_H_
#define SKUA_FABRIC_EVENT_WAIT_SET_H_

#include <rdma/fi_eq.h>

#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "fabric/fabric.h"
#include "worker/monitor.h"

namespace skua::fabric {

// The time limit of one blocking call.
class Patience {
 public:
  // A negative timeout is none.
  explicit Patience(int timeout_ms);

  bool exhausted() const { return left() == base::Duration::zero(); }
  base::Duration left() const;

  // A call polls for a short while first, since that is cheaper than one sleep.
  bool should_spin() const;

 private:
  std::chrono::steady_clock::time_point start_;
  int timeout_ms_;
};

enum class Woken : uint8_t { kOtherwise, kBySignal };

// Sleeps once. It may return early, so the caller checks and repeats.
Woken SleepOn(worker::Monitor& monitor, std::function<bool()> ready, const Patience& patience);

class WaitSet;

class Waitable {
 public:
  virtual worker::Monitor& monitor() = 0;

  // Under the monitor's lock: whether there is something to read.
  virtual bool HasNews() = 0;

  // Takes the lock. The same, but a counter's change or a signal is news only once.
  virtual bool TakeNews() = 0;

  // Null unless it was opened with a wait object.
  WaitSet* wait_set() const { return set_.get(); }

 protected:
  Waitable();
  ~Waitable();

  int JoinWaitSet(Fabric& fabric, fi_wait_obj kind, fid_wait* set);

  // The derived destructor calls this first, without the monitor's lock.
  void LeaveWaitSet();

  // FI_GETWAIT and FI_GETWAITOBJ.
  int ControlWait(int command, void* argument);

 private:
  fi_wait_obj kind_ = FI_WAIT_NONE;
  std::unique_ptr<WaitSet> own_set_;
  Use<WaitSet> set_;
};

class WaitSet : public fid_wait, public Object {
 public:
  using Fid = fid_wait;

  WaitSet(Fabric& fabric, fi_wait_obj kind);
  ~WaitSet();
  int Open();
  int Control(int command, void* argument);

  void Add(Waitable& waitable);
  void Remove(Waitable& waitable);

  int Wait(int timeout_ms);

  // Zero if it is safe to block on the descriptor.
  int TryWait();

 private:
  struct Member {
    Waitable* waitable;
    worker::Watch watch;
  };

  // These need the mutex.
  int MakeDescriptor();
  bool Include(int descriptor) const;
  bool Arm();
  bool TakeNews();

  Use<Fabric> fabric_;
  const fi_wait_obj kind_;
  std::mutex mutex_;  // Taken before any monitor's lock.
  std::list<Member> members_;

  // Made when first asked for: an epoll descriptor over the wake-up, the timer and the links.
  int descriptor_ = -1;
  int timer_ = -1;
  std::optional<os::WakeupFd> wakeup_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_EVENT_WAIT_SET_H_
