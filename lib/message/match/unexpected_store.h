// A worker's memory for what came too early, under two caps: one on payload bytes, which also
// covers frames that wait for an earlier one, and one on the number of messages.
//
// Three quarters of the bytes and all the messages are common. The reserves behind them are the
// last quarter of the bytes, and as many messages again, but at least 4,096. They go to the senders
// that hold little, where a sender is one peer's messages of one priority for one channel.

#ifndef SKUA_MESSAGE_MATCH_UNEXPECTED_STORE_H_
#define SKUA_MESSAGE_MATCH_UNEXPECTED_STORE_H_

#include <skua/types.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/indexed_pool.h"
#include "base/pointer_table.h"
#include "base/size_class_pool.h"
#include "message/match/unexpected.h"
#include "message/outcome.h"
#include "message/reserve.h"
#include "packet/connection.h"

namespace skua::message {

// Names a sender. It outlives connections and streams, as what they have stored does.
enum class SenderKey : uint64_t {};

// Two senders with one key would merely have one share between them.
inline SenderKey KeyOfSender(const packet::Connection& connection, uint32_t channel,
                             wire::StreamId stream) {
  const uint64_t ours = uint64_t{connection.egress().address().port()} << 40U |
                        uint64_t{stream.traits()} << 32U | channel;
  return SenderKey{base::Scramble(connection.address().key()) + ours};
}

// What one sender has stored.
struct Holding {
  SenderKey key{};
  size_t messages = 0;
  size_t bytes = 0;
  bool of_replies = false;
};

class UnexpectedStore {
 public:
  explicit UnexpectedStore(const Settings& settings)
      : max_bytes_(settings.unexpected_bytes), max_messages_(settings.unexpected_messages) {}

  size_t bytes() const { return blocks_.bytes_in_use(); }
  size_t messages() const { return messages_.in_use(); }
  size_t max_messages() const { return max_messages_; }
  uint64_t stored_so_far() const { return stored_so_far_; }

  // What is stored while the store is nearly empty is in nobody's name, which saves the look-up.
  Holding HoldingOf(SenderKey sender) const;

  // Room for more messages in the common part, and the most that one sender may hold without that.
  size_t CommonRoom() const { return max_messages_ - std::min(max_messages_, requests()); }
  size_t MessageShare() const {
    return std::min(ReserveShare(requests(), most_requests()), (max_messages_ + 1) / 2);
  }
  size_t EvenShare() const { return max_messages_ / std::max<size_t>(holdings_.size(), 1); }
  bool HasRoomForHeader(SenderKey sender) const {
    return CommonRoom() != 0 || HoldingOf(sender).messages < MessageShare();
  }

  // kTaken, kTakenOnLastBytes or kNoBytes.
  Outcome::Kind JudgePayload(SenderKey sender, size_t size) const {
    return IsCommon(size) ? Outcome::kTaken : JudgeReserve(sender, size);
  }

  // Whether a sender that announces could send payloads of this size again, for a good while.
  bool HasPlenty(SenderKey sender, size_t size) const;

  // For a stream that has `held` bytes of such frames.
  bool HasRoomForEarlyFrame(size_t held, size_t size) const {
    return IsCommon(size) || (HasRoomFor(size) && held <= (max_bytes_ - bytes()) / 2);
  }

  // A reply cannot be paused, so those have a cap of their own.
  bool HasRoomForReply(SenderKey sender) const {
    const size_t common = max_messages_ + kMoreReplies;
    return ShareAdmits(HoldingOf(sender).messages, replies_, common, common + kMoreReplies);
  }

  // A new receive may be for a message that a paused sender holds, which then needs no room here.
  bool receive_posted() const { return receive_posted_; }
  void set_receive_posted(bool posted) { receive_posted_ = posted; }

  // These follow the checks above.
  base::SizeClassPool::Block Allocate(size_t size);
  Unexpected& Create(const Envelope& envelope, SenderKey sender, size_t payload_bytes);
  Unexpected& CreateReply(const Envelope& envelope, SenderKey sender);
  void Destroy(Unexpected& message);

  static uint64_t HandleOf(const Unexpected& message) { return Pool::HandleOf(message); }
  Unexpected* Find(uint64_t handle) const { return messages_.Find(handle); }

  void CheckInvariants() const;

 private:
  using Pool = base::IndexedPool<Unexpected>;

  static constexpr size_t kLeastReserve = 4096;
  static constexpr size_t kMoreReplies = size_t{1} << 16U;

  static uint64_t KeyOf(const Holding& holding) { return static_cast<uint64_t>(holding.key); }

  size_t most_requests() const { return max_messages_ + std::max(max_messages_, kLeastReserve); }
  size_t requests() const { return messages() - replies_; }
  bool Fits(size_t size, size_t limit) const {
    return size <= limit && bytes() + base::SizeClassPool::Cost(size) <= limit;
  }
  bool HasRoomFor(size_t size) const { return Fits(size, max_bytes_); }
  bool IsCommon(size_t size) const { return size == 0 || Fits(size, max_bytes_ / 4 * 3); }
  size_t ByteShare() const;
  void Charge(Unexpected& message, SenderKey sender, bool is_reply);
  Outcome::Kind JudgeReserve(SenderKey sender, size_t size) const;

  bool receive_posted_ = false;
  size_t max_bytes_;
  size_t max_messages_;
  uint64_t stored_so_far_ = 0;
  base::SizeClassPool blocks_;
  Pool messages_;
  size_t replies_ = 0;
  base::IndexedPool<Holding> holding_pool_;
  base::PointerTable<Holding, &KeyOf> holdings_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_UNEXPECTED_STORE_H_
