#include "service/reactor.h"

namespace skua::service {

Reactor::Reactor(message::Engine& engine, message::CompletionQueue& completions,
                 std::function<base::Time()> clock)
    : engine_(engine), completions_(completions), clock_(std::move(clock)) {}

Reactor::~Reactor() {
  timers_.ForEach([this](UserTimer& timer) { timers_.Destroy(timer); });
}

TimerId Reactor::StartTimer(base::Duration delay, std::function<void()> action) {
  UserTimer& timer = timers_.Create(*this, std::move(action));
  Set(timer, After(Now(), delay));
  return TimerId{timers_.HandleOf(timer)};
}

bool Reactor::CancelTimer(TimerId id) {
  UserTimer* timer = timers_.Find(static_cast<uint64_t>(id));
  if (timer != nullptr) timers_.Destroy(*timer);
  return timer != nullptr;
}

void Reactor::UserTimer::OnDue(base::Time /*now*/) {
  Reactor& owner = reactor;
  const std::function<void()> last = std::move(action);
  owner.timers_.Destroy(*this);
  if (last) owner.engine_.Call(last);
}

// Chores go first, since a deadline must not beat an outcome that has arrived.
[[gnu::noinline]] void Reactor::Work(base::Time now) {
  engine_.RunAsPoll(now, [&] {
    for (Chore& chore : chores_) chore.Work(now);
    if (now < wheel_.next_due()) return;
    while (base::Timer* timer = wheel_.PopDue(now)) static_cast<Alarm*>(timer)->OnDue(now);
    for (Chore& chore : chores_) chore.Work(now);
  });
}

base::Time Reactor::PrepareSleep() {
  if (engine_.stopped()) return base::kNever;
  if (HasWork(/*thorough=*/true)) return {};
  return wheel_.next_due();
}

}  // namespace skua::service
