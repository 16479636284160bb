#include "message/counter.h"

#include <utility>
#include <vector>

#include "message/engine.h"
#include "message/shared.h"

namespace skua::message {

Counter::Counter(Engine& engine) : due_(engine.shared().due_counters) {}

bool Counter::IsDue() const {
  return !triggers_.empty() && triggers_.begin()->first <= successes_ + errors_;
}

[[gnu::noinline]] void Counter::ScheduleIfDue() {
  if (IsDue() && !base::List<Counter>::IsLinked(*this)) due_.PushBack(*this);
}

void Counter::When(uint64_t threshold, Trigger trigger) {
  triggers_.emplace(threshold, std::move(trigger));
  ScheduleIfDue();
}

void Counter::FireDueTriggers() {
  while (IsDue()) triggers_.extract(triggers_.begin()).mapped().action(/*canceled=*/false);
}

size_t Counter::CancelTriggers(const void* owner, void* context) {
  // Reporting a cancellation may count on this very counter, so the actions run afterwards.
  std::vector<Trigger> canceled;
  for (auto entry = triggers_.begin(); entry != triggers_.end();) {
    Trigger& trigger = entry->second;
    if (trigger.owner != owner || (context != nullptr && trigger.context != context)) {
      ++entry;
      continue;
    }
    canceled.push_back(std::move(trigger));
    entry = triggers_.erase(entry);
    if (context != nullptr) break;
  }
  for (const Trigger& trigger : canceled) trigger.action(/*canceled=*/true);
  return canceled.size();
}

}  // namespace skua::message
