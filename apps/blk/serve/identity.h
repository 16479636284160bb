// What the system reports of a file or a block device, and the id and epoch that follow from it.
//
// A doubt makes a disk unknown, and so another volume after a restart: that costs a reconnection,
// where a false match costs data. Initiators keep ids across an upgrade of the target, so the texts
// that they are made from must not change.

#ifndef SKUA_APPS_BLK_SERVE_IDENTITY_H_
#define SKUA_APPS_BLK_SERVE_IDENTITY_H_

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace skua::blk::serve {

// Where the bytes are at present. It tells the same disk under two paths.
struct Place {
  bool Overlaps(const Place& other) const {
    return medium == other.medium && begin < other.end && other.begin < end;
  }

  std::string medium;
  uint64_t begin = 0;
  uint64_t end = UINT64_MAX;
};

struct DiskFacts {
  std::string identity;     // Empty if it is unknown.
  std::string doubt;        // Why it is.
  uint64_t file_id = 0;     // For a regular file that is known: the id that 0.1.0 gives it.
  bool is_in_ram = false;   // The contents end with this boot.
  uint64_t attachment = 0;  // Changes when the disk is attached anew, and may have lost its cache.
  Place place;
  std::vector<std::string> beneath;  // A loop device's file, and that one's if it is a loop too.
};

DiskFacts ExamineFile(const struct statx& file);

// `root` has sys/ and dev/. For a loop device, `loop_inode` is what the device itself says of its
// file, since the path in sysfs may lead elsewhere by now.
DiskFacts ExamineDevice(const std::filesystem::path& root, dev_t device,
                        std::optional<uint64_t> loop_inode = std::nullopt);

// Either of those, for what is open. Empty for anything else.
std::optional<DiskFacts> Examine(int file);

// Differs for each boot of the machine.
uint64_t BootNumber();

// `given` is the operator's text, or empty. It adds to what the system knows. Zero is unknown.
uint64_t VolumeId(const DiskFacts& facts, const std::string& given, uint64_t boot);

// The page cache outlives this process but not this boot. Nor need a disk's own cache, so direct
// I/O has the same epoch. `losses` counts the targets of this boot whose flush failed.
inline uint64_t VolumeEpoch(const DiskFacts& facts, uint64_t boot, uint64_t losses = 0) {
  return boot + facts.attachment + (losses << 32U);
}

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_IDENTITY_H_
