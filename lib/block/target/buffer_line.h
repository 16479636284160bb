// The line in which queues wait for a buffer, when the host has no more slabs to give.
//
// While anybody waits, a buffer goes only to the first in line, which then goes to the back. So a
// deep stream cannot take each buffer again as it comes free.

#ifndef SKUA_BLOCK_TARGET_BUFFER_LINE_H_
#define SKUA_BLOCK_TARGET_BUFFER_LINE_H_

#include <utility>

#include "block/target/job.h"

namespace skua::block {

class BufferLine {
 public:
  explicit BufferLine(SlabSource slabs) : pool_(slabs) {}

  bool empty() const { return line_.empty(); }

  // If it gives none, the queue is in line.
  BufferPool::Buffer Take(Queue& queue, size_t bytes) {
    const bool is_first = first_ == &queue;
    const BufferPool::Buffer buffer =
        is_first || line_.empty() ? pool_.Take(bytes) : BufferPool::Buffer();
    if (buffer.data != nullptr) {
      first_ = nullptr;
    } else {
      is_first ? line_.PushFront(queue) : line_.Add(queue);
    }
    return buffer;
  }

  void Return(BufferPool::Buffer buffer) { pool_.Return(buffer); }

  // Lets each queue try again, until the first in line gets nothing.
  template <typename TryAgain>
  void Serve(TryAgain try_again) {
    while (Queue* queue = first_ = line_.PopFront()) {
      try_again(*queue);
      if (std::exchange(first_, nullptr) != nullptr && line_.front() == queue) return;
    }
  }

 private:
  BufferPool pool_;
  base::List<Queue, HeldUp> line_;
  Queue* first_ = nullptr;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_BUFFER_LINE_H_
