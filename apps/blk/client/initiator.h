// An initiator of <skua/blk.h> with an owner, for one thread at a time.

#ifndef SKUA_APPS_BLK_CLIENT_INITIATOR_H_
#define SKUA_APPS_BLK_CLIENT_INITIATOR_H_

#include <skua/blk.h>
#include <skua/worker.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace skua::blk {

struct InitiatorOptions {
  std::string target;
  WorkerOptions worker;  // Its device, peer timeout and keepalive count.
  std::chrono::milliseconds retry{};
  decltype(skua_blk_initiator_options::log) log = nullptr;
};

struct CloseInitiator {
  void operator()(skua_blk_initiator* initiator) const { skua_blk_initiator_close(initiator); }
};
using Initiator = std::unique_ptr<skua_blk_initiator, CloseInitiator>;

// Checks the form of HOST:PORT, with no look-up.
absl::StatusOr<std::string> ParseTarget(std::string_view text);

// It follows the target's name.
absl::StatusOr<Initiator> OpenInitiator(const InitiatorOptions& options);

// A result that outlives its callback.
struct Answer {
  static Answer Of(const skua_blk_result& result);
  static Answer OfRefusal(skua_error error);

  int error = 0;
  std::string text;
  std::vector<skua_blk_extent> extents;
  std::vector<skua_blk_volume_info> volumes;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_CLIENT_INITIATOR_H_
