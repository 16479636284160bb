// What stands behind the handles of the public C++ API.

#ifndef SKUA_API_STATE_H_
#define SKUA_API_STATE_H_

#include <skua/worker.h>

#include <exception>
#include <memory>

#include "base/likely.h"
#include "message/completion/completion_queue.h"
#include "message/endpoint.h"
#include "message/match/receive_queue.h"
#include "worker/core.h"

namespace skua {

// For the destructors of the handles. See Core::is_inherited.
template <typename State>
void AbandonIfInherited(std::unique_ptr<State>& state) {
  if (state != nullptr && state->is_inherited()) static_cast<void>(state.release());
}

struct Worker::State {
  bool is_inherited() const { return core->is_inherited(); }

  message::CompletionQueue completions;
  std::exception_ptr thrown;  // By a datagram handler, during the poll.
  std::unique_ptr<worker::Core> core;
};

struct Endpoint::State {
  State(worker::Core& worker, message::CompletionQueue& completions,
        std::unique_ptr<message::Endpoint> opened);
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
  [[gnu::always_inline]] Error Post(const message::Receive& receive) {
    return queue.TryPost(receive) ? Error::kNone : Kick(queue.Post(message::Receive(receive)));
  }

  // Ends every other call that may have queued something.
  Error Kick(Error result) {
    core.Kick();
    return result;
  }

  worker::Core& core;
  message::CompletionTarget target;
  message::ReceiveQueue queue;
  message::Channel channel;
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
