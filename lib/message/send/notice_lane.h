// Notices, kept until they are acknowledged.
//
// A peer's own are few and small, and other traffic waits on them, so they pass the congestion
// window. Results carry data, and belong to a stream.

#ifndef SKUA_MESSAGE_SEND_NOTICE_LANE_H_
#define SKUA_MESSAGE_SEND_NOTICE_LANE_H_

#include <cstddef>

#include "base/indexed_pool.h"
#include "base/intrusive_list.h"
#include "base/size_class_pool.h"
#include "packet/connection.h"
#include "wire/notice.h"

namespace skua::message {

struct KeptNotice : base::ListNode<KeptNotice> {
  wire::Notice notice;
  base::SizeClassPool::Block payload;
};

using NoticePool = base::IndexedPool<KeptNotice>;

class NoticeLane {
 public:
  explicit NoticeLane(NoticePool& pool) : pool_(pool) {}
  NoticeLane(const NoticeLane&) = delete;
  NoticeLane& operator=(const NoticeLane&) = delete;
  ~NoticeLane() { Retire(count_); }

  size_t size() const { return count_; }
  uint32_t retired() const { return retired_; }  // So far. It wraps.
  bool has_unsent() const { return unsent_ != nullptr; }

  // Copies the notice, and its payload into `blocks`.
  void Push(const wire::Notice& notice, base::SizeClassPool& blocks);

  void Pack(base::MutableBytes room, packet::Body& body, packet::Content& content);
  void Repack(const packet::Content& content, std::byte* to, packet::Body& body) const;

  // The oldest `count` have been acknowledged.
  void Retire(size_t count);

  void CheckInvariants() const;

 private:
  NoticePool& pool_;
  base::List<KeptNotice> notices_;
  KeptNotice* unsent_ = nullptr;
  uint32_t count_ = 0;
  uint32_t retired_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_NOTICE_LANE_H_
