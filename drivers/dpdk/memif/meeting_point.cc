#include "dpdk/memif/meeting_point.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "os/file_lock.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

constexpr off_t kSideLockBase = off_t{1} << 16U;

// Root of a user namespace shares /tmp with the real root, and must not take its folder.
uid_t OuterUser() {
  const uid_t user = geteuid();
  std::ifstream map("/proc/self/uid_map");
  for (uint64_t inner = 0, outer = 0, count = 0; map >> inner >> outer >> count;) {
    if (user >= inner && user - inner < count) return outer + (user - inner);
  }
  return user;
}

absl::Status MakePrivateFolder(const std::string& folder) {
  struct stat found {};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &found) != 0) {
    return os::SystemError(absl::StrCat("create ", folder), errno);
  }
  if (S_ISDIR(found.st_mode) && found.st_uid == geteuid() &&
      (found.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(
      folder, " is not a folder that only you can enter; remove it, or name another with dir="));
}

absl::Status CheckWireName(const std::string& folder, const std::string& name) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (!std::all_of(name.begin(), name.end(), plain)) {
    return absl::InvalidArgumentError("a memif name is made of letters, digits, '-', '_' and '.'");
  }
  constexpr size_t kRoom = sizeof(sockaddr_un::sun_path) - sizeof "/.socket";
  if (folder.size() + name.size() > kRoom) {
    return absl::InvalidArgumentError(absl::StrCat("the name and its folder, ", folder,
                                                   ", may together have ", kRoom, " characters"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<MeetingPoint>> MeetingPoint::Enter(std::string folder,
                                                                  const std::string& name,
                                                                  uint32_t side) {
  const bool ours = folder.empty();
  if (ours) folder = absl::StrCat("/tmp/skua-", OuterUser());
  std::error_code error;
  folder = std::filesystem::absolute(folder, error);  // DPDK takes no other.
  if (error) return os::SystemError("find the current folder", error.value());
  absl::Status status = CheckWireName(folder, name);
  if (status.ok() && ours) status = MakePrivateFolder(folder);
  if (!status.ok()) return status;

  std::unique_ptr<MeetingPoint> point(new MeetingPoint(absl::StrCat(folder, "/", name)));
  // A process that has just been killed holds its side for a moment longer.
  for (int attempt = 0; attempt < 50; ++attempt) {
    point->file_ = Descriptor(open(point->lock_path().c_str(),
                                   O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
    if (!point->file_.valid())
      return os::SystemError(absl::StrCat("open ", point->lock_path()), errno);
    if ((side != 2 && point->TryToTake(1)) || (side != 1 && point->TryToTake(2))) return point;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return absl::ResourceExhaustedError(
      absl::StrCat(side == 0 ? "both sides are" : "that side is",
                   " taken, and a memif wire joins only two processes; use another name"));
}

bool MeetingPoint::TryToTake(uint32_t side) {
  struct stat file {};
  // The last to leave may have removed the file since we opened it.
  if (!os::LockByte(file_.get(), kSideLockBase + side, F_WRLCK) || fstat(file_.get(), &file) != 0 ||
      file.st_nlink == 0) {
    return false;
  }
  side_ = side;
  return true;
}

MeetingPoint::~MeetingPoint() {
  if (side_ == 0) return;
  if (side_ == 1) unlink(socket_path().c_str());
  // Letting go first means that of two who leave together, one finds the wire empty.
  os::LockByte(file_.get(), kSideLockBase + side_, F_UNLCK);
  if (TryToTake(1) && TryToTake(2)) {
    unlink(socket_path().c_str());
    unlink(lock_path().c_str());
  }
}

std::string MeetingPoint::NewScratchPath() const {
  static std::atomic<uint16_t> serial = 0;
  return absl::StrCat(stem_, "+", side_, absl::Hex(serial++));
}

bool MeetingPoint::LockPort(uint16_t port) const {
  return os::LockByte(file_.get(), port, F_WRLCK);
}

void MeetingPoint::UnlockPort(uint16_t port) const { os::LockByte(file_.get(), port, F_UNLCK); }

}  // namespace skua::dpdk
