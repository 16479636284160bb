// A volume on a file, through the page cache.
//
// An Io is a series of steps, each one system call or ring entry: a short transfer goes on where
// it stopped, and a durable change ends with a flush.

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

#include <cerrno>
#include <deque>
#include <utility>

#include "blk/backing_file.h"
#include "blk/volume.h"

namespace skua::blk {
namespace {

constexpr int kPunchHole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

Command NextStep(const Io& io) {
  return io.done_bytes < io.request.length ? io.request.command : Command::kFlush;
}

class FileVolume : public Volume {
 public:
  explicit FileVolume(BackingFile file)
      : Volume(file.description, nullptr), file_(std::move(file.descriptor)) {}

  bool Start(Io& io) override {
    while (true) {
      const ssize_t result = RunStep(io);
      if (EndStep(io, result < 0 ? -errno : static_cast<int>(result))) return true;
    }
  }

 protected:
  int file() const { return file_.get(); }

  // `result` is a count of bytes, or a negated errno value. True if the Io has ended.
  bool EndStep(Io& io, int result) {
    if (result == -EINTR) return false;
    const Command step = NextStep(io);
    if (step == Command::kFlush) {
      // The kernel reports lost writes once and forgets them. No later flush can vouch for them.
      if (flush_error_ == 0) flush_error_ = -result;
      io.error = flush_error_;
      return true;
    }
    if (step == Command::kDiscard && result == -EINVAL) result = -EOPNOTSUPP;  // Part of a sector.
    if (step != Command::kDiscard && result == 0) result = -EIO;  // Someone has cut the file short.
    if (result < 0) {
      io.error = -result;
      return true;
    }
    io.done_bytes += step == Command::kDiscard ? io.request.length : result;
    return io.done_bytes == io.request.length && (io.request.flags & kDurable) == 0;
  }

 private:
  ssize_t RunStep(const Io& io) const {
    const auto offset = static_cast<off_t>(io.request.offset + io.done_bytes);
    const size_t length = io.request.length - io.done_bytes;
    switch (NextStep(io)) {
      case Command::kRead:
        return pread(file(), io.data + io.done_bytes, length, offset);
      case Command::kWrite:
        return pwrite(file(), io.data + io.done_bytes, length, offset);
      case Command::kDiscard:
        return fallocate(file(), kPunchHole, offset, static_cast<off_t>(length));
      default:
        return fdatasync(file());
    }
  }

  Descriptor file_;
  int flush_error_ = 0;
};

class RingVolume final : public FileVolume {
 public:
  static constexpr unsigned kEntries = 512;

  RingVolume(BackingFile file, const io_uring& ring) : FileVolume(std::move(file)), ring_(ring) {}
  ~RingVolume() override { io_uring_queue_exit(&ring_); }

  bool Start(Io& io) override {
    Queue(io);
    return false;
  }

  void Reap(std::vector<Io*>& ended) override {
    if (in_ring_ == 0 && ready_.empty() && flushes_.empty()) return;
    // What is in the page cache completes within the submission.
    do {
      Submit();
    } while (TakeResults(ended));
  }

  int descriptor() const override { return ring_.ring_fd; }

 private:
  void Queue(Io& io) { (NextStep(io) == Command::kFlush ? flushes_ : ready_).push_back(&io); }

  // One flush runs at a time, for all who waited when it began. Of two at once, only one would be
  // told of a lost write.
  void Submit() {
    if (flushing_.empty() && !flushes_.empty() && in_ring_ < kEntries) {
      flushing_.swap(flushes_);
      Prepare(*flushing_.front());
    }
    for (; !ready_.empty() && in_ring_ < kEntries; ready_.pop_front()) Prepare(*ready_.front());
    // A kernel that is short of memory takes the rest at a later call.
    if (io_uring_sq_ready(&ring_) != 0) io_uring_submit(&ring_);
  }

  void Prepare(Io& io) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    ++in_ring_;
    const uint64_t offset = io.request.offset + io.done_bytes;
    const auto length = static_cast<unsigned>(io.request.length - io.done_bytes);
    switch (NextStep(io)) {
      case Command::kRead:
        io_uring_prep_read(entry, file(), io.data + io.done_bytes, length, offset);
        break;
      case Command::kWrite:
        io_uring_prep_write(entry, file(), io.data + io.done_bytes, length, offset);
        break;
      case Command::kDiscard:
        io_uring_prep_fallocate(entry, file(), kPunchHole, static_cast<off_t>(offset), length);
        break;
      default:
        io_uring_prep_fsync(entry, file(), IORING_FSYNC_DATASYNC);
    }
    io_uring_sqe_set_data(entry, &io);
  }

  bool TakeResults(std::vector<Io*>& ended) {
    const unsigned before = in_ring_;
    for (io_uring_cqe* entry = nullptr; io_uring_peek_cqe(&ring_, &entry) == 0; --in_ring_) {
      const auto end_step = [&](Io* io) {
        EndStep(*io, entry->res) ? ended.push_back(io) : Queue(*io);
      };
      auto* io = static_cast<Io*>(io_uring_cqe_get_data(entry));
      if (NextStep(*io) == Command::kFlush) {
        for (Io* waiter : flushing_) end_step(waiter);
        flushing_.clear();
      } else {
        end_step(io);
      }
      io_uring_cqe_seen(&ring_, entry);
    }
    return in_ring_ != before;
  }

  io_uring ring_;
  unsigned in_ring_ = 0;
  std::deque<Io*> ready_;
  std::deque<Io*> flushes_;
  std::deque<Io*> flushing_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Volume>> OpenFile(const FileOptions& options) {
  absl::StatusOr<BackingFile> file = OpenBackingFile(options);
  if (!file.ok()) return file.status();
  if (!options.use_io_uring) return std::make_unique<FileVolume>(*std::move(file));
  io_uring ring;
  if (const int result = io_uring_queue_init(RingVolume::kEntries, &ring, 0); result < 0) {
    return absl::UnimplementedError(absl::ErrnoToStatus(-result, "cannot use io_uring").message());
  }
  return std::make_unique<RingVolume>(*std::move(file), ring);
}

}  // namespace skua::blk
