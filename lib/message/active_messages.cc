#include "message/active_messages.h"

#include <algorithm>
#include <array>
#include <utility>

#include "message/shared.h"
#include "message/station.h"

namespace skua::message {

void ActiveMessages::SetHandler(uint16_t id, Handler handler) {
  if (id >= handlers_.size()) handlers_.resize(size_t{id} + 1);
  if (running_ != nullptr && handlers_[id].get() == running_) {
    replaced_while_running_ = std::move(handlers_[id]);
  }
  handlers_[id] = handler ? std::make_unique<Handler>(std::move(handler)) : nullptr;
}

Outcome ActiveMessages::Deliver(Peer& peer, const wire::ParsedRecord& record, bool is_reply) {
  if (record.handler() >= handlers_.size() || handlers_[record.handler()] == nullptr) {
    return Outcome::Reject(Error::kUnknownHandler);
  }
  uint64_t pending = 0;
  if (record.Has(wire::kHasHandle)) {
    UnexpectedStore& store = shared_.unexpected;
    if (is_reply && !store.HasRoomForReply()) return Outcome::Reject(Error::kNoSpace);
    if (!is_reply && !store.HasRoomForHeader()) return {Outcome::kNoHeaders};
    Unexpected& message = store.Create({.source = peer.address(), .length = record.length});
    UnexpectedStore::Announce(message, peer, record.handle);
    pending = UnexpectedStore::HandleOf(message);
  }
  // The words are not aligned in the frame.
  std::array<uint64_t, kMaxArguments> arguments;  // NOLINT(*-member-init): filled as far as used.
  for (size_t i = 0; i < record.argument_count(); ++i) {
    arguments[i] = base::Load<uint64_t>(&record.arguments[i * sizeof(uint64_t)]);
  }
  shared_.counters.Add(base::Count::kActiveMessagesReceived);
  running_ = handlers_[record.handler()].get();
  shared_.Call(*running_,
               ActiveMessage{.from = {peer.address(), peer.id()},
                             .arguments = std::span(arguments).first(record.argument_count()),
                             .payload = record.payload,
                             .length = record.length,
                             .pending = pending});
  running_ = nullptr;
  replaced_while_running_.reset();
  return {};
}

Error ActiveMessages::Pull(uint64_t pending, Buffers buffers, Reporter& reporter, void* context) {
  size_t room = 0;
  if (const Error error = Measure(buffers, room); error != Error::kNone) return error;
  Unexpected* message = shared_.unexpected.Find(pending);
  if (message == nullptr || message->envelope.inbox != nullptr ||
      &message->holder->station().active_messages() != this) {
    return Error::kNoMessage;
  }

  Segments target;
  target.Assign(buffers, room, shared_.copies);
  const size_t length = std::min(message->envelope.length, room);
  const size_t dropped = message->envelope.length - length;
  const Completion completion = {
      .context = context,
      .buffer = target.first(),
      .length = length,
      .dropped = dropped,
      .peer = message->envelope.source,
      .operation = Operation::kPull,
      .error = dropped != 0 && !buffers.empty() ? Error::kTruncated : Error::kNone};
  Inbound& transfer = shared_.transfers.Create(*message->holder, std::move(target));
  Transfers::SetReport(transfer, reporter, completion);
  shared_.transfers.Pull(transfer, message->source);
  shared_.unexpected.Destroy(*message);
  return Error::kNone;
}

}  // namespace skua::message
