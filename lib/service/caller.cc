#include "service/caller.h"

#include <algorithm>
#include <array>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "service/call_format.h"

namespace skua::service {

Caller::Open::Open(Caller& owner, const Order& order)
    : caller(owner),
      target{.queue = &owner.results_},
      peer(order.peer),
      context(order.options.context),
      answer(order.answer),
      listener(order.listener),
      state(order.is_send ? State::kSending : State::kWaiting),
      is_send(order.is_send),
      is_loose(order.is_loose) {}

void Caller::Open::OnDue(base::Time /*now*/) { caller.Fail(*this, Error::kDeadline); }

Caller::Caller(Reactor& reactor, message::Endpoint& endpoint)
    : reactor_(reactor), endpoint_(endpoint) {
  endpoint_.SetHandler(kAnswerHandler, [this](const ActiveMessage& message) { OnAnswer(message); });
}

void Caller::Stop() {
  endpoint_.SetHandler(kAnswerHandler, nullptr);
  calls_.ForEach([this](Open& call) {
    call.target.queue = nullptr;
    endpoint_.Withdraw(call.peer, call.target);
    calls_.Destroy(call);
  });
}

[[gnu::always_inline]] inline Error Caller::Begin(const Order& order, base::Time now,
                                                  uint64_t* handle) {
  if (SKUA_UNLIKELY(calls_.in_use() >= kMaxOpenCalls)) return Error::kAgain;
  if (SKUA_UNLIKELY(order.answer.data() == nullptr && !order.answer.empty())) {
    return Error::kInvalidArgument;
  }
  Open& call = calls_.Create(*this, order);
  absl::Cleanup undo = [&] { calls_.Destroy(call); };
  const base::Duration timeout = order.options.timeout;
  const std::array<uint64_t, 3> arguments = {calls_.HandleOf(call),
                                             static_cast<uint64_t>(now.time_since_epoch().count()),
                                             static_cast<uint64_t>(timeout.count())};
  const message::Request request = {
      .peer = order.peer,
      .buffers = order.request,
      .target = order.is_loose ? &loose_ : &call.target,
      .context = AsContext(arguments[0]),
      .traffic = {order.options.priority},
      .level = order.is_send ? message::Level::kDelivery : message::Level::kTransmit,
      .quiet = !order.is_send,
      .forced = order.listener != nullptr};
  const message::Draft draft =
      order.is_send
          ? message::Draft::TaggedMessage(request, order.tag)
          : message::Draft::Active(
                request, {.handler = RequestHandler(order.handler),
                          .arguments = std::span(arguments).first(timeout == kNoTimeout ? 2 : 3)});
  if (SKUA_UNLIKELY(timeout <= base::Duration::zero())) {
    if (!endpoint_.CanCall(order.peer)) return Error::kInvalidArgument;
    call.target.failed_unsent = true;  // It only waits for its timer.
  } else if (base::FixedClock clock{now}; SKUA_UNLIKELY(!endpoint_.TryStart(draft, clock))) {
    if (const Error error = endpoint_.Start(message::Draft(draft)); error != Error::kNone)
      return error;
  }
  std::move(undo).Cancel();
  if (!order.is_send) endpoint_.Pin(order.peer, call);
  if (order.listener == nullptr) by_context_.Add(call);
  if (timeout != kNoTimeout) reactor_.SetLast(call, After(now, timeout));
  if (handle != nullptr) *handle = arguments[0];
  return Error::kNone;
}

Error Caller::Start(const Order& order, base::Time now, uint64_t* handle) {
  return Begin(order, now, handle);
}

// Flattened, so that what only groups need folds away.
[[gnu::flatten]] Error Caller::Call(Address peer, uint8_t handler, message::Buffers request,
                                    std::span<std::byte> answer, const CallOptions& options,
                                    base::Time now) {
  return Begin({peer, request, answer, options, handler}, now, nullptr);
}

[[gnu::flatten]] void Caller::OnAnswer(const ActiveMessage& message) {
  Open* call = message.arguments.empty() ? nullptr : calls_.Find(message.arguments[0]);
  const bool wanted =
      call != nullptr && call->state == Open::State::kWaiting && call->peer == message.from.address;
  if (SKUA_UNLIKELY(!wanted)) {
    reactor_.engine().counters().Add(base::Count::kCallsAnsweredLate);
    if (message.pending != 0) (void)endpoint_.Pull(message.pending, {}, unreported_, nullptr);
    return;
  }
  if (SKUA_UNLIKELY(message.arguments.size() > 1)) {
    call->verdict = message.arguments[1];
    const Error error = ErrorOf(call->verdict);
    if (error != Error::kOverloaded && error != Error::kDeadline && error != Error::kTooLarge) {
      call->verdict = (call->verdict & ~uint64_t{0xff}) | Verdict(Error::kCallFailed);
    }
  }
  call->length = message.length;
  if (SKUA_LIKELY(message.pending == 0)) {
    base::Copy(call->answer.data(), message.payload.data(),
               std::min(message.length, call->answer.size()));
    return Finish(*call);
  }
  const iovec room = {call->answer.data(), call->answer.size()};
  call->state = Open::State::kPulling;
  (void)endpoint_.Pull(message.pending, {&room, 1}, call->target, AsContext(message.arguments[0]));
}

void Caller::OnResult(const Completion& result) {
  Open* call = calls_.Find(AsHandle(result.context));
  if (call == nullptr || call->state == Open::State::kDraining) return;
  if (result.error == Error::kNone || result.error == Error::kTruncated) return Finish(*call);
  if (result.error == Error::kNoSpace) {
    call->verdict = kNotRun | Verdict(Error::kOverloaded);  // The server is closing.
  } else if (result.error == Error::kUnknownHandler) {
    call->verdict = kNotRun | Verdict(endpoint_.TakesCalls(call->peer) ? Error::kUnknownHandler
                                                                       : Error::kPeerTooOld);
  } else {
    return Fail(*call, result.error);
  }
  Finish(*call);
}

[[gnu::noinline]] void Caller::Fail(Open& call, Error error) {
  call.verdict = Verdict(error);
  call.length = 0;
  Finish(call);
}

void Caller::Finish(Open& call) {
  if (SKUA_UNLIKELY(call.target.open != 0)) {
    call.target.queue = nullptr;
    endpoint_.Withdraw(call.peer, call.target);
    if (reactor_.engine().draining()) {
      reactor_.engine().MarkDraining();
      reactor_.Set(call, base::kNever);
      call.state = Open::State::kDraining;
      base::List<message::Pin>::Remove(call);
      return draining_.PushBack(call);
    }
  }
  Report(call);
}

Completion Caller::Open::Outcome() const {
  const size_t placed = std::min(length, answer.size());
  const Error error = ErrorOf(verdict);
  return {.context = context,
          .buffer = answer.data(),
          .length = placed,
          .dropped = length - placed,
          .data = FailureOf(verdict),
          .peer = peer,
          .operation = is_send ? Operation::kSend : Operation::kCall,
          .error = error == Error::kNone && placed != length ? Error::kTruncated : error,
          .has_data = error == Error::kCallFailed,
          .may_have_run = (verdict & kNotRun) == 0 && !target.failed_unsent};
}

void Caller::Report(Open& call) {
  if (Listener* const listener = call.listener; SKUA_UNLIKELY(listener != nullptr)) {
    const Completion outcome = call.Outcome();
    calls_.Destroy(call);
    return listener->OnOutcome(outcome);
  }
  // In its place, since copying what was just stored in pieces would stall.
  const absl::Cleanup destroy = [&] { calls_.Destroy(call); };
  new (&reactor_.completions().Append()) Completion(call.Outcome());
}

bool Caller::Cancel(void* context) {
  Work();  // What has failed by itself keeps its own outcome.
  Open* found = by_context_.Find(
      context, [](const Open& call) { return call.state != Open::State::kDraining; });
  if (found != nullptr) Fail(*found, Error::kCanceled);
  return found != nullptr;
}

void Caller::Withdraw(uint64_t handle) {
  Open* call = calls_.Find(handle);
  if (call != nullptr && call->state != Open::State::kDraining) Fail(*call, Error::kCanceled);
}

void Caller::DropAnswer(uint64_t handle) {
  Open* call = calls_.Find(handle);
  if (call == nullptr) return;
  call->answer = {};
  if (call->state == Open::State::kPulling) Fail(*call, Error::kCanceled);
}

void Caller::CancelAll() {
  Work();
  calls_.ForEach([this](Open& call) { Withdraw(calls_.HandleOf(call)); });
  while (!draining_.empty()) Report(static_cast<Open&>(*draining_.front()));
}

// The engine has by now failed every operation with this peer, or handed it to a new connection.
void Caller::OnPeerDown(const PeerEvent& event, base::List<message::Pin>& pins) {
  Work();
  while (message::Pin* pin = pins.PopFront()) {
    auto& call = static_cast<Open&>(*pin);
    const bool is_spared = call.is_loose ? event.cause == Error::kNone : call.target.open != 0;
    if (!is_spared || !endpoint_.Pin(call.peer, call)) {
      Fail(call, event.cause == Error::kNone ? Error::kPeerReset : event.cause);
    }
  }
}

void Caller::Work() {
  while (!results_.empty()) {
    const Completion result = results_.front();
    results_.Pop();
    OnResult(result);
  }
  while (!draining_.empty() && !reactor_.engine().is_marked_draining())
    Report(static_cast<Open&>(*draining_.front()));
}

}  // namespace skua::service
