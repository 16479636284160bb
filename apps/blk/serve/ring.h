// One core's io_uring, which all its volumes share, and the buffers that are registered with it.
//
// A call leaves the submission queue as soon as the kernel has it, and the kernel keeps results for
// which the completion queue has no room. So a volume that is stuck holds no place in either.

#ifndef SKUA_APPS_BLK_SERVE_RING_H_
#define SKUA_APPS_BLK_SERVE_RING_H_

#include <liburing.h>
#include <skua/blk.h>

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"

namespace skua::blk::serve {

// One system call.
struct DiskCall {
  // Makes it with no ring. Gives a count of bytes, or a negated errno value.
  int Run() const;

  uint64_t operation = SKUA_BLK_FLUSH;
  int file = -1;
  std::byte* data = nullptr;
  uint64_t offset = 0;
  uint64_t length = 0;
  int write_flags = 0;
  skua_blk_io* io = nullptr;
};

class Ring {
 public:
  using OnResult = void (*)(skua_blk_io* io, int result);

  // `depth` is how many calls each of the `files` may have open.
  static absl::StatusOr<std::unique_ptr<Ring>> Open(size_t files, size_t depth, OnResult on_result);
  ~Ring() { io_uring_queue_exit(&ring_); }

  void Start(const DiskCall& call) { waiting_.push_back(call); }

  // Sends off what was started, and reports what has ended. Zero if it can wait for the descriptor.
  size_t Step();
  int descriptor() const { return ring_.ring_fd; }

  // For the library. A slab that cannot be registered is used all the same, and that is said once.
  void* AllocateSlab();
  void FreeSlab(void* slab);

  bool has_several_files() const { return has_several_files_; }
  size_t registered_slabs() const { return slots_.size(); }

 private:
  Ring(const io_uring& ring, size_t files, OnResult on_result)
      : ring_(ring), has_several_files_(files > 1), on_result_(on_result) {}

  void Prepare(io_uring_sqe* entry, const DiskCall& call) const;
  int Register(std::byte* slab);
  int SetSlot(unsigned slot, iovec memory);

  io_uring ring_;
  const bool has_several_files_;
  const OnResult on_result_;
  size_t in_ring_ = 0;
  std::deque<DiskCall> waiting_;
  bool has_table_ = false;
  std::vector<unsigned> free_slots_;
  std::map<const std::byte*, unsigned> slots_;  // By the end of the slab.
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_RING_H_
