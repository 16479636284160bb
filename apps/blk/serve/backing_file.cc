#include "blk/serve/backing_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/output.h"

namespace skua::blk::serve {
namespace {

bool LeadsTo(const std::string& path, int file) {
  struct stat named = {};
  struct stat opened = {};
  return stat(path.c_str(), &named) == 0 && fstat(file, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

// For writing, it shuts out other targets, and on a block device file systems too.
absl::StatusOr<Descriptor> Claim(const VolumeOptions& options) {
  const std::string& path = options.path;
  std::error_code ignored;
  const bool is_device = std::filesystem::is_block_file(path, ignored);
  const int writing = O_RDWR | (is_device ? O_EXCL : options.size_bytes ? O_CREAT : 0);
  const int access = options.read_only ? O_RDONLY : writing;
  // Opening a pipe by mistake must not block.
  Descriptor file(
      RetryWhile(EBUSY, [&] { return open(path.c_str(), access | O_CLOEXEC | O_NONBLOCK, 0600); }));
  if (file.get() < 0 && errno == ENOENT && access == O_RDWR) {
    return absl::NotFoundError(path + " does not exist; --size creates it");
  }
  if (file.get() < 0 && errno == EBUSY) {
    return absl::FailedPreconditionError(path + " is mounted, or another program is using it");
  }
  if (file.get() < 0 || fcntl(file.get(), F_SETFL, 0) != 0) {
    return absl::ErrnoToStatus(errno, "cannot open " + path);
  }
  const auto lock = [&] { return flock(file.get(), LOCK_EX | LOCK_NB); };
  if (!options.read_only && RetryWhile(EWOULDBLOCK, lock) != 0 && errno == EWOULDBLOCK) {
    return absl::FailedPreconditionError(path + " is locked; is another target exporting it?");
  }
  return file;
}

// The file may be new, and its flushed blocks are only as durable as its name.
absl::Status Extend(int file, const std::string& path, uint64_t size_bytes) {
  std::error_code ignored;
  const Descriptor folder(open(std::filesystem::canonical(path, ignored).parent_path().c_str(),
                               O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (ftruncate(file, static_cast<off_t>(size_bytes)) != 0 || fsync(file) != 0 ||
      (folder.get() >= 0 && fsync(folder.get()) != 0)) {
    return absl::ErrnoToStatus(errno,
                               absl::StrCat("cannot extend ", path, " to ", size_bytes, " bytes"));
  }
  return absl::OkStatus();
}

bool IsDevice(int file) {
  struct stat facts = {};
  return fstat(file, &facts) == 0 && S_ISBLK(facts.st_mode);
}

// What offsets and lengths must be multiples of. Zero if the library's buffers will not do.
uint64_t DirectBlockBytes(int file) {
  constexpr uint64_t kBufferAlignment = 4096;
  if (int bytes = 0; IsDevice(file)) return ioctl(file, BLKSSZGET, &bytes) == 0 ? bytes : 0;
  struct statx facts = {};
  if (statx(file, "", AT_EMPTY_PATH, STATX_DIOALIGN, &facts) != 0 ||
      (facts.stx_mask & STATX_DIOALIGN) == 0) {
    return kBufferAlignment;  // Before Linux 6.1, and on some file systems, nobody says.
  }
  return facts.stx_dio_mem_align <= kBufferAlignment ? facts.stx_dio_offset_align : 0;
}

}  // namespace

BackingFile::BackingFile(Descriptor file, DiskFacts facts, const VolumeOptions& options)
    : file_(std::move(file)),
      facts_(std::move(facts)),
      path_(options.path),
      is_device_(IsDevice(file_.get())) {}

absl::StatusOr<std::unique_ptr<BackingFile>> BackingFile::Open(const VolumeOptions& options,
                                                               const OtherUsers& others) {
  std::error_code ignored;
  const bool was_missing = !std::filesystem::exists(options.path, ignored);
  absl::StatusOr<Descriptor> claimed = Claim(options);
  if (!claimed.ok()) return claimed.status();
  // A target that had the lock may have failed to start, and removed the file that it made.
  if (!LeadsTo(options.path, claimed->get())) {
    return absl::AbortedError(options.path + " was removed or replaced while it was being opened");
  }
  std::optional<DiskFacts> facts = Examine(claimed->get());
  if (!facts) {
    return absl::InvalidArgumentError(options.path + " is neither a file nor a block device");
  }
  std::unique_ptr<BackingFile> file(
      new BackingFile(*std::move(claimed), *std::move(facts), options));
  if (!options.read_only) {
    auto locks = others.Exclude(file->descriptor(), options.path, file->facts_);
    if (!locks.ok()) return locks.status();
    file->locks_beneath_ = *std::move(locks);
  }
  file->is_new_ = was_missing && lseek(file->descriptor(), 0, SEEK_END) == 0;
  if (absl::Status status = file->SetSize(options); !status.ok()) {
    file->UndoChanges();
    return status;
  }
  if (!options.direct) return file;
  if (const absl::Status status = file->GoDirect(); !status.ok()) {
    apps::Say(absl::StrCat(options.Label(), " goes through the page cache: ", status.message()));
  }
  return file;
}

absl::Status BackingFile::SetSize(const VolumeOptions& options) {
  const off_t end = lseek(descriptor(), 0, SEEK_END);
  if (end < 0) return absl::ErrnoToStatus(errno, "cannot find the size of " + path_);
  const auto present = static_cast<uint64_t>(end);
  size_bytes_ = options.size_bytes.value_or(present);
  if (present == 0 && is_device_) {
    return absl::FailedPreconditionError(path_ +
                                         " is a block device with no file or medium attached");
  }
  if (size_bytes_ == 0) {
    return absl::InvalidArgumentError(
        path_ + (options.read_only ? " is empty" : " is empty; --size extends it"));
  }
  if (size_bytes_ == present) return absl::OkStatus();
  if (size_bytes_ > present && !options.read_only && !is_device_) {
    if (struct stat before = {}; fstat(descriptor(), &before) == 0) before_extension_ = before;
    return Extend(descriptor(), path_, size_bytes_);
  }
  return absl::InvalidArgumentError(absl::StrCat(path_, " has ", present, " bytes, not ",
                                                 size_bytes_,
                                                 "; --size only extends a writable file"));
}

void BackingFile::UndoChanges() {
  if (is_new_) {
    std::error_code error;
    // The path may be a link, which was there before.
    const std::filesystem::path made = std::filesystem::canonical(path_, error);
    if (LeadsTo(made, descriptor()) && unlink(made.c_str()) != 0) {
      apps::Say(std::string(apps::FileError("remove", path_).message()));
    }
  } else if (before_extension_) {
    if (ftruncate(descriptor(), before_extension_->st_size) != 0) {
      apps::Say(std::string(apps::FileError("restore the size of", path_).message()));
      return;
    }
    const std::array<timespec, 2> times = {before_extension_->st_atim, before_extension_->st_mtim};
    futimens(descriptor(), times.data());
  }
}

absl::Status BackingFile::GoDirect() {
  const absl::Status refused = absl::UnimplementedError("its file system has no direct I/O for it");
  const uint64_t bytes = DirectBlockBytes(descriptor());
  if (!std::has_single_bit(bytes) || bytes > 65536) return refused;
  if (size_bytes_ % bytes != 0) {
    return absl::InvalidArgumentError(absl::StrCat("direct I/O needs whole blocks of ", bytes,
                                                   " bytes, and its size is ", size_bytes_));
  }
  if (fcntl(descriptor(), F_SETFL, O_DIRECT) != 0) return refused;
  block_bytes_ = bytes;
  is_direct_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> BackingFile::OpenAgain() const {
  // The path may lead elsewhere by now.
  const std::string self = absl::StrCat("/proc/self/fd/", descriptor());
  Descriptor file(open(self.c_str(), (fcntl(descriptor(), F_GETFL) & O_ACCMODE) | O_CLOEXEC));
  if (file.get() >= 0) return file;
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", path_, " again as ", self));
}

int BackingFile::NoteFlush(int error) {
  int first = 0;
  if (!flush_error_.compare_exchange_strong(first, error)) return first;
  if (error == 0 || !loss_record_) return error;
  if (const absl::Status status = loss_record_->Add(); !status.ok()) {
    apps::Say(absl::StrCat(status.message(), "; the next target will not know that ", path_,
                           " may have lost writes, so give it a new --identity"));
  }
  return error;
}

int BackingFile::Flush() { return NoteFlush(fdatasync(descriptor()) == 0 ? 0 : errno); }

}  // namespace skua::blk::serve
