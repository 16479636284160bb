#include "message/receive/active_messages.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/likely.h"

namespace skua::message {

bool ActiveMessages::has_user_handlers() const {
  for (size_t id = 0; id < handlers_.size(); ++id) {
    if (handlers_[id] != nullptr && (id < kFirstOwnHandler || id >= kFirstCallHandler)) return true;
  }
  return false;
}

void ActiveMessages::SetHandler(uint16_t id, Handler handler) {
  if (id >= handlers_.size()) handlers_.resize(size_t{id} + 1);
  if (running_ != nullptr && handlers_[id].get() == running_) {
    replaced_while_running_ = std::move(handlers_[id]);
  }
  handlers_[id] = handler ? std::make_unique<Entry>(Entry{std::move(handler)}) : nullptr;
}

// A reply is never paused, and a peer without streams would send its whole queue again. A stream
// that has just come back from a refusal is always served once.
bool ActiveMessages::MustYield(const Origin& origin, const Entry& entry) const {
  const PeerSender& sender = origin.peer.sender();
  const base::Duration round_trip = sender.connection().round_trip().minimum();
  return entry.pace.is_slow() && !origin.stream.id().carries_replies() && sender.has_streams() &&
         !origin.stream.TakeTurn() && time_.IsUsedUp(origin.priority(), round_trip);
}

Outcome ActiveMessages::Deliver(const Origin& origin, const wire::ParsedRecord& record) {
  if (record.handler() >= handlers_.size() || handlers_[record.handler()] == nullptr) {
    const bool is_shed = is_closing_ && record.handler() >= kFirstCallHandler;
    return Outcome::Reject(is_shed ? Error::kNoSpace : Error::kUnknownHandler);
  }
  Entry& entry = *handlers_[record.handler()];
  if (SKUA_LIKELY(!entry.pace.TimesThisCall())) return Run(origin, record, entry);
  return RunTimed(Origin(origin), wire::ParsedRecord(record), entry);  // So both stay in registers.
}

[[gnu::noinline]] Outcome ActiveMessages::RunTimed(const Origin& origin,
                                                   const wire::ParsedRecord& record, Entry& entry) {
  if (MustYield(origin, entry)) return {Outcome::kHandlersBusy};
  const base::Time start = time_.Now();
  const Outcome outcome = Run(origin, record, entry);
  const base::Duration taken = time_.Now() - start;
  // The handler may have replaced itself.
  if (Entry* present = handlers_[record.handler()].get()) present->pace.OnTimed(taken);
  time_.Charge(origin.priority(), taken);
  return outcome;
}

Outcome ActiveMessages::Run(const Origin& origin, const wire::ParsedRecord& record, Entry& entry) {
  const packet::Connection& connection = origin.peer.sender().connection();
  uint64_t pending = 0;
  if (SKUA_UNLIKELY(record.Has(wire::kHasHandle))) {
    UnexpectedStore& store = resources_.store;
    const bool is_reply = origin.stream.id().carries_replies();
    const SenderKey sender = KeyOfSender(connection, record.channel, origin.stream.id());
    if (is_reply && !store.HasRoomForReply(sender)) return Outcome::Reject(Error::kNoSpace);
    if (!is_reply && !store.HasRoomForHeader(sender)) return {Outcome::kNoHeaders};
    const Envelope envelope = {.label = {connection.address()},
                               .length = record.length,
                               .key_number = connection.key_number()};
    Unexpected& message =
        is_reply ? store.CreateReply(envelope, sender) : store.Create(envelope, sender, 0);
    message.claim = this;
    origin.Announce(message, record.handle);
    pending = UnexpectedStore::HandleOf(message);
  }
  // The words are not aligned in the frame.
  std::array<uint64_t, kMaxArguments> arguments;
  for (size_t i = 0; i < record.argument_count(); ++i) {
    arguments[i] = base::Load<uint64_t>(&record.arguments[i * sizeof(uint64_t)]);
  }
  resources_.counters.Add(base::Count::kActiveMessagesReceived);
  running_ = &entry;
  agenda_.Call(entry.handler,
               ActiveMessage{.from = {connection.address(), connection.id()},
                             .arguments = std::span(arguments).first(record.argument_count()),
                             .payload = record.payload,
                             .length = record.length,
                             .pending = pending,
                             .priority = origin.priority(),
                             .key = connection.key()});
  running_ = nullptr;
  if (replaced_while_running_ != nullptr) replaced_while_running_.reset();
  return {};
}

Error ActiveMessages::Pull(uint64_t pending, Buffers buffers, CompletionTarget& target,
                           void* context) {
  size_t room = 0;
  if (const Error error = Measure(buffers, room); error != Error::kNone) return error;
  Unexpected* message = resources_.store.Find(pending);
  if (message == nullptr || message->envelope.channel != nullptr || message->claim != this) {
    return Error::kNoMessage;
  }

  Segments segments;
  segments.Assign(buffers, room, resources_.copies);
  const size_t length = std::min(message->envelope.length, room);
  const size_t dropped = message->envelope.length - length;
  const Completion completion = {
      .context = context,
      .buffer = segments.first(),
      .length = length,
      .dropped = dropped,
      .peer = message->envelope.label.source,
      .operation = Operation::kPull,
      .error = dropped != 0 && !buffers.empty() ? Error::kTruncated : Error::kNone,
      .key_number = message->envelope.key_number};
  Inbound& transfer = resources_.transfers.Create(*message->holder, std::move(segments),
                                                  {.completion = completion, .target = &target});
  resources_.transfers.Pull(transfer, message->source, message->stream);
  resources_.store.Destroy(*message);
  return Error::kNone;
}

}  // namespace skua::message
