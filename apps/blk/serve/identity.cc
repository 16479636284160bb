#include "blk/serve/identity.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <skua/blk.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <bit>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "blk/serve/disk_labels.h"

namespace skua::blk::serve {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kSysfsSectorBytes = 512;
constexpr unsigned kWantedFacts = STATX_BASIC_STATS | STATX_BTIME;

uint64_t ReadNumber(const fs::path& path) {
  uint64_t number = 0;
  return absl::SimpleAtoi(ReadAttribute(path), &number) ? number : 0;
}

// Whether a second block device of this machine has that label.
template <typename Read>
bool IsShared(const fs::path& root, const std::string& label, Read read) {
  std::error_code ignored;
  size_t count = 0;
  for (const auto& device : fs::directory_iterator(root / "sys/dev/block", ignored)) {
    if (read(fs::canonical(device, ignored)) == label) ++count;
  }
  return count > 1;
}

// The facts of the part of `whole` that is the device in `folder`.
DiskFacts PartOf(DiskFacts whole, const fs::path& folder, uint64_t offset) {
  if (!whole.identity.empty()) absl::StrAppend(&whole.identity, " from ", offset);
  whole.file_id = 0;
  whole.place.begin += offset;
  whole.place.end = whole.place.begin + ReadNumber(folder / "size") * kSysfsSectorBytes;
  return whole;
}

DiskFacts ExamineLoop(const fs::path& root, const fs::path& folder, std::optional<uint64_t> inode) {
  const std::string path = ReadAttribute(folder / "loop/backing_file");
  struct statx file = {};
  if (statx(AT_FDCWD, path.c_str(), 0, kWantedFacts, &file) != 0 ||
      file.stx_ino != inode.value_or(file.stx_ino)) {
    return {.doubt = "the loop device's file is deleted or out of reach",
            .attachment = ReadNumber(folder / "diskseq"),
            .place = {folder}};
  }
  DiskFacts facts =
      PartOf(S_ISBLK(file.stx_mode)
                 ? ExamineDevice(root, makedev(file.stx_rdev_major, file.stx_rdev_minor))
                 : ExamineFile(file),
             folder, ReadNumber(folder / "loop/offset"));
  facts.beneath.push_back(path);
  return facts;
}

DiskFacts ExamineDisk(const fs::path& root, const fs::path& folder, std::optional<uint64_t> inode) {
  std::error_code ignored;
  if (fs::exists(folder / "loop", ignored)) return ExamineLoop(root, folder, inode);
  DiskFacts facts = {.attachment = ReadNumber(folder / "diskseq"), .place = {folder}};
  const std::string name = folder.filename();
  if (name.starts_with("zram") || name.starts_with("ram")) {
    facts.is_in_ram = true;
    facts.doubt = "it is a disk in RAM";
  } else if (ReadNumber(folder / "removable") != 0) {
    facts.doubt = "its medium is removable, and the system knows only the drive";
  } else if (const std::string label = WorldWideLabel(folder); !label.empty()) {
    facts.identity = facts.place.medium = label;
  } else if (const std::string serial = SerialLabel(folder); serial.empty()) {
    facts.doubt = "the system reports no unique WWID, UUID or serial number for it";
  } else if (IsShared(root, serial, SerialLabel)) {
    facts.doubt = "another disk has the same serial number";
  } else {
    facts.identity = serial;
  }
  return facts;
}

DiskFacts ExaminePartition(const fs::path& root, const fs::path& folder,
                           std::optional<uint64_t> inode) {
  DiskFacts facts = PartOf(ExamineDisk(root, folder.parent_path(), inode), folder,
                           ReadNumber(folder / "start") * kSysfsSectorBytes);
  const auto read = [&](const fs::path& each) { return PartitionLabel(root, each); };
  const std::string label = read(folder);
  if (label.empty() || facts.is_in_ram) return facts;
  // A copy of a disk has the same UUIDs, so one stands alone only for lack of better.
  if (!facts.identity.empty() || !IsShared(root, label, read)) facts.identity += " " + label;
  return facts;
}

}  // namespace

DiskFacts ExamineFile(const struct statx& file) {
  DiskFacts facts = {
      .place = {absl::StrCat(file.stx_dev_major, ":", file.stx_dev_minor, " ", file.stx_ino)}};
  // A new file often gets the inode of the one that was just removed.
  if ((file.stx_mask & STATX_BTIME) == 0 || file.stx_btime.tv_sec == 0) {
    facts.doubt = "its file system does not record when a file was made";
    return facts;
  }
  const uint64_t birth_ns =
      uint64_t{1'000'000'000} * file.stx_btime.tv_sec + file.stx_btime.tv_nsec;
  facts.file_id = std::rotl(uint64_t{file.stx_ino}, 32) ^ birth_ns;
  facts.identity = absl::StrCat("inode ", file.stx_ino, " born ", birth_ns);
  return facts;
}

DiskFacts ExamineDevice(const fs::path& root, dev_t device, std::optional<uint64_t> loop_inode) {
  const std::string number = absl::StrCat(major(device), ":", minor(device));
  std::error_code error;
  const fs::path folder = fs::canonical(root / "sys/dev/block" / number, error);
  if (error) return {.doubt = "/sys does not list it", .place = {number}};
  return fs::exists(folder / "partition", error) ? ExaminePartition(root, folder, loop_inode)
                                                 : ExamineDisk(root, folder, loop_inode);
}

std::optional<DiskFacts> Examine(int file) {
  struct statx facts = {};
  if (statx(file, "", AT_EMPTY_PATH, kWantedFacts, &facts) != 0) return std::nullopt;
  if (S_ISREG(facts.stx_mode)) return ExamineFile(facts);
  if (!S_ISBLK(facts.stx_mode)) return std::nullopt;
  // A partition of a loop device has the second number.
  loop_info64 loop = {};
  const bool is_loop =
      (facts.stx_rdev_major == LOOP_MAJOR || facts.stx_rdev_major == BLOCK_EXT_MAJOR) &&
      ioctl(file, LOOP_GET_STATUS64, &loop) == 0;
  return ExamineDevice("/", makedev(facts.stx_rdev_major, facts.stx_rdev_minor),
                       is_loop ? std::optional<uint64_t>(loop.lo_inode) : std::nullopt);
}

uint64_t BootNumber() {
  const std::string boot = ReadAttribute("/proc/sys/kernel/random/boot_id");
  uint64_t number = 0;
  const bool is_known = absl::SimpleHexAtoi(boot.substr(boot.rfind('-') + 1), &number);
  return is_known ? number : std::random_device()();
}

uint64_t VolumeId(const DiskFacts& facts, const std::string& given, uint64_t boot) {
  if (given.empty() && facts.file_id != 0) return facts.file_id;
  if (given.empty() && facts.identity.empty()) return 0;
  const std::string text =
      absl::StrCat(facts.is_in_ram ? absl::StrCat("boot ", boot) : facts.identity, "\n", given);
  return skua_blk_id(text.data(), text.size());
}

}  // namespace skua::blk::serve
