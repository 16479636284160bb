#include "message/match/unexpected_store.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/invariant.h"

namespace skua::message {

Holding UnexpectedStore::HoldingOf(SenderKey sender) const {
  const Holding* holding = holdings_.Find(static_cast<uint64_t>(sender));
  return holding != nullptr ? *holding : Holding();
}

// A larger share than of other reserves, since running out of this one stops nobody.
size_t UnexpectedStore::ByteShare() const { return 4 * ReserveShare(bytes(), max_bytes_); }

[[gnu::noinline]] Outcome::Kind UnexpectedStore::JudgeReserve(SenderKey sender, size_t size) const {
  if (!HasRoomFor(size)) return Outcome::kNoBytes;
  const size_t held = HoldingOf(sender).bytes;
  if (held + size <= ByteShare()) return Outcome::kTaken;
  // Half of the reserve may go to what was in flight when its sender was told to announce.
  return held == 0 || Fits(size, max_bytes_ / 8 * 7) ? Outcome::kTakenOnLastBytes
                                                     : Outcome::kNoBytes;
}

bool UnexpectedStore::HasPlenty(SenderKey sender, size_t size) const {
  return bytes() <= max_bytes_ / 2 || (2 * size <= ByteShare() && HoldingOf(sender).messages == 0);
}

Unexpected& UnexpectedStore::Create(const Envelope& envelope, SenderKey sender,
                                    size_t payload_bytes) {
  constexpr size_t kNearlyEmpty = 64;
  base::SizeClassPool::Block payload = Allocate(payload_bytes);
  Unexpected& message = messages_.Create(envelope);
  message.payload = std::move(payload);
  ++stored_so_far_;
  if (messages() > max_messages_ / kNearlyEmpty || bytes() > max_bytes_ / kNearlyEmpty) {
    Charge(message, sender, /*is_reply=*/false);
  }
  return message;
}

Unexpected& UnexpectedStore::CreateReply(const Envelope& envelope, SenderKey sender) {
  Unexpected& message = messages_.Create(envelope);
  Charge(message, sender, /*is_reply=*/true);
  return message;
}

// If this throws, the message is gone.
void UnexpectedStore::Charge(Unexpected& message, SenderKey sender, bool is_reply) {
  message.holding = holdings_.Find(static_cast<uint64_t>(sender));
  if (message.holding == nullptr) {
    absl::Cleanup undo = [&] { messages_.Destroy(message); };
    holdings_.Reserve();
    message.holding = &holding_pool_.Create(Holding{.key = sender, .of_replies = is_reply});
    std::move(undo).Cancel();
    holdings_.Insert(*message.holding);
  }
  ++message.holding->messages;
  message.holding->bytes += base::SizeClassPool::Cost(message.payload.size());
  if (message.holding->of_replies) ++replies_;
}

void UnexpectedStore::Destroy(Unexpected& message) {
  if (Holding* holding = message.holding) {
    holding->bytes -= base::SizeClassPool::Cost(message.payload.size());
    if (holding->of_replies) --replies_;
    if (--holding->messages == 0) {
      holdings_.Erase(*holding);
      holding_pool_.Destroy(*holding);
    }
  }
  messages_.Destroy(message);
}

base::SizeClassPool::Block UnexpectedStore::Allocate(size_t size) {
  // What one class has cached counts against the cap when another class needs the room.
  constexpr size_t kBatchSlackBytes = size_t{128} << 10U;
  if (bytes() + blocks_.bytes_cached() + size > max_bytes_ + kBatchSlackBytes) blocks_.Trim();
  return blocks_.Allocate(size);
}

void UnexpectedStore::CheckInvariants() const {
  SKUA_INVARIANT(bytes() <= max_bytes_ && requests() <= most_requests());
  SKUA_INVARIANT(replies_ <= max_messages_ + 2 * kMoreReplies);
  holdings_.CheckInvariants();
  size_t held = 0;
  holdings_.ForEach([&](const Holding& holding) { held += holding.messages; });
  messages_.ForEach([&](const Unexpected& message) { held -= message.holding != nullptr ? 1 : 0; });
  SKUA_INVARIANT(held == 0);
  messages_.ForEach([](const Unexpected& message) {
    SKUA_INVARIANT((message.envelope.channel == nullptr) ==
                   (message.place == Unexpected::Place::kNowhere));
    SKUA_INVARIANT(message.holder == nullptr ||
                   (message.assembly == nullptr && message.payload.size() == 0));
    SKUA_INVARIANT(message.error == Error::kNone || message.holder == nullptr);
  });
}

}  // namespace skua::message
