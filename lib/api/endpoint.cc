#include <skua/worker.h>

#include <utility>

#include "api/state.h"

namespace skua {
namespace {

using message::Draft;

message::Pattern TaggedPattern(uint64_t tag, const ReceiveOptions& options) {
  return {.tag = tag, .ignore = options.ignore, .source = options.source, .tagged = true};
}

// The engine only reads from the vectors of operands.
iovec VectorOf(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace

Endpoint::State::State(Worker::State& owner, std::unique_ptr<message::Endpoint> opened)
    : worker(owner),
      core(*owner.core),
      target{.queue = &owner.completions},
      queue(core.engine().matching()),
      channel{.queue = &queue, .receives = {.queue = &owner.completions}},
      endpoint(std::move(opened)) {
  endpoint->OpenChannel(0, channel);
}

Endpoint::State::~State() {
  // Closing polls, and by now the callbacks have no endpoint to use, nor perhaps their captures.
  for (uint16_t id = 0; id <= UINT8_MAX; ++id) endpoint->SetHandler(id, nullptr);
  endpoint->SetPeerHook(nullptr);
  if (made_services != nullptr) made_services->Stop();
  if (worker.made_extras != nullptr) worker.made_extras->receives.Forget(queue);
  core.CloseEndpoint(std::move(endpoint));
  queue.CancelAll(target);
}

Endpoint::Endpoint(std::unique_ptr<State> state) : state_(std::move(state)) {}
Endpoint::Endpoint(Endpoint&&) noexcept = default;
Endpoint& Endpoint::operator=(Endpoint&& other) noexcept {
  AbandonIfInherited(state_);
  state_ = std::move(other.state_);
  return *this;
}
Endpoint::~Endpoint() { AbandonIfInherited(state_); }

Address Endpoint::address() const { return state_->endpoint->Publish(); }
Address Endpoint::local_address() const { return state_->endpoint->address(); }

// The calls of the small-message path are flattened, so that what is constant in each folds away.
[[gnu::flatten]] Error Endpoint::Send(Address peer, Buffers buffers, const SendOptions& options) {
  return state_->Start(Draft::Message(state_->RequestFor(peer, buffers, options)));
}

[[gnu::flatten]] Error Endpoint::SendTagged(Address peer, uint64_t tag, Buffers buffers,
                                            const SendOptions& options) {
  return state_->Start(Draft::TaggedMessage(state_->RequestFor(peer, buffers, options), tag));
}

[[gnu::flatten]] Error Endpoint::Receive(Buffers buffers, const ReceiveOptions& options) {
  return state_->Post(
      {.pattern = {.source = options.source}, .buffers = buffers, .context = options.context},
      options);
}

[[gnu::flatten]] Error Endpoint::ReceiveTagged(uint64_t tag, Buffers buffers,
                                               const ReceiveOptions& options) {
  return state_->Post(
      {.pattern = TaggedPattern(tag, options), .buffers = buffers, .context = options.context},
      options);
}

std::optional<Completion> Endpoint::Peek(uint64_t tag, const ReceiveOptions& options) {
  return state_->queue.Peek(TaggedPattern(tag, options), message::PeekAction::kLook,
                            options.context);
}

bool Endpoint::Cancel(void* context) {
  State& state = *state_;
  const bool found = state.queue.Cancel(context, state.target) ||
                     (state.worker.made_extras != nullptr &&
                      state.worker.made_extras->receives.Cancel(state.queue, context)) ||
                     (state.made_services != nullptr && state.made_services->Cancel(context)) ||
                     state.endpoint->Cancel(state.target, context);
  state.core.Kick();
  return found;
}

[[gnu::flatten]] Error Endpoint::Write(Address peer, RemoteAddress to, Buffers buffers,
                                       const SendOptions& options) {
  return state_->Start(Draft::Write(state_->RequestFor(peer, buffers, options), to));
}

Error Endpoint::Read(Address peer, RemoteAddress from, Buffers buffers,
                     const SendOptions& options) {
  return state_->Kick(state_->endpoint->Read(state_->RequestFor(peer, buffers, options), from));
}

[[gnu::flatten]] Error Endpoint::Apply(Address peer, RemoteAddress at, const Atomic& atomic,
                                       const SendOptions& options) {
  const iovec operands = VectorOf(atomic.operands);
  const iovec compare = VectorOf(atomic.compare);
  const iovec result = VectorOf(atomic.result);
  const message::Request request = state_->RequestFor(peer, {&operands, 1}, options);
  const message::AtomicRequest details = {.op = atomic.op,
                                          .type = atomic.type,
                                          .compare = {&compare, 1},
                                          .result = {&result, 1},
                                          .fetch = !atomic.result.empty()};
  if (state_->endpoint->TryStart(Draft::Atomic(request, at, details), state_->core.clock())) {
    return Error::kNone;
  }
  return state_->Kick(state_->endpoint->Atomic(request, at, details));
}

void Endpoint::SetHandler(uint8_t id, Handler handler) {
  state_->endpoint->SetHandler(id, std::move(handler));
}

[[gnu::flatten]] Error Endpoint::Request(Address peer, uint8_t handler,
                                         std::span<const uint64_t> arguments, Buffers payload,
                                         const SendOptions& options) {
  return state_->Start(Draft::Active(state_->RequestFor(peer, payload, options),
                                     {.handler = handler, .arguments = arguments}));
}

[[gnu::flatten]] Error Endpoint::Reply(Requester to, uint8_t handler,
                                       std::span<const uint64_t> arguments, Buffers payload,
                                       const SendOptions& options) {
  if (to.connection == 0) return Error::kInvalidArgument;
  return state_->Start(
      Draft::Active(state_->RequestFor(to.address, payload, options),
                    {.handler = handler, .arguments = arguments, .reply_to = to.connection}));
}

Error Endpoint::Pull(uint64_t pending, Buffers buffers, void* context) {
  return state_->Kick(state_->endpoint->Pull(pending, buffers, state_->target, context));
}

size_t Endpoint::max_datagram_bytes() const {
  return state_->endpoint->port().link().UsualDatagramBytes(local_address());
}

void Endpoint::SetPeerHook(PeerHook hook) { state_->endpoint->SetPeerHook(std::move(hook)); }

}  // namespace skua
