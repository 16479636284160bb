// A queue of completions that grows instead of overrunning. It belongs to one worker.
//
// Its entries lie in one run, which starts again at the front of the storage whenever it empties.
// So a reader that keeps up uses the same few cache lines.

#ifndef SKUA_MESSAGE_COMPLETION_COMPLETION_QUEUE_H_
#define SKUA_MESSAGE_COMPLETION_COMPLETION_QUEUE_H_

#include <skua/types.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/invariant.h"
#include "base/likely.h"

namespace skua::message {

class CompletionQueue {
 public:
  explicit CompletionQueue(size_t capacity = 256) : storage_(std::max<size_t>(capacity, 2)) {}
  CompletionQueue(CompletionQueue&&) = default;

  bool empty() const { return first_ == end_; }
  size_t size() const { return end_ - first_; }

  // Oldest first. Valid until the next Append.
  std::span<const Completion> entries() const { return {first_, end_}; }
  const Completion& front() const { return *first_; }

  void Pop(size_t count = 1) { PopBefore(entries().begin() + static_cast<ptrdiff_t>(count)); }
  void PopBefore(std::span<const Completion>::iterator entry) {
    first_ = const_cast<Completion*>(std::to_address(entry));
    if (empty()) first_ = end_ = storage_.data();
  }

  // The next Append will not allocate.
  void Reserve() {
    if (SKUA_UNLIKELY(end_ == std::to_address(storage_.end()))) MakeRoom();
  }

  // Returns the new last entry, for the caller to fill.
  Completion& Append() {
    Reserve();
    return *end_++;
  }

  void CheckInvariants() const {
    SKUA_INVARIANT(storage_.data() <= first_ && first_ <= end_);
    SKUA_INVARIANT(end_ <= std::to_address(storage_.end()));
    SKUA_INVARIANT(!empty() || first_ == storage_.data());
  }

 private:
  [[gnu::noinline]] void MakeRoom() {
    const size_t count = size();
    const size_t taken = storage_.size() - count;
    if (taken < count) storage_.resize(2 * storage_.size());
    first_ = storage_.data();
    end_ = first_ + count;
    if (taken != 0) std::copy_n(first_ + taken, count, first_);
  }

  std::vector<Completion> storage_;
  Completion* first_ = storage_.data();
  Completion* end_ = first_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_COMPLETION_COMPLETION_QUEUE_H_
