// A queue of completions that grows instead of overrunning. It belongs to one worker.

#ifndef SKUA_MESSAGE_COMPLETION_QUEUE_H_
#define SKUA_MESSAGE_COMPLETION_QUEUE_H_

#include <skua/types.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <vector>

namespace skua::message {

class CompletionQueue {
 public:
  explicit CompletionQueue(size_t capacity = 256)
      : ring_(std::bit_ceil(std::max<size_t>(capacity, 1))), mask_(ring_.size() - 1) {}

  bool empty() const { return head_ == tail_; }
  size_t size() const { return tail_ - head_; }

  const Completion& front() const { return ring_[head_ & mask_]; }
  void Pop() { ++head_; }

  // Returns the new last entry, for the caller to fill.
  Completion& Append() {
    if (size() > mask_) [[unlikely]] {
      Grow();
    }
    return ring_[tail_++ & mask_];
  }

 private:
  [[gnu::noinline]] void Grow() {
    std::rotate(ring_.begin(), ring_.begin() + static_cast<ptrdiff_t>(head_ & mask_), ring_.end());
    head_ = 0;
    tail_ = ring_.size();
    ring_.resize(2 * ring_.size());
    mask_ = ring_.size() - 1;
  }

  std::vector<Completion> ring_;
  size_t mask_;
  size_t head_ = 0;
  size_t tail_ = 0;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_COMPLETION_QUEUE_H_
