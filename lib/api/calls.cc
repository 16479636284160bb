// The calls of the C++ API that stand on lib/service.

#include <skua/worker.h>

#include <utility>

#include "api/state.h"

namespace skua {

Worker::State::Extras::Extras(State& worker)
    : reactor(worker.core->engine(), worker.completions,
              [&core = *worker.core] { return core.Now(); }),
      receives(reactor) {}

Worker::State::Extras::~Extras() {
  if (mailbox != nullptr) mailbox->Close();
}

[[gnu::noinline]] size_t Worker::State::Extras::AfterPoll(size_t work) {
  return work + (reactor.Run(reactor.engine().AreLinksDrained(), reactor.engine().now()) ? 1 : 0);
}

[[gnu::noinline]] size_t Worker::State::Extras::Restore(std::span<Completion> taken) {
  for (Completion& completion : taken.first(receives.size() != 0 ? taken.size() : 0))
    receives.Restore(completion);
  return taken.size();
}

[[gnu::noinline]] Worker::State::Extras& Worker::State::MakeExtras() {
  return *(made_extras = std::make_unique<Extras>(*this));
}

[[gnu::noinline]] service::Services& Endpoint::State::MakeServices() {
  return *(made_services = std::make_unique<service::Services>(worker.extras().reactor, *endpoint));
}

[[gnu::noinline]] Error Endpoint::State::PostBounded(const message::Receive& receive,
                                                     const ReceiveOptions& options) {
  service::Liveness* liveness = options.ends_with_source ? &services().liveness() : nullptr;
  return Kick(worker.extras().receives.Post(queue, receive, options.timeout, liveness));
}

TimerId Worker::StartTimer(std::chrono::nanoseconds delay, std::function<void()> action) {
  return state_->extras().reactor.StartTimer(delay, std::move(action));
}

bool Worker::CancelTimer(TimerId timer) { return state_->extras().reactor.CancelTimer(timer); }

Error Endpoint::Call(Address server, uint8_t handler, Buffers request, std::span<std::byte> answer,
                     const CallOptions& options) {
  return state_->Kick(state_->services().caller().Call(server, handler, request, answer, options,
                                                       state_->core.Now()));
}

void Endpoint::Serve(uint8_t id, CallHandler handler, const ServeOptions& options) {
  state_->services().callee().Serve(id, std::move(handler), options);
}

Error Endpoint::Answer(CallId call, Buffers answer, uint32_t failure) {
  return state_->Kick(state_->services().callee().Answer(call, answer, failure));
}

Error Endpoint::Shed(CallId call) { return state_->Kick(state_->services().callee().Shed(call)); }

std::chrono::nanoseconds Endpoint::TimeLeft(CallId call) const {
  return state_->services().callee().TimeLeft(call);
}

Error Endpoint::SendToGroup(std::span<const Address> peers, uint64_t tag, Buffers buffers,
                            const GroupOptions& options) {
  return state_->Kick(state_->services().groups().Start(
      peers, {.request = buffers, .is_send = true, .tag = tag}, options, state_->core.Now()));
}

Error Endpoint::CallGroup(std::span<const Address> peers, uint8_t handler, Buffers request,
                          const GroupOptions& options) {
  return state_->Kick(state_->services().groups().Start(
      peers, {.request = request, .handler = handler}, options, state_->core.Now()));
}

Error Endpoint::Watch(Address peer, std::chrono::nanoseconds within) {
  return state_->services().liveness().Watch(peer, within);
}

void Endpoint::Unwatch(Address peer) { state_->services().liveness().Unwatch(peer); }

Error Endpoint::AwaitRoom(Address peer, void* context, Priority priority) {
  return state_->services().room_waiters().Add(peer, priority, context);
}

}  // namespace skua
