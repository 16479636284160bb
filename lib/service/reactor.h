// What the services of one worker share: its engine, its clock, its completions and a timer wheel.
//
// Like the engine it does no I/O. Its owner calls Run after each poll. A worker has none until the
// program first asks for a service, so the others pay one comparison.

#ifndef SKUA_SERVICE_REACTOR_H_
#define SKUA_SERVICE_REACTOR_H_

#include <skua/calls.h>

#include <cstdint>
#include <functional>
#include <utility>

#include "base/indexed_pool.h"
#include "base/intrusive_list.h"
#include "base/timer_wheel.h"
#include "message/completion/completion_queue.h"
#include "message/engine.h"

namespace skua::service {

// Saturates. A timeout below zero has passed.
inline base::Time After(base::Time now, base::Duration timeout) {
  if (timeout <= base::Duration::zero()) return now;
  return timeout >= base::kNever - now ? base::kNever : now + timeout;
}

class Alarm : public base::Timer {
 public:
  virtual void OnDue(base::Time now) = 0;

 protected:
  ~Alarm() = default;
};

// Work that follows a poll and has no time of its own.
class Chore : public base::ListNode<Chore> {
 public:
  // `thorough` is for the last look before a sleep.
  virtual bool HasWork(bool thorough) = 0;
  virtual void Work(base::Time now) = 0;

 protected:
  ~Chore() = default;
};

class Reactor {
 public:
  Reactor(message::Engine& engine, message::CompletionQueue& completions,
          std::function<base::Time()> clock);
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;
  ~Reactor();

  message::Engine& engine() const { return engine_; }
  message::CompletionQueue& completions() const { return completions_; }
  base::Time Now() const { return clock_(); }

  void Set(Alarm& alarm, base::Time due) { wheel_.Set(alarm, due); }
  void SetLast(Alarm& alarm, base::Time due) { wheel_.SetLast(alarm, due); }
  void Add(Chore& chore) { chores_.PushBack(chore); }

  // The program's own.
  TimerId StartTimer(base::Duration delay, std::function<void()> action);
  bool CancelTimer(TimerId id);

  // After a poll at `now`, which found the links empty if `idle`.
  // Returns whether it had anything to do.
  bool Run(bool idle, base::Time now) {
    backlog_ += idle ? 1 : 0;
    const bool has_work = now >= wheel_.next_due() || HasWork(/*thorough=*/false);
    if (has_work) Work(now);
    return has_work;
  }

  // Before a sleep. Returns when to poll next: in the past if work waits.
  base::Time PrepareSleep();

  // Changes whenever a poll has emptied the links.
  uint32_t backlog() const { return backlog_; }

 private:
  struct UserTimer final : Alarm {
    UserTimer(Reactor& owner, std::function<void()> what)
        : reactor(owner), action(std::move(what)) {}
    void OnDue(base::Time now) override;

    Reactor& reactor;
    std::function<void()> action;
  };

  bool HasWork(bool thorough) {
    bool any = false;
    for (Chore& chore : chores_) any |= chore.HasWork(thorough);
    return any;
  }
  void Work(base::Time now);

  message::Engine& engine_;
  message::CompletionQueue& completions_;
  const std::function<base::Time()> clock_;
  uint32_t backlog_ = 0;
  base::List<Chore> chores_;
  base::TimerWheel wheel_;
  base::IndexedPool<UserTimer> timers_;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_REACTOR_H_
