#include "worker/departure.h"

namespace skua::worker {

Departure::Next Departure::Step(base::Time now) {
  constexpr size_t kPeersPerStep = 256;
  // Also after the last has gone, since what was queued for a peer that restarted dials again.
  if (peers_.empty()) peers_ = endpoint_.StartClose();
  if (peers_.empty()) return Next::kOver;
  for (size_t turn = 0; turn < kPeersPerStep && next_ < peers_.size(); ++turn) {
    if (endpoint_.TakeLeave(peers_[next_], now)) {
      peers_[next_] = peers_.back();
      peers_.pop_back();
    } else {
      ++next_;
    }
  }
  if (next_ < peers_.size()) return Next::kStep;
  next_ = 0;
  if (now >= deadline_) return Next::kOver;
  return peers_.empty() ? Next::kStep : Next::kWait;
}

}  // namespace skua::worker
