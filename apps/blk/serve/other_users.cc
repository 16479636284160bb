#include "blk/serve/other_users.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace skua::blk::serve {
namespace {

std::string NodeOf(const std::filesystem::path& folder) { return "/dev" / folder.filename(); }

bool IsMounted(dev_t device) {
  const std::string number = absl::StrCat(major(device), ":", minor(device));
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() > 2 && fields[2] == number) return true;
  }
  return false;
}

}  // namespace

OtherUsers::OtherUsers() {
  std::error_code ignored;
  for (const auto& link : std::filesystem::directory_iterator("/sys/dev/block", ignored)) {
    const std::pair<std::string, std::string> halves =
        absl::StrSplit(link.path().filename().native(), ':');
    unsigned high = 0;
    unsigned low = 0;
    if (!absl::SimpleAtoi(halves.first, &high) || !absl::SimpleAtoi(halves.second, &low)) continue;
    const dev_t number = makedev(high, low);
    const std::filesystem::path folder = std::filesystem::canonical(link, ignored);
    const bool is_partition = std::filesystem::exists(folder / "partition", ignored);
    devices_.push_back({number, folder, is_partition ? folder.parent_path() : folder,
                        ExamineDevice("/", number).place});
  }
}

// A disk is busy when any partition is, even one that lies outside `place`.
bool OtherUsers::IsToldByPartitions(const Device& device, const Place& place) const {
  if (place.begin <= device.place.begin && device.place.end <= place.end) return false;
  return std::ranges::any_of(devices_, [&](const Device& each) {
    return each.disk == device.folder && each.folder != device.folder;
  });
}

// A file system, a target, swap, md and the device mapper all claim their device.
bool OtherUsers::IsInUse(const Device& device, const Place& place) {
  const std::string node = NodeOf(device.folder);
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  const Descriptor opened(open(node.c_str(), kFlags));
  if (opened.get() < 0) return IsMounted(device.number);
  // The path in sysfs may lead to another file than the one that the device has.
  const std::optional<DiskFacts> facts = Examine(opened.get());
  if (!facts || !facts->place.Overlaps(place)) return false;
  const Descriptor claim(RetryWhile(EBUSY, [&] { return open(node.c_str(), kFlags | O_EXCL); }));
  return claim.get() < 0 && errno == EBUSY;
}

absl::StatusOr<std::vector<Descriptor>> OtherUsers::Exclude(int file, const std::string& path,
                                                            const DiskFacts& facts) const {
  std::vector<Descriptor> locks;
  for (const std::string& lower : facts.beneath) {
    // It is shared, since other targets may have other parts of that file.
    const int held =
        locks.emplace_back(open(lower.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)).get();
    const auto lock = [held] { return flock(held, LOCK_SH | LOCK_NB); };
    if (held >= 0 && RetryWhile(EWOULDBLOCK, lock) != 0 && errno == EWOULDBLOCK) {
      return absl::FailedPreconditionError(absl::StrCat(
          path, " is backed by ", lower, ", which is locked; is another target exporting it?"));
    }
  }
  // The volume's own claim covers its disk.
  struct stat own = {};
  const bool is_device = fstat(file, &own) == 0 && S_ISBLK(own.st_mode);
  const auto self =
      is_device ? std::ranges::find(devices_, own.st_rdev, &Device::number) : devices_.end();
  for (const Device& device : devices_) {
    if (!device.place.Overlaps(facts.place) ||
        (self != devices_.end() && self->disk == device.disk) ||
        IsToldByPartitions(device, facts.place) || !IsInUse(device, facts.place)) {
      continue;
    }
    return absl::FailedPreconditionError(
        absl::StrCat(path, " shares its bytes with ", NodeOf(device.folder),
                     ", which is mounted, or another program is using it"));
  }
  return locks;
}

}  // namespace skua::blk::serve
