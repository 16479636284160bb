// The completion queue that one direction of an endpoint is bound to, and triggered work.

#ifndef SKUA_FABRIC_COMPLETION_REPORTING_H_
#define SKUA_FABRIC_COMPLETION_REPORTING_H_

#include <functional>

#include "fabric/completion/completion_queue.h"
#include "fabric/completion/counter.h"
#include "message/completion/completion_target.h"

namespace skua::fabric {

struct QueueBinding {
  int Bind(CompletionQueue& bound, uint64_t flags);

  // Whether an operation with these flags is to leave no entry if it succeeds.
  bool IsQuiet(uint64_t flags) const { return selective && (flags & FI_COMPLETION) == 0; }

  Use<CompletionQueue> queue;
  bool selective = false;
};

// Fills an empty slot. -FI_EINVAL if it is taken.
int BindCounterTo(Use<Counter>& slot, Counter& counter);

inline message::Counter* ValueOf(const Use<Counter>& counter) {
  return counter ? &counter->value() : nullptr;
}

// Under the lock: runs `start` when the threshold in the fi_triggered_context is reached. If that
// fails, or the trigger is canceled, `failure` is reported with the error filled in.
ssize_t DeferToTrigger(Domain& domain, const void* owner, const message::CompletionTarget& target,
                       const Completion& failure, std::function<Error()> start);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_COMPLETION_REPORTING_H_
