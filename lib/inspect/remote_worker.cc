#include "inspect/remote_worker.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace skua::inspect {
namespace {

absl::Status NoWorker(int process) {
  return absl::NotFoundError(absl::StrCat("process ", process, " has no Skua worker open"));
}

absl::Status NotOurs(const std::string& what) {
  return absl::PermissionDeniedError(
      what + " is not ours to inspect; run as its user, or as root if it has raised privileges");
}

// Looks before it opens: the number may by now stand for a device, on which opening has effects.
os::Descriptor Reopen(const std::string& path, mode_t type, struct stat& facts) {
  const os::Descriptor place(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!place.valid() || fstat(place.get(), &facts) != 0) return {};
  errno = ENOENT;
  if ((facts.st_mode & S_IFMT) != type) return {};
  return os::Descriptor(
      open(absl::StrCat("/proc/self/fd/", place.get()).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

// The paths, under /proc, of the process's status files. Fails if there is none.
absl::StatusOr<std::vector<std::string>> FindStatusFiles(int process) {
  namespace fs = std::filesystem;
  const std::string wanted = absl::StrCat("/memfd:", std::string(kStatusFileName), " (deleted)");
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(absl::StrCat("/proc/", process, "/fd"), error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (fs::read_symlink(entry->path(), error) == wanted) paths.push_back(entry->path());
    if (error == std::errc::permission_denied) break;
  }
  if (!paths.empty()) return paths;
  if (error == std::errc::permission_denied) return NotOurs(absl::StrCat("process ", process));
  if (error) return absl::NotFoundError(absl::StrCat("there is no process ", process));
  return NoWorker(process);
}

}  // namespace

absl::StatusOr<std::vector<RemoteWorker>> RemoteWorker::OpenAll(int process) {
  const absl::StatusOr<std::vector<std::string>> paths = FindStatusFiles(process);
  if (!paths.ok()) return paths.status();
  std::vector<RemoteWorker> workers;
  for (const std::string& path : *paths) {
    absl::StatusOr<RemoteWorker> worker = Open(path);
    if (absl::IsUnavailable(worker.status())) continue;
    if (!worker.ok()) return worker.status();
    // A process that inspects itself has further descriptors for the same file.
    if (std::ranges::count(workers, worker->identity(), &RemoteWorker::identity) == 0) {
      workers.push_back(*std::move(worker));
    }
  }
  if (workers.empty()) return NoWorker(process);
  std::ranges::sort(workers, {}, [](const RemoteWorker& worker) { return worker.page().id; });
  return workers;
}

absl::StatusOr<RemoteWorker> RemoteWorker::Open(const std::string& path) {
  const absl::Status gone = absl::UnavailableError("no worker");
  RemoteWorker worker;
  struct stat facts {};
  worker.file_ = Reopen(path, S_IFREG, facts);
  if (!worker.file_.valid()) {
    if (errno == ENOENT) return gone;
    return errno == EACCES ? NotOurs(path) : absl::ErrnoToStatus(errno, "cannot open " + path);
  }
  // A file that could shrink under the mapping would be a fatal signal.
  const int seals = fcntl(worker.descriptor(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || facts.st_size < off_t{kPeerRecordsOffset}) {
    return gone;
  }
  worker.identity_ = facts.st_ino;
  worker.page_ = Map<StatusPage>(worker.descriptor(), 0, kStatusPageBytes);
  if (worker.page_ == nullptr) return absl::ErrnoToStatus(errno, "cannot map " + path);
  const StatusPage& page = worker.page();
  if (page.layout == 0) return gone;
  const std::string version(page.version.data(), strnlen(page.version.data(), page.version.size()));
  if (page.layout != kStatusLayout || version != SKUA_VERSION) {
    return absl::FailedPreconditionError(
        absl::StrCat("the process runs another build of Skua (", version,
                     ") than this one (" SKUA_VERSION "); inspect it with its own"));
  }
  const std::string folder = std::filesystem::path(path).parent_path();
  worker.pipe_ = Reopen(absl::StrCat(folder, "/", page.pipe_descriptor), S_IFIFO, facts);
  if (!worker.pipe_.valid() || facts.st_ino != page.pipe_inode) return gone;
  return worker;
}

bool RemoteWorker::TakeTurn(Turn turn) const {
  struct flock lock = LockFor(turn, F_WRLCK);
  return fcntl(descriptor(), F_OFD_SETLK, &lock) == 0;
}

void RemoteWorker::Ring() const {
  ++page_->bell;
  // A full pipe is readable already.
  [[maybe_unused]] const ssize_t written = write(pipe_.get(), "", 1);
}

}  // namespace skua::inspect
