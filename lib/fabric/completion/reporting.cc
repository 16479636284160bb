#include "fabric/completion/reporting.h"

#include <rdma/fi_trigger.h>

namespace skua::fabric {

int QueueBinding::Bind(CompletionQueue& bound, uint64_t flags) {
  if (queue) return -FI_EINVAL;
  queue = Use(&bound);
  selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
  return 0;
}

int BindCounterTo(Use<Counter>& slot, Counter& counter) {
  if (slot) return -FI_EINVAL;
  slot = Use(&counter);
  return 0;
}

ssize_t DeferToTrigger(Domain& domain, const void* owner, const message::CompletionTarget& target,
                       const Completion& failure, std::function<Error()> start) {
  const auto* const context = static_cast<const fi_triggered_context*>(failure.context);
  if (context == nullptr || context->event_type != FI_TRIGGER_THRESHOLD) return -FI_EINVAL;
  const fi_trigger_threshold& trigger = context->trigger.threshold;
  Counter* const counter = trigger.cntr == nullptr ? nullptr : As<Counter>(&trigger.cntr->fid);
  if (counter == nullptr) return -FI_EINVAL;
  if (&counter->domain() != &domain) return -FI_EDOMAIN;

  auto action = [use = std::make_shared<Use<Counter>>(counter), &target, completion = failure,
                 start = std::move(start)](bool canceled) mutable {
    completion.error = canceled ? Error::kCanceled : start();
    if (completion.error != Error::kNone) target.Report(completion, /*quiet=*/false);
  };
  counter->value().When(trigger.threshold,
                        {.action = std::move(action), .owner = owner, .context = failure.context});
  domain.shared().Poll();  // The threshold may have been reached already.
  return 0;
}

}  // namespace skua::fabric
