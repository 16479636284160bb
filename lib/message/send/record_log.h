// The memory of one stream's encoded records, which are appended at the end and freed from the
// start.
//
// It is a chain of blocks, and no record straddles two. Records never move. The last block stays
// when the log empties, so a stream that keeps up takes no memory from the pool and gives none
// back. But a block that was taken while the pool was half full does not stay, so idle streams
// cannot fill it. Nor do more than a few of the largest, which bursts to many peers use in turn.

#ifndef SKUA_MESSAGE_SEND_RECORD_LOG_H_
#define SKUA_MESSAGE_SEND_RECORD_LOG_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/likely.h"
#include "base/ring.h"
#include "base/size_class_pool.h"
#include "message/send/ticket.h"

namespace skua::message {

// For a worker's logs and other copies together.
inline constexpr size_t kMaxCopiedBytes = size_t{256} << 20U;

class RecordLog {
 public:
  RecordLog() = default;
  RecordLog(RecordLog&&) noexcept = default;
  RecordLog& operator=(RecordLog&&) noexcept = default;

  // A log ends when its peer rests. The pool is not to keep a block for each of those.
  ~RecordLog() { last_.Free(); }

  bool HasRoomFor(size_t bytes) const { return bytes <= static_cast<size_t>(limit_ - cursor_); }

  // Needs room.
  std::byte* Take(size_t bytes) { return std::exchange(cursor_, cursor_ + bytes); }

  // Starts a block with room for a record of this size, and more if `tickets` are many.
  void Extend(size_t bytes, const base::Ring<Ticket>& tickets, base::SizeClassPool& pool);

  // Tickets have left the front of the stream.
  void OnRetired(const base::Ring<Ticket>& tickets) {
    if (SKUA_LIKELY(tickets.empty())) cursor_ = last_.data();
    if (SKUA_UNLIKELY(has_surplus_)) FreeSurplus(tickets);
  }

  // Tickets have left from anywhere, and the others may have new indexes.
  void OnErased(const base::Ring<Ticket>& tickets);

  void CheckInvariants(const base::Ring<Ticket>& tickets) const;

 private:
  struct Earlier {
    base::SizeClassPool::Block block;
    uint32_t end;  // No ticket from this index on has its record here.
  };

  void FreeSurplus(const base::Ring<Ticket>& tickets);

  std::byte* cursor_ = nullptr;
  std::byte* limit_ = nullptr;
  bool has_surplus_ = false;  // There may be a block to give back.
  bool keeps_last_ = true;
  base::SizeClassPool::Block last_;
  std::vector<Earlier> earlier_;  // Oldest first.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_RECORD_LOG_H_
