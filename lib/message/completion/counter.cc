#include "message/completion/counter.h"

#include <utility>

#include "base/invariant.h"

namespace skua::message {

void TriggerQueue::Add(Counter& counter) {
  due_.Add(counter);
  agenda_.AddChore();
}

void TriggerQueue::Fire() {
  while (Counter* counter = due_.PopFront()) counter->FireDueTriggers();
}

void TriggerQueue::CheckInvariants() const { SKUA_INVARIANT(empty() || agenda_.has_chores()); }

void Counter::CheckInvariants() const {
  SKUA_INVARIANT(!IsDue() || base::List<Counter>::IsLinked(*this));
}

bool Counter::IsDue() const {
  return !triggers_.empty() && triggers_.begin()->first <= successes_ + errors_;
}

[[gnu::noinline]] void Counter::ScheduleIfDue() {
  if (IsDue()) queue_.Add(*this);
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
  decltype(triggers_) canceled;
  for (auto entry = triggers_.begin(); entry != triggers_.end();) {
    const Trigger& trigger = entry->second;
    if (trigger.owner != owner || (context != nullptr && trigger.context != context)) {
      ++entry;
      continue;
    }
    canceled.insert(triggers_.extract(entry++));
    if (context != nullptr) break;
  }
  for (const auto& [threshold, trigger] : canceled) trigger.action(/*canceled=*/true);
  return canceled.size();
}

}  // namespace skua::message
