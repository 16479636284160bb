// A worker's memory for what came too early, under two hard caps: one on payload bytes, which also
// covers frames that wait for an earlier one, and one on the number of messages.

#ifndef SKUA_MESSAGE_MATCH_UNEXPECTED_STORE_H_
#define SKUA_MESSAGE_MATCH_UNEXPECTED_STORE_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>

#include "base/indexed_pool.h"
#include "base/size_class_pool.h"
#include "message/match/unexpected.h"

namespace skua::message {

class UnexpectedStore {
 public:
  explicit UnexpectedStore(const Settings& settings)
      : max_bytes_(settings.unexpected_bytes), max_messages_(settings.unexpected_messages) {}

  size_t bytes() const { return blocks_.bytes_in_use(); }
  size_t messages() const { return messages_.in_use(); }

  bool HasRoomFor(size_t size) const {
    return size <= max_bytes_ && bytes() + base::SizeClassPool::Cost(size) <= max_bytes_;
  }
  bool HasRoomForHeader() const { return messages() < max_messages_; }

  // A reply cannot be paused, so it has a reserve of its own beyond the cap on messages.
  bool HasRoomForReply() const { return messages() < max_messages_ + kReplyReserve; }

  bool IsRunningOut() const { return bytes() > max_bytes_ / 4 * 3; }
  bool HasPlenty() const { return bytes() <= max_bytes_ / 2; }

  // A new receive may be for a message that a paused sender holds, which then needs no room here.
  bool receive_posted() const { return receive_posted_; }
  void set_receive_posted(bool posted) { receive_posted_ = posted; }

  // After HasRoomFor.
  base::SizeClassPool::Block Allocate(size_t size);

  // After one of the checks on headers.
  Unexpected& Create(const Envelope& envelope) { return messages_.Create(envelope); }
  void Destroy(Unexpected& message) { messages_.Destroy(message); }

  static uint64_t HandleOf(const Unexpected& message) { return Pool::HandleOf(message); }
  Unexpected* Find(uint64_t handle) const { return messages_.Find(handle); }

  void CheckInvariants() const;

 private:
  using Pool = base::IndexedPool<Unexpected>;

  static constexpr size_t kReplyReserve = size_t{1} << 16U;

  bool receive_posted_ = false;
  size_t max_bytes_;
  size_t max_messages_;
  base::SizeClassPool blocks_;
  Pool messages_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_UNEXPECTED_STORE_H_
