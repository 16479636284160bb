#include "message/match/unexpected_store.h"

#include "base/invariant.h"

namespace skua::message {

base::SizeClassPool::Block UnexpectedStore::Allocate(size_t size) {
  // What one class has cached counts against the cap when another class needs the room.
  constexpr size_t kBatchSlackBytes = size_t{128} << 10U;
  if (bytes() + blocks_.bytes_cached() + size > max_bytes_ + kBatchSlackBytes) blocks_.Trim();
  return blocks_.Allocate(size);
}

void UnexpectedStore::CheckInvariants() const {
  SKUA_INVARIANT(bytes() <= max_bytes_ && messages() <= max_messages_ + kReplyReserve);
  messages_.ForEach([](const Unexpected& message) {
    SKUA_INVARIANT((message.envelope.channel == nullptr) ==
                   (message.place == Unexpected::Place::kNowhere));
    SKUA_INVARIANT(message.holder == nullptr ||
                   (message.assembly == nullptr && message.payload.size() == 0));
    SKUA_INVARIANT(message.error == Error::kNone || message.place == Unexpected::Place::kClaimed);
  });
}

}  // namespace skua::message
