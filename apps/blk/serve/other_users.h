// Finds who else uses a volume's bytes by way of a loop device, which the lock on the volume itself
// does not show.

#ifndef SKUA_APPS_BLK_SERVE_OTHER_USERS_H_
#define SKUA_APPS_BLK_SERVE_OTHER_USERS_H_

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "blk/serve/descriptor.h"
#include "blk/serve/identity.h"

namespace skua::blk::serve {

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

class OtherUsers {
 public:
  // Lists the machine's block devices, and opens none.
  OtherUsers();

  // Fails if a device that shares bytes with the open `file` is mounted or claimed, or if a target
  // has the file beneath it. What it gives keeps targets off that file for as long as it is held.
  absl::StatusOr<std::vector<Descriptor>> Exclude(int file, const std::string& path,
                                                  const DiskFacts& facts) const;

 private:
  struct Device {
    dev_t number;
    std::filesystem::path folder;  // In sysfs.
    std::filesystem::path disk;    // The same, or for a partition that of its disk.
    Place place;
  };

  bool IsToldByPartitions(const Device& device, const Place& place) const;
  static bool IsInUse(const Device& device, const Place& place);

  std::vector<Device> devices_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_OTHER_USERS_H_
