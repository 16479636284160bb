// A queue of completions that grows instead of overrunning. It belongs to one worker.

#ifndef SKUA_MESSAGE_COMPLETION_COMPLETION_QUEUE_H_
#define SKUA_MESSAGE_COMPLETION_COMPLETION_QUEUE_H_

#include <skua/types.h>

#include <cstddef>

#include "base/ring.h"

namespace skua::message {

class CompletionQueue {
 public:
  explicit CompletionQueue(size_t capacity = 256) { ring_.Reserve(capacity); }

  bool empty() const { return ring_.empty(); }
  size_t size() const { return ring_.size(); }

  const Completion& front() const { return ring_.front(); }
  void Pop() { ring_.Pop(); }

  // Returns the new last entry, for the caller to fill.
  Completion& Append() {
    ring_.Reserve();
    return ring_.Push();
  }

 private:
  base::Ring<Completion> ring_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_COMPLETION_COMPLETION_QUEUE_H_
