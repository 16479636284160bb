// Counts operations that succeeded and failed, and starts deferred work at thresholds.
//
// A counter belongs to one engine, and outlives every CompletionTarget, Channel and Region that
// names it.

#ifndef SKUA_MESSAGE_COMPLETION_COUNTER_H_
#define SKUA_MESSAGE_COMPLETION_COUNTER_H_

#include <cstdint>
#include <functional>
#include <map>

#include "base/intrusive_list.h"
#include "message/agenda.h"

namespace skua::message {

class Counter;

// The counters of one engine whose triggers are due. They fire in the next poll.
class TriggerQueue {
 public:
  explicit TriggerQueue(Agenda& agenda) : agenda_(agenda) {}

  bool empty() const { return due_.empty(); }
  void Add(Counter& counter);
  void Fire();

  void CheckInvariants() const;

 private:
  Agenda& agenda_;
  base::List<Counter> due_;
};

class Counter : public base::ListNode<Counter> {
 public:
  struct Trigger {
    // Runs once, in a poll. With `canceled` it runs from CancelTriggers instead, to report that.
    std::function<void(bool canceled)> action;
    const void* owner = nullptr;
    void* context = nullptr;
  };

  explicit Counter(TriggerQueue& queue) : queue_(queue) {}

  uint64_t successes() const { return successes_; }
  uint64_t errors() const { return errors_; }

  void Add(uint64_t successes, uint64_t errors) { Set(successes_ + successes, errors_ + errors); }
  void Set(uint64_t successes, uint64_t errors) {
    successes_ = successes;
    errors_ = errors;
    if (!triggers_.empty()) ScheduleIfDue();
  }

  // Fires when successes and errors together reach `threshold`: lowest threshold first, and in the
  // order added among equals.
  void When(uint64_t threshold, Trigger trigger);

  // Removes the owner's triggers: all of them, or the first with `context` if that is not null.
  size_t CancelTriggers(const void* owner, void* context = nullptr);

  bool has_triggers() const { return !triggers_.empty(); }

  void CheckInvariants() const;

 private:
  friend class TriggerQueue;

  bool IsDue() const;
  void ScheduleIfDue();
  void FireDueTriggers();

  TriggerQueue& queue_;
  uint64_t successes_ = 0;
  uint64_t errors_ = 0;
  std::multimap<uint64_t, Trigger> triggers_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_COMPLETION_COUNTER_H_
