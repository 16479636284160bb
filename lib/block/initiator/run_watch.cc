#include "block/initiator/run_watch.h"

#include <random>

namespace skua::block {

uint32_t RunWatch::NewToken() {
  if (fresh_.empty()) Adopt(std::random_device()());
  return fresh_.front();
}

void RunWatch::Adopt(uint32_t token) {
  if (IsStale(token) || std::ranges::count(fresh_, token) != 0) return;
  fresh_.push_back(token);
  if (ends_.second.empty() && locator_.is_found()) OnFound();
}

// At this length a watch bears a silence of one peer timeout.
void RunWatch::OnFound() {
  const std::pair ends(locator_.endpoint().local_address(), locator_.target());
  if (fresh_.empty() || ends_ == ends) return;
  if (!ends_.second.empty()) return OnNewProcess();
  ends_ = ends;
  if (locator_.endpoint().Watch(ends.second, peer_timeout_ * 5 / 2) != Error::kNone) OnNewProcess();
}

void RunWatch::OnNewProcess() {
  stale_.insert(stale_.end(), fresh_.begin(), fresh_.end());
  fresh_.clear();
  locator_.endpoint().Unwatch(std::exchange(ends_, {}).second);
}

}  // namespace skua::block
