// The initiator of a command that has one thread, and ends at an interrupt.

#ifndef SKUA_APPS_BLK_CLIENT_POLL_LOOP_H_
#define SKUA_APPS_BLK_CLIENT_POLL_LOOP_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "blk/client/initiator.h"
#include "blk/hosting.h"
#include "common/command_line.h"

namespace skua::blk {

// --connect HOST:PORT, which refuses a name that is unknown.
void AddConnectOption(apps::CommandLine& line, InitiatorOptions& options);

class PollLoop {
 public:
  using Volumes = absl::StatusOr<std::vector<skua_blk_volume_info>>;

  // Once in a process.
  static absl::StatusOr<PollLoop> Open(InitiatorOptions options);

  skua_blk_initiator* initiator() const { return initiator_.get(); }
  std::string target() const;

  // The volume of that name, or with none all of them.
  Volumes Inquire(const std::optional<std::string>& name);

  // Polls once, and sleeps if there has been no work for a while.
  absl::Status Turn(std::chrono::steady_clock::time_point now);

 private:
  explicit PollLoop(Initiator initiator);

  Initiator initiator_;
  int interrupts_;
  Idler idler_{std::chrono::milliseconds(2)};
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_CLIENT_POLL_LOOP_H_
