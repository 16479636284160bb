#include "message/unexpected_store.h"

#include "message/matcher.h"
#include "message/peer.h"

namespace skua::message {

base::SizeClassPool::Block UnexpectedStore::Allocate(size_t size) {
  // What one class has cached counts against the cap when another class needs the room.
  constexpr size_t kBatchSlackBytes = size_t{128} << 10U;
  if (bytes() + blocks_.bytes_cached() + size > max_bytes_ + kBatchSlackBytes) blocks_.Trim();
  return blocks_.Allocate(size);
}

void UnexpectedStore::Announce(Unexpected& message, Peer& holder, uint64_t source) {
  message.holder = &holder;
  message.source = source;
  holder.exchange().announced.PushBack(message);
}

void UnexpectedStore::Lose(Unexpected& message, Error cause) {
  if (message.claimed) {
    base::List<Unexpected, PeerTag>::Remove(message);
    message.holder = nullptr;
    message.assembly = nullptr;
    message.error = cause;
    return;
  }
  if (message.envelope.inbox != nullptr) message.envelope.inbox->queue->matcher().Unlist(message);
  Destroy(message);
}

}  // namespace skua::message
