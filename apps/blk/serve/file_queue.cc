#include "blk/serve/file_queue.h"

#include <cerrno>
#include <utility>

namespace skua::blk::serve {
namespace {

uint64_t& OwnerOf(skua_blk_io* io) { return io->scratch[0]; }
uint64_t& DoneBytesOf(skua_blk_io* io) { return io->scratch[1]; }
bool IsAtFlush(skua_blk_io* io) { return DoneBytesOf(io) == io->length; }

}  // namespace

void FileQueue::Submit(skua_blk_io* io) {
  OwnerOf(io) = reinterpret_cast<uintptr_t>(this);
  file_.running().fetch_add(1, std::memory_order_relaxed);
  io->operation == SKUA_BLK_EXTENTS ? FindExtents(io) : Continue(io);
}

void FileQueue::Complete(skua_blk_io* io, int error) {
  file_.running().fetch_sub(1, std::memory_order_relaxed);
  skua_blk_io_complete(io, error);
}

// io_uring has no lseek, and that waits for the file's lock and its disk.
void FileQueue::FindExtents(skua_blk_io* io) {
  if (file_.is_device()) return Complete(io, 0);
  side_.Run([this, io] {
    inbox_.Post([this, io, extents = holes_.Find(io->offset, io->length, file_.discards())] {
      for (const skua_blk_extent& extent : extents) {
        if (!skua_blk_io_add_extent(io, extent.length, extent.flags)) break;
      }
      Complete(io, 0);
    });
  });
}

// Through the page cache, one of two such writes could take the other's report of a loss.
bool FileQueue::WritesThrough(const skua_blk_io& io) const {
  return io.operation == SKUA_BLK_WRITE && (io.flags & SKUA_BLK_FUA) != 0 && file_.is_direct();
}

void FileQueue::Continue(skua_blk_io* io) {
  if (IsAtFlush(io)) {
    next_flush_.push_back(io);
    return StartFlush();
  }
  const uint64_t done = DoneBytesOf(io);
  Start({.operation = io->operation,
         .file = file_.descriptor(),
         .data = io->data != nullptr ? static_cast<std::byte*>(io->data) + done : nullptr,
         .offset = io->offset + done,
         .length = io->length - done,
         .write_flags = WritesThrough(*io) ? RWF_DSYNC : 0,
         .io = io});
}

// The kernel makes a regular file's cached writes one at a time, in one of 64 lines that it picks
// by a hash of the inode. A file that is stuck would hold up the others in its line.
bool FileQueue::SuitsRing(const DiskCall& call) const {
  return ring_ != nullptr && (call.operation != SKUA_BLK_WRITE || file_.is_direct() ||
                              file_.is_device() || !ring_->has_several_files());
}

void FileQueue::Start(const DiskCall& call) {
  if (SuitsRing(call)) return ring_->Start(call);
  side_.Run(
      [this, call] { inbox_.Post([io = call.io, result = call.Run()] { OnResult(io, result); }); });
}

// One flush runs at a time, for all who waited when it began. Of two at once, only one would be
// told of a lost write.
void FileQueue::StartFlush() {
  if (!flushing_.empty() || next_flush_.empty()) return;
  flushing_.swap(next_flush_);
  Start({.file = own_.get(), .io = flushing_.front()});
}

void FileQueue::OnResult(skua_blk_io* io, int result) {
  auto& queue = *reinterpret_cast<FileQueue*>(OwnerOf(io));
  IsAtFlush(io) ? queue.OnFlushed(result) : queue.OnChangedOrRead(io, result);
}

void FileQueue::OnFlushed(int result) {
  if (result == -EINTR) return Start({.file = own_.get(), .io = flushing_.front()});
  const int error = file_.NoteFlush(-result);
  for (skua_blk_io* io : flushing_) Complete(io, error);
  flushing_.clear();
  StartFlush();
}

void FileQueue::OnChangedOrRead(skua_blk_io* io, int result) {
  if (result == -EINTR) return Continue(io);
  const bool discards = io->operation == SKUA_BLK_DISCARD;
  if (discards) ++file_.discards();
  if (discards && result == -EINVAL) result = -EOPNOTSUPP;  // Part of a sector.
  if (!discards && result == 0) result = -EIO;              // Someone has cut the file short.
  if (result < 0) return Complete(io, -result);
  DoneBytesOf(io) += discards ? io->length : result;
  const bool needs_flush = (io->flags & SKUA_BLK_FUA) != 0 && !WritesThrough(*io);
  DoneBytesOf(io) < io->length || needs_flush ? Continue(io) : Complete(io, 0);
}

}  // namespace skua::blk::serve
