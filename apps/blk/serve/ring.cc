#include "blk/serve/ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "common/output.h"

namespace skua::blk::serve {
namespace {

constexpr int kPunchHole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
constexpr unsigned kRingEntries = 512;
constexpr unsigned kSlabSlots = 1024;

}  // namespace

int DiskCall::Run() const {
  const iovec buffer = {data, length};
  const auto at = static_cast<off_t>(offset);
  ssize_t result = 0;
  switch (operation) {
    case SKUA_BLK_READ:
      result = pread(file, data, length, at);
      break;
    case SKUA_BLK_WRITE:
      result = pwritev2(file, &buffer, 1, at, write_flags);
      break;
    case SKUA_BLK_DISCARD:
      result = fallocate(file, kPunchHole, at, static_cast<off_t>(length));
      break;
    default:
      result = fdatasync(file);
  }
  return result < 0 ? -errno : static_cast<int>(result);
}

absl::StatusOr<std::unique_ptr<Ring>> Ring::Open(size_t files, size_t depth, OnResult on_result) {
  io_uring ring;
  if (const int result = io_uring_queue_init(kRingEntries, &ring, 0); result < 0) {
    return absl::ErrnoToStatus(-result, "cannot use io_uring");
  }
  // A call that blocks takes one of the kernel's threads, of which there are four for each CPU. One
  // file could hold them all. Before Linux 5.15 that cannot be changed.
  std::array<unsigned, 2> most_threads = {static_cast<unsigned>(files * depth), 0};
  if (files > 1) io_uring_register_iowq_max_workers(&ring, most_threads.data());
  return std::unique_ptr<Ring>(new Ring(ring, files, on_result));
}

size_t Ring::Step() {
  size_t ended = 0;
  // What is in the page cache ends within the submission, and may start another call.
  while (in_ring_ != 0 || !waiting_.empty()) {
    for (; !waiting_.empty() && io_uring_sq_space_left(&ring_) != 0; waiting_.pop_front()) {
      Prepare(io_uring_get_sqe(&ring_), waiting_.front());
      ++in_ring_;
    }
    if (io_uring_sq_ready(&ring_) != 0) io_uring_submit(&ring_);
    const size_t before = ended;
    for (io_uring_cqe* entry = nullptr; io_uring_peek_cqe(&ring_, &entry) == 0; ++ended) {
      --in_ring_;
      on_result_(static_cast<skua_blk_io*>(io_uring_cqe_get_data(entry)), entry->res);
      io_uring_cqe_seen(&ring_, entry);
    }
    // A kernel that is short of memory takes the rest at a later step.
    if (ended == before) return ended + waiting_.size() + io_uring_sq_ready(&ring_);
  }
  return ended;
}

void Ring::Prepare(io_uring_sqe* entry, const DiskCall& call) const {
  const auto length = static_cast<unsigned>(call.length);
  const auto slab = slots_.upper_bound(call.data);
  const bool is_fixed = slab != slots_.end() && call.data >= slab->first - SKUA_BLK_SLAB_BYTES;
  const int slot = is_fixed ? static_cast<int>(slab->second) : 0;
  switch (call.operation) {
    case SKUA_BLK_READ:
      is_fixed ? io_uring_prep_read_fixed(entry, call.file, call.data, length, call.offset, slot)
               : io_uring_prep_read(entry, call.file, call.data, length, call.offset);
      break;
    case SKUA_BLK_WRITE:
      is_fixed ? io_uring_prep_write_fixed(entry, call.file, call.data, length, call.offset, slot)
               : io_uring_prep_write(entry, call.file, call.data, length, call.offset);
      entry->rw_flags = call.write_flags;
      break;
    case SKUA_BLK_DISCARD:
      io_uring_prep_fallocate(entry, call.file, kPunchHole, static_cast<off_t>(call.offset),
                              length);
      break;
    default:
      io_uring_prep_fsync(entry, call.file, IORING_FSYNC_DATASYNC);
  }
  io_uring_sqe_set_data(entry, call.io);
}

void* Ring::AllocateSlab() {
  void* const slab = mmap(nullptr, SKUA_BLK_SLAB_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (slab == MAP_FAILED) return nullptr;
  madvise(slab, SKUA_BLK_SLAB_BYTES, MADV_HUGEPAGE);
  static std::atomic<bool> has_said = false;
  const int error = -Register(static_cast<std::byte*>(slab));
  if (error > 0 && !has_said.exchange(true)) {
    apps::Say("some buffers are not registered with io_uring, which costs a little speed: " +
              (error == ENOMEM ? "RLIMIT_MEMLOCK is too low; raise it with `ulimit -l`"
                               : std::generic_category().message(error)));
  }
  return slab;
}

// Negative if it fails.
int Ring::Register(std::byte* slab) {
  if (!has_table_) {
    const int result = io_uring_register_buffers_sparse(&ring_, kSlabSlots);
    if (result < 0) return result;
    has_table_ = true;
    for (unsigned slot = kSlabSlots; slot-- != 0;) free_slots_.push_back(slot);
  }
  if (free_slots_.empty()) return -ENOBUFS;
  const int result = SetSlot(free_slots_.back(), {slab, SKUA_BLK_SLAB_BYTES});
  if (result < 0) return result;
  slots_[slab + SKUA_BLK_SLAB_BYTES] = free_slots_.back();
  free_slots_.pop_back();
  return 0;
}

int Ring::SetSlot(unsigned slot, iovec memory) {
  const __u64 no_tag = 0;
  return io_uring_register_buffers_update_tag(&ring_, slot, &memory, &no_tag, 1);
}

void Ring::FreeSlab(void* slab) {
  if (const auto node = slots_.extract(static_cast<std::byte*>(slab) + SKUA_BLK_SLAB_BYTES)) {
    SetSlot(node.mapped(), {});
    free_slots_.push_back(node.mapped());
  }
  munmap(slab, SKUA_BLK_SLAB_BYTES);
}

}  // namespace skua::blk::serve
