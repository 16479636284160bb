// The C API's two ways to run a function inside the poll: timers and the mailbox.

#include <atomic>
#include <memory>
#include <utility>

#include "api/c/lifetime.h"

// Any thread uses it, so it has no pointer to the worker.
struct skua_mailbox {
  skua::Mailbox mailbox;
  std::shared_ptr<const std::atomic<bool>> abandoned;
};

namespace skua::c {

#pragma GCC visibility push(default)
extern "C" {

skua_error skua_timer_start(skua_worker* worker, int64_t delay_ns, skua_action action, void* user,
                            uint64_t* timer) {
  if (worker == nullptr || action == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  return Guard(*worker, [&] {
    const TimerId id = worker->worker.StartTimer(std::chrono::nanoseconds(delay_ns),
                                                 [action, user] { action(user); });
    if (timer != nullptr) *timer = static_cast<uint64_t>(id);
    return SKUA_OK;
  });
}

skua_error skua_timer_cancel(skua_worker* worker, uint64_t timer) {
  if (worker == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  return Guard(*worker, [&] {
    return worker->worker.CancelTimer(TimerId{timer}) ? SKUA_OK : SKUA_ERROR_NO_MESSAGE;
  });
}

skua_error skua_mailbox_open(skua_worker* worker, skua_mailbox** mailbox, skua_reason* reason) {
  return CreateWith(worker, mailbox, reason, [&] {
    absl::StatusOr<Mailbox> opened = worker->worker.OpenMailbox();
    if (!opened.ok()) return Explain(opened.status(), reason);
    if (worker->abandoned == nullptr) worker->abandoned = std::make_shared<std::atomic<bool>>();
    *mailbox = new skua_mailbox{*std::move(opened), worker->abandoned};
    return SKUA_OK;
  });
}

void skua_mailbox_close(skua_mailbox* mailbox) { delete mailbox; }

skua_error skua_mailbox_post(const skua_mailbox* mailbox, skua_action action, void* user) {
  if (mailbox == nullptr || action == nullptr) return SKUA_ERROR_INVALID_ARGUMENT;
  if (*mailbox->abandoned) return SKUA_ERROR_CANCELED;
  try {
    return mailbox->mailbox.Post([action, user] { action(user); }) ? SKUA_OK : SKUA_ERROR_CANCELED;
  } catch (...) {
    return SKUA_ERROR_SYSTEM;
  }
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace skua::c
