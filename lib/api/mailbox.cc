#include <skua/worker.h>

#include <utility>

#include "api/state.h"
#include "os/system_error.h"

namespace skua {

Mailbox::Mailbox(std::shared_ptr<State> state) : state_(std::move(state)) {}

bool Mailbox::Post(std::function<void()> work) const {
  const std::lock_guard lock(state_->mutex);
  if (state_->closed) return false;
  state_->posted.push_back(std::move(work));
  if (!state_->has_mail.exchange(true, std::memory_order_relaxed)) state_->wakeup.Signal();
  return true;
}

void Mailbox::State::Deliver(message::Engine& engine) {
  {
    const std::lock_guard lock(mutex);
    taken.swap(posted);
    has_mail.store(false, std::memory_order_relaxed);
    wakeup.Clear();
  }
  for (const std::function<void()>& work : taken) {
    if (work) engine.Call(work);
  }
  taken.clear();
}

void Mailbox::State::Close() {
  std::vector<std::function<void()>> dropped;  // Outside the lock: a capture's destructor may post.
  const std::lock_guard lock(mutex);
  closed = true;
  dropped.swap(posted);
}

absl::StatusOr<Mailbox> Worker::OpenMailbox() {
  State::Extras& extras = state_->extras();
  if (extras.mailbox == nullptr) {
    auto made = std::make_shared<Mailbox::State>();
    if (made->wakeup.descriptor() < 0) return os::SystemError("create an event descriptor", errno);
    if (absl::Status added = state_->core->WakeOn(made->wakeup.descriptor()); !added.ok())
      return added;
    extras.mailbox = std::move(made);
    extras.reactor.Add(extras);
  }
  return Mailbox(extras.mailbox);
}

}  // namespace skua
