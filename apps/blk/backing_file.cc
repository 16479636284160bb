#include "blk/backing_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"

namespace skua::blk {
namespace {

// The kernel keeps a killed target's hold on a file until its last write has landed, so that none
// can land after one of ours. That takes a moment, and a living target takes for ever.
template <typename Attempt>
int RetryWhile(int error, Attempt attempt) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (true) {
    const int result = attempt();
    if (result >= 0 || errno != error || std::chrono::steady_clock::now() > deadline) return result;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

// For writing, it shuts out other targets, and on a block device file systems too.
absl::StatusOr<Descriptor> Claim(const FileOptions& options) {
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

// The same for as long as the file is, across reboots. A device's node is not, so it has only zero.
uint64_t IdentityOf(const struct statx& facts) {
  if (!S_ISREG(facts.stx_mode)) return 0;
  const bool has_birth = (facts.stx_mask & STATX_BTIME) != 0;
  const uint64_t birth_ns =
      has_birth ? uint64_t{1'000'000'000} * facts.stx_btime.tv_sec + facts.stx_btime.tv_nsec : 0;
  return std::rotl(uint64_t{facts.stx_ino}, 32) ^ birth_ns;
}

}  // namespace

absl::StatusOr<BackingFile> OpenBackingFile(const FileOptions& options) {
  const std::string& path = options.path;
  absl::StatusOr<Descriptor> claimed = Claim(options);
  if (!claimed.ok()) return claimed.status();
  Descriptor& file = *claimed;
  struct statx facts = {};
  if (statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &facts) != 0) {
    return absl::ErrnoToStatus(errno, "cannot examine " + path);
  }
  if (!S_ISREG(facts.stx_mode) && !S_ISBLK(facts.stx_mode)) {
    return absl::InvalidArgumentError(path + " is neither a file nor a block device");
  }

  const off_t end = lseek(file.get(), 0, SEEK_END);
  if (end < 0) return absl::ErrnoToStatus(errno, "cannot find the size of " + path);
  const auto present = static_cast<uint64_t>(end);
  const uint64_t wanted = options.size_bytes.value_or(present);
  if (wanted == 0) return absl::InvalidArgumentError(path + " is empty; --size extends it");
  if (wanted > present && !options.read_only && S_ISREG(facts.stx_mode)) {
    if (absl::Status status = Extend(file.get(), path, wanted); !status.ok()) return status;
  } else if (wanted != present) {
    return absl::InvalidArgumentError(absl::StrCat(path, " has ", present, " bytes, not ", wanted,
                                                   "; --size only extends a writable file"));
  }
  return BackingFile{std::move(file),
                     {IdentityOf(facts), wanted, options.read_only ? Description::kReadOnly : 0}};
}

}  // namespace skua::blk
