// Tells one run of a target from the next, for a volume whose id cannot.
//
// A target of version 0.1.0 gives every block device the id zero. Its description therefore gets a
// token, which goes stale when a watch sees a new process, or when either address has changed.

#ifndef SKUA_BLOCK_INITIATOR_RUN_WATCH_H_
#define SKUA_BLOCK_INITIATOR_RUN_WATCH_H_

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "block/initiator/locator.h"

namespace skua::block {

// Where a token lies in the flags of a skua_blk_volume_info.
inline constexpr unsigned kTokenShift = 32;

class RunWatch {
 public:
  RunWatch(Locator& locator, Clock::duration peer_timeout)
      : locator_(locator), peer_timeout_(peer_timeout) {}

  // For the run that has just answered.
  uint32_t NewToken();

  // One from another initiator is taken to be of the run that this one meets first.
  void Adopt(uint32_t token);

  bool IsStale(uint32_t token) const { return std::ranges::count(stale_, token) != 0; }

  void OnFound();
  void OnNewProcess();

 private:
  Locator& locator_;
  const Clock::duration peer_timeout_;
  std::vector<uint32_t> fresh_;
  std::vector<uint32_t> stale_;
  std::pair<Address, Address> ends_;  // Of the watch. Empty if there is none.
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_RUN_WATCH_H_
