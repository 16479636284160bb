// A message that waits for a receive.

#ifndef SKUA_MESSAGE_MATCH_UNEXPECTED_H_
#define SKUA_MESSAGE_MATCH_UNEXPECTED_H_

#include <skua/types.h>

#include <cstdint>

#include "base/intrusive_list.h"
#include "base/size_class_pool.h"
#include "message/bulk/peer_transfers.h"
#include "message/match/chain_table.h"
#include "message/match/channel.h"
#include "message/match/pattern.h"

namespace skua::message {

// A message, apart from its payload.
struct Envelope {
  // Its completion, before it is known how much of it fits.
  Completion Describe(void* context, void* buffer = nullptr) const {
    return {.context = context,
            .buffer = buffer,
            .length = length,
            .tag = label.tag,
            .data = data,
            .peer = label.source,
            .operation = Operation::kReceive,
            .tagged = label.tagged,
            .has_data = has_data,
            .key_number = key_number};
  }

  Label label;
  uint64_t data = 0;
  uint64_t length = 0;
  Channel* channel = nullptr;
  bool has_data = false;
  packet::KeyNumber key_number = 0;
};

struct Unexpected;
struct ClaimTag;
struct Holding;

// A message's place in the hash table of one mask.
struct MaskLink : ChainLink<MaskLink> {
  Unexpected* message = nullptr;
  MaskLink* next = nullptr;  // Of the same message.
  size_t table = 0;
};

// Also stands for the payload of an active message that has not been pulled; that has no channel.
struct Unexpected : Announcement, base::ListNode<Unexpected>, ChainLink<ClaimTag> {
  enum class Place : uint8_t { kNowhere, kFresh, kIndexed, kClaimed };

  explicit Unexpected(const Envelope& about) : envelope(about) {}

  MaskLink first_link;  // Beside the label, so that a search with one mask misses the cache once.
  Envelope envelope;
  base::SizeClassPool::Block payload;
  Inbound* assembly = nullptr;  // Still arriving into `payload`.
  Holding* holding = nullptr;
  Error error = Error::kNone;  // Its payload has become unreachable.

  // These belong to its queue's UnexpectedIndex. An active message's endpoint has the claim.
  Place place = Place::kNowhere;
  MaskLink* links = nullptr;
  void* claim = nullptr;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_MATCH_UNEXPECTED_H_
