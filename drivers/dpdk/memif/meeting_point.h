// Where the two processes of a memif wire meet: a lock file and a socket in a private folder.
//
// Bytes of the file stand for the two sides of the wire and for its UDP ports. The kernel drops a
// dead process's locks, so nothing that it leaves behind is in the way.

#ifndef SKUA_DRIVERS_DPDK_MEMIF_MEETING_POINT_H_
#define SKUA_DRIVERS_DPDK_MEMIF_MEETING_POINT_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "dpdk/fork.h"

namespace skua::dpdk {

class MeetingPoint {
 public:
  // Takes side 1 or 2, or with a `side` of zero whichever is free. An empty `folder` means the
  // user's own under /tmp.
  static absl::StatusOr<std::unique_ptr<MeetingPoint>> Enter(std::string folder,
                                                             const std::string& name,
                                                             uint32_t side);

  MeetingPoint(const MeetingPoint&) = delete;
  MeetingPoint& operator=(const MeetingPoint&) = delete;
  ~MeetingPoint();

  uint32_t side() const { return side_; }

  // Side 1 listens here, and side 2 connects.
  const std::string& socket_path() const { return socket_path_; }

  // A name in the folder for passing use, which this process has not used before.
  std::string NewScratchPath() const;

  [[nodiscard]] bool LockPort(uint16_t port) const;
  void UnlockPort(uint16_t port) const;

 private:
  explicit MeetingPoint(std::string stem)
      : stem_(std::move(stem)), socket_path_(stem_ + ".socket"), lock_path_(stem_ + ".lock") {}

  const std::string& lock_path() const { return lock_path_; }
  bool TryToTake(uint32_t side);

  std::string stem_;
  std::string socket_path_;  // Both are kept, so that leaving allocates nothing.
  std::string lock_path_;
  uint32_t side_ = 0;
  Descriptor file_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_MEMIF_MEETING_POINT_H_
