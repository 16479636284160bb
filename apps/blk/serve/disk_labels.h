// Reads from sysfs the labels that tell a whole disk or a partition from every other, and leaves
// out those that many disks share.

#ifndef SKUA_APPS_BLK_SERVE_DISK_LABELS_H_
#define SKUA_APPS_BLK_SERVE_DISK_LABELS_H_

#include <filesystem>
#include <string>

namespace skua::blk::serve {

// The first line with no space around it, or nothing.
std::string ReadAttribute(const std::filesystem::path& path);

// Each takes the device's folder in sysfs, and is empty if there is no such label.

// A WWID, an NVMe namespace's id, or the UUID of a device-mapper or md device. Two devices that
// have the same are paths to one disk.
std::string WorldWideLabel(const std::filesystem::path& disk);

// A serial number with the model. Another disk may have the same.
std::string SerialLabel(const std::filesystem::path& disk);

// A GPT partition's UUID. `root` has dev/.
std::string PartitionLabel(const std::filesystem::path& root,
                           const std::filesystem::path& partition);

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_DISK_LABELS_H_
