// What stands behind the handles of the public C++ API.

#ifndef SKUA_API_STATE_H_
#define SKUA_API_STATE_H_

#include <skua/worker.h>

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/likely.h"
#include "message/completion/completion_queue.h"
#include "message/endpoint.h"
#include "message/match/receive_queue.h"
#include "os/wakeup_fd.h"
#include "service/bounded_receives.h"
#include "service/services.h"
#include "worker/core.h"

namespace skua {

// For the destructors of the handles. See Core::is_inherited.
template <typename State>
void AbandonIfInherited(std::unique_ptr<State>& state) {
  if (state != nullptr && state->is_inherited()) static_cast<void>(state.release());
}

// Of the keys that a program gives.
absl::StatusOr<crypto::SharedKeyring> KeyringOf(std::span<const SecretKey> keys);

struct Mailbox::State {
  // These two are for the worker's thread.
  void Deliver(message::Engine& engine);
  void Close();

  std::atomic<bool> has_mail = false;
  std::mutex mutex;
  std::vector<std::function<void()>> posted;
  std::vector<std::function<void()>> taken;
  bool closed = false;
  os::WakeupFd wakeup;  // Readable while it has mail.
};

struct Worker::State {
  // What only some programs use, and only they pay for.
  struct Extras final : service::Chore {
    explicit Extras(State& worker);
    Extras(const Extras&) = delete;
    Extras& operator=(const Extras&) = delete;
    ~Extras();

    // Out of line, so that the poll of a worker without them needs no more registers.
    size_t AfterPoll(size_t work);
    size_t Restore(std::span<Completion> taken);

    bool HasWork(bool /*thorough*/) override {
      return mailbox->has_mail.load(std::memory_order_relaxed);
    }
    void Work(base::Time /*now*/) override {
      if (HasWork(/*thorough=*/false)) mailbox->Deliver(reactor.engine());
    }

    service::Reactor reactor;
    service::BoundedReceives receives;
    std::shared_ptr<Mailbox::State> mailbox;
  };

  Extras& extras() { return SKUA_LIKELY(made_extras != nullptr) ? *made_extras : MakeExtras(); }
  Extras& MakeExtras();
  base::Duration UntilExtrasAreDue() const;  // For a sleep that follows.
  bool is_inherited() const { return core->is_inherited(); }

  message::CompletionQueue completions;
  std::exception_ptr thrown;  // By a datagram handler, during the poll.
  std::unique_ptr<worker::Core> core;
  std::unique_ptr<Extras> made_extras;
};

struct Endpoint::State {
  State(Worker::State& owner, std::unique_ptr<message::Endpoint> opened);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  bool is_inherited() const { return core.is_inherited(); }

  message::Request RequestFor(Address peer, Buffers buffers, const SendOptions& options) {
    return {.peer = peer,
            .buffers = buffers,
            .target = &target,
            .context = options.context,
            .data = options.data.value_or(0),
            .traffic = {options.priority},
            .has_data = options.data.has_value(),
            .inject = options.inject,
            .quiet = options.quiet,
            .more = options.more,
            .fence = options.fence};
  }

  // These two end a call.
  [[gnu::always_inline]] Error Start(const message::Draft& draft) {
    if (SKUA_LIKELY(endpoint->TryStart(draft, core.clock()))) return Error::kNone;
    return Kick(endpoint->Start(message::Draft(draft)));  // So the original stays in registers.
  }
  [[gnu::always_inline]] Error Post(const message::Receive& receive,
                                    const ReceiveOptions& options) {
    if (SKUA_UNLIKELY(options.timeout != kNoTimeout || options.ends_with_source)) {
      return PostBounded(message::Receive(receive), options);
    }
    return queue.TryPost(receive) ? Error::kNone : Kick(queue.Post(message::Receive(receive)));
  }

  Error PostBounded(const message::Receive& receive, const ReceiveOptions& options);

  service::Services& services() {
    return SKUA_LIKELY(made_services != nullptr) ? *made_services : MakeServices();
  }
  service::Services& MakeServices();

  // Ends every other call that may have queued something.
  Error Kick(Error result) {
    core.Kick();
    return result;
  }

  Worker::State& worker;
  worker::Core& core;
  message::CompletionTarget target;
  message::ReceiveQueue queue;
  message::Channel channel;
  std::unique_ptr<service::Services> made_services;
  std::unique_ptr<message::Endpoint> endpoint;
};

struct Region::State {
  State(worker::Core& worker, message::Region& opened) : core(worker), region(opened) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    core.engine().CloseRegion(region);
    core.Kick();
  }

  bool is_inherited() const { return core.is_inherited(); }

  worker::Core& core;
  message::Region& region;
};

}  // namespace skua

#endif  // SKUA_API_STATE_H_
