#include "service/callee.h"

#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "service/call_format.h"

namespace skua::service {

// The endpoint has gone by now, and with it every use of these.
Callee::~Callee() {
  calls_.ForEach([this](Open& call) { calls_.Destroy(call); });
  copies_.ForEach([this](Copy& copy) { copies_.Destroy(copy); });
}

void Callee::Serve(uint8_t id, CallHandler handler, const ServeOptions& options) {
  Service& service = services_[id];
  if (!handler) {
    service.handler = nullptr;
    return endpoint_.SetHandler(RequestHandler(id), nullptr);
  }
  if (lateness_ == nullptr) lateness_ = std::make_unique<Lateness>();
  auto shared = std::make_shared<const CallHandler>(std::move(handler));
  // The engine keeps this, and so the handler, alive while it runs.
  endpoint_.SetHandler(RequestHandler(id), [this, &service, shared](const ActiveMessage& message) {
    OnRequest(service, *shared, message);
  });
  service.handler = std::move(shared);
  service.options = options;
}

void Callee::StopServing() {
  for (size_t id = 0; id < services_.size(); ++id) {
    if (services_[id].handler != nullptr) Serve(static_cast<uint8_t>(id), nullptr, {});
  }
}

[[gnu::always_inline]] inline void Callee::OnRequest(Service& service, const CallHandler& handler,
                                                     const ActiveMessage& message) {
  const std::span<const uint64_t> arguments = message.arguments;
  Open& call = calls_.Create(Open{message.from, arguments.empty() ? 0 : arguments[0], base::kNever,
                                  &service, message.key, message.priority});
  Error refusal = ++service.open > service.options.max_open ? Error::kOverloaded : Error::kNone;
  if (SKUA_UNLIKELY(all_owed_bytes_ >= kMostOwedBytes) && OwesTooMuch(message.from.connection)) {
    refusal = Error::kOverloaded;
  }
  if (SKUA_UNLIKELY(message.length > service.options.max_request_bytes)) refusal = Error::kTooLarge;
  // The handlers before it in this poll may have taken long.
  const base::Time now = arguments.size() >= 3 ? reactor_.Now() : reactor_.engine().now();
  const base::Duration waited =
      arguments.size() >= 2
          ? lateness_->Of(message.from.connection, arguments[1], reactor_.backlog(), now)
          : base::Duration();
  if (arguments.size() >= 3) {
    call.deadline =
        After(now, base::Duration(std::min<uint64_t>(arguments[2], INT64_MAX)) - waited);
    if (call.deadline <= now) refusal = Error::kDeadline;
  }
  if (SKUA_LIKELY(message.pending == 0 && refusal == Error::kNone)) {
    return Run(call, handler, message.payload);
  }
  if (refusal == Error::kNone) return Fetch(call, message);
  if (message.pending != 0) (void)endpoint_.Pull(message.pending, {}, unreported_, nullptr);
  TurnAway(call, refusal);
}

[[gnu::noinline]] void Callee::Fetch(Open& call, const ActiveMessage& message) {
  Service& service = *call.service;
  const size_t most = service.options.max_request_bytes;
  // Its pages are touched only as the bytes come.
  std::unique_ptr<std::byte[]> room(service.fetching_bytes + message.length <= most
                                        ? new (std::nothrow) std::byte[message.length]
                                        : nullptr);
  if (room == nullptr) {
    (void)endpoint_.Pull(message.pending, {}, unreported_, nullptr);
    return TurnAway(call, Error::kOverloaded);
  }
  const iovec buffer = {room.get(), message.length};
  const Copy& copy = copies_.Create(Copy{std::move(room), message.length, calls_.HandleOf(call)});
  service.fetching_bytes += copy.size;
  (void)endpoint_.Pull(message.pending, {&buffer, 1}, copied_, AsContext(copies_.HandleOf(copy)));
}

void Callee::OnFetched(const Copy& request, Error error) {
  Open& call = *calls_.Find(request.call);
  call.service->fetching_bytes -= request.size;
  const std::shared_ptr<const CallHandler> handler = call.service->handler;
  if (error != Error::kNone) return Close(call);  // The caller has withdrawn it, or has gone.
  if (handler == nullptr) return TurnAway(call, Error::kOverloaded);
  if (call.deadline <= reactor_.Now()) return TurnAway(call, Error::kDeadline);
  reactor_.engine().Call([&] { Run(call, *handler, {request.bytes.get(), request.size}); });
}

[[gnu::always_inline]] inline void Callee::Run(Open& call, const CallHandler& handler,
                                               base::Bytes request) {
  const CallId id{calls_.HandleOf(call)};
  call.handed_over = true;
  reactor_.engine().counters().Add(base::Count::kCallsServed);
  try {
    handler({id, call.from.address, request, call.key});
  } catch (...) {
    (void)Answer(id, {}, kHandlerThrew);
    throw;
  }
}

// If the caller holds too many answers for even this one, its deadline or our silence must do.
[[gnu::noinline]] void Callee::TurnAway(Open& call, Error why) {
  reactor_.engine().counters().Add(why == Error::kDeadline ? base::Count::kCallsExpired
                                                           : base::Count::kCallsShed);
  if (Reply(call, {}, Verdict(why) | kNotRun) == Error::kAgain) Close(call);
}

Callee::Open* Callee::FindHandedOver(CallId id) const {
  Open* call = calls_.Find(static_cast<uint64_t>(id));
  return call != nullptr && call->handed_over ? call : nullptr;
}

[[gnu::flatten]] Error Callee::Answer(CallId id, message::Buffers answer, uint32_t failure) {
  Open* call = FindHandedOver(id);
  if (SKUA_UNLIKELY(call == nullptr)) return Error::kNoMessage;
  return Reply(*call, answer, failure == 0 ? 0 : Verdict(Error::kCallFailed, failure));
}

Error Callee::Shed(CallId id) {
  Open* call = FindHandedOver(id);
  if (call == nullptr) return Error::kNoMessage;
  const bool expired = call->deadline <= reactor_.Now();
  const Error error =
      Reply(*call, {}, Verdict(expired ? Error::kDeadline : Error::kOverloaded) | kNotRun);
  if (error == Error::kNone)
    reactor_.engine().counters().Add(expired ? base::Count::kCallsExpired
                                             : base::Count::kCallsShed);
  return error;
}

base::Duration Callee::TimeLeft(CallId id) const {
  const Open* call = FindHandedOver(id);
  if (call == nullptr || !endpoint_.IsConnected(call->from)) return {};
  if (call->deadline == base::kNever) return kNoTimeout;
  return std::max(call->deadline - reactor_.Now(), base::Duration());
}

// The call stays open if the answer is refused for a reason that the server can mend.
Error Callee::Reply(Open& call, message::Buffers answer, uint64_t verdict) {
  const std::array<uint64_t, 2> arguments = {call.handle, verdict};
  message::Draft draft =
      message::Draft::Active({.peer = call.from.address,
                              .buffers = answer,
                              .target = &unreported_,
                              .traffic = {call.priority},
                              .inject = true,
                              .quiet = true},
                             {.handler = kAnswerHandler,
                              .arguments = std::span(arguments).first(verdict == 0 ? 1 : 2),
                              .reply_to = call.from.connection});
  draft.is_answer = true;
  const Error error =
      SKUA_LIKELY(endpoint_.TryStart(draft, reactor_)) ? Error::kNone : ReplyAtLength(draft);
  if (SKUA_LIKELY(error == Error::kNone || error == Error::kPeerReset)) Close(call);
  return error;
}

[[gnu::noinline]] Error Callee::ReplyAtLength(message::Draft draft) {
  size_t bytes = 0;
  if (const Error error = message::Measure(draft.buffers, bytes); error != Error::kNone)
    return error;
  if (bytes <= kMaxInjectBytes) return endpoint_.Start(draft);
  Copy& copy = copies_.Create(Copy{std::make_unique_for_overwrite<std::byte[]>(bytes), bytes});
  absl::Cleanup undo = [&] { copies_.Destroy(copy); };
  message::Gather(draft.buffers, copy.bytes.get());
  const iovec whole = {copy.bytes.get(), bytes};
  draft.buffers = {&whole, 1};
  draft.target = &copied_;
  draft.context = AsContext(copies_.HandleOf(copy));
  draft.flags = 0;
  size_t& owed = owed_bytes_[draft.reply_to];
  if (const Error error = endpoint_.Start(draft); error != Error::kNone) {
    if (owed == 0) owed_bytes_.erase(draft.reply_to);
    return error;
  }
  std::move(undo).Cancel();
  copy.connection = draft.reply_to;
  owed += bytes;
  all_owed_bytes_ += bytes;
  return Error::kNone;
}

bool Callee::OwesTooMuch(uint32_t connection) const {
  const auto found = owed_bytes_.find(connection);
  return found != owed_bytes_.end() && found->second >= kMostOwedBytes;
}

void Callee::Close(Open& call) {
  --call.service->open;
  calls_.Destroy(call);
}

void Callee::Work() {
  while (!results_.empty()) {
    const Completion result = results_.front();
    results_.Pop();
    Copy& copy = *copies_.Find(AsHandle(result.context));
    const absl::Cleanup destroy = [&] { copies_.Destroy(copy); };
    if (copy.call != 0) {
      OnFetched(copy, result.error);
      continue;
    }
    all_owed_bytes_ -= copy.size;
    if ((owed_bytes_[copy.connection] -= copy.size) == 0) owed_bytes_.erase(copy.connection);
  }
}

}  // namespace skua::service
