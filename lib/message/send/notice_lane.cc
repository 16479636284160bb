#include "message/send/notice_lane.h"

#include <cstdint>
#include <utility>

#include "base/invariant.h"

namespace skua::message {

void NoticeLane::Push(const wire::Notice& notice, base::SizeClassPool& blocks) {
  if (has_unsent() && notice.kind == wire::NoticeKind::kGrant) {
    wire::Notice& last = notices_.back()->notice;
    if (last.kind == notice.kind && last.source == notice.source) {
      last = notice;  // A later grant includes an earlier one.
      return;
    }
  }
  base::SizeClassPool::Block payload = blocks.Allocate(notice.payload.size());
  KeptNotice& kept = pool_.Create();
  kept.notice = notice;
  kept.payload = std::move(payload);
  base::Copy(kept.payload.data(), notice.payload.data(), notice.payload.size());
  kept.notice.payload = kept.payload.bytes();
  notices_.PushBack(kept);
  if (unsent_ == nullptr) unsent_ = &kept;
  ++count_;
}

void NoticeLane::Pack(base::MutableBytes room, packet::Body& body, packet::Content& content) {
  content = {.reference = NoticePool::HandleOf(*unsent_),
             .kind = static_cast<uint8_t>(wire::Lane::kNotices)};
  for (size_t bytes = 1; unsent_ != nullptr && content.count < UINT8_MAX; ++content.count) {
    bytes += wire::EncodedBytes(unsent_->notice);
    if (bytes > room.size()) break;
    unsent_ = notices_.After(*unsent_);
  }
  Repack(content, room.data(), body);
}

void NoticeLane::Repack(const packet::Content& content, std::byte* to, packet::Body& body) const {
  base::Store(to, wire::Lane::kNotices);
  body.bytes = 1;
  const KeptNotice* kept = pool_.Find(content.reference);
  for (size_t i = 0; i < content.count; ++i, kept = notices_.After(*kept)) {
    wire::EncodeNotice(to + body.bytes, kept->notice);
    body.bytes += wire::EncodedBytes(kept->notice);
  }
}

[[gnu::noinline]] void NoticeLane::Retire(size_t count) {
  count_ -= count;
  retired_ += count;
  for (; count != 0; --count) pool_.Destroy(*notices_.front());
}

void NoticeLane::CheckInvariants() const {
  SKUA_INVARIANT(notices_.Count() == count_);
  SKUA_INVARIANT(unsent_ == nullptr || base::List<KeptNotice>::IsLinked(*unsent_));
}

}  // namespace skua::message
