// Where the requests with one channel id are delivered: a connection, or a receive context.

#ifndef SKUA_MESSAGE_MATCH_CHANNEL_H_
#define SKUA_MESSAGE_MATCH_CHANNEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/likely.h"
#include "base/pointer_table.h"
#include "message/completion/completion_target.h"

namespace skua::message {

class ReceiveQueue;

// A peer can add completions that no operation of ours accounts for, up to this many unread.
inline constexpr size_t kMaxUnreadCompletions = size_t{1} << 16U;

// Its user owns it, and it stays in place while it is open.
struct Channel {
  size_t unread() const { return receives.queue != nullptr ? receives.queue->size() : 0; }
  bool HasRoomForCompletion() const { return unread() < kMaxUnreadCompletions; }

  ReceiveQueue* queue = nullptr;  // Null rejects messages.
  CompletionTarget receives;      // Remote writes with data go to its queue too, uncounted.
  Counter* remote_writes = nullptr;
  Counter* remote_reads = nullptr;  // Also counts atomics that fetch.

  // What the completion of a peer's atomic with data calls itself.
  Operation remote_atomic = Operation::kRemoteWrite;
};

// The open channels of one endpoint.
class ChannelTable {
 public:
  ChannelTable() = default;
  ChannelTable(const ChannelTable&) = delete;
  ChannelTable& operator=(const ChannelTable&) = delete;
  ~ChannelTable() {
    RemoveEach([](Channel&) {});
  }

  Channel* Find(uint32_t id) const {
    if (SKUA_LIKELY(id == 0)) return first_;
    const Entry* entry = entries_.Find(id);
    return entry != nullptr && !entry->sealed ? &entry->channel : nullptr;
  }

  // The id is free.
  void Add(uint32_t id, Channel& channel) {
    entries_.Reserve();
    entries_.Insert(*new Entry{id, channel});
    if (id == 0) first_ = &channel;
  }

  // Find passes over it from now on. The id is not zero.
  void Seal(uint32_t id) {
    if (Entry* entry = entries_.Find(id)) entry->sealed = true;
  }

  // Returns the channel that had the id, if any.
  Channel* Remove(uint32_t id) {
    const std::unique_ptr<Entry> entry(entries_.Find(id));
    if (entry == nullptr) return nullptr;
    entries_.Erase(*entry);
    if (id == 0) first_ = nullptr;
    return &entry->channel;
  }

  template <typename Visitor>
  void RemoveEach(Visitor on_removed) {
    entries_.EraseEach([&](const Entry& entry) { on_removed(*Remove(entry.id)); });
  }

  void CheckInvariants() const {
    entries_.CheckInvariants();
    const Entry* first = entries_.Find(0);
    SKUA_INVARIANT(first_ == (first != nullptr ? &first->channel : nullptr));
  }

 private:
  struct Entry {
    uint32_t id;
    Channel& channel;
    bool sealed = false;
  };

  static uint64_t IdOf(const Entry& entry) { return entry.id; }

  Channel* first_ = nullptr;
  base::PointerTable<Entry, &IdOf> entries_;  // Owns them.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_CHANNEL_H_
