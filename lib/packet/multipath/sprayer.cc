#include "packet/multipath/sprayer.h"

#include <algorithm>
#include <chrono>

namespace skua::packet {

// If all are left out, it is the one that ordered packets use.
uint8_t Sprayer::Explore(base::Time now) {
  for (size_t tried = 0; tried < paths_; ++tried) {
    explored_ = static_cast<uint8_t>((explored_ + 1) % paths_);
    if (!IsLeftOut(explored_, now)) return explored_;
  }
  return ordered_;
}

Sprayer::Pick Sprayer::ForBulk(size_t bytes, size_t window_bytes, base::Time now) {
  // A window must hold several runs, or it would use only one path at a time.
  constexpr size_t kLeastRuns = 16;
  if (paths_ == 1) return {};
  if (left_of_run_ >= bytes && !IsLeftOut(run_, now)) {
    left_of_run_ -= bytes;
    return {run_, false};
  }
  while (!proven_.empty() && IsLeftOut(proven_.front(), now)) proven_.Pop();
  run_ = proven_.empty() ? Explore(now) : proven_.front();
  if (!proven_.empty()) proven_.Pop();
  left_of_run_ = std::max(std::min(run_bytes_, window_bytes / kLeastRuns), bytes) - bytes;
  return {run_, true};
}

// The real port is the one that a firewall is sure to pass, so it has its turn.
uint8_t Sprayer::ForResend(uint8_t last, base::Time now) {
  if (paths_ == 1) return 0;
  if (last_good_ != last && !IsLeftOut(last_good_, now)) return last_good_;
  return last != 0 && explored_++ % 2 == 0 ? 0 : Explore(now);
}

void Sprayer::OnArrived(Pick pick, bool congested, base::Time now) {
  constexpr size_t kMostProven = 64;
  constexpr uint8_t kLastingCongestion = 16;
  if (paths_ == 1) return;
  if (!bans_.empty()) bans_[pick.entropy].losses = 0;
  if (pick.entropy == ordered_) ordered_congestion_ = congested ? ordered_congestion_ + 1 : 0;
  if (!congested) last_good_ = pick.entropy;
  if (ordered_congestion_ >= kLastingCongestion || IsLeftOut(ordered_, now)) {
    ordered_ = last_good_ != ordered_ ? last_good_ : Explore(now);
    ordered_congestion_ = 0;
  }
  if (congested || !pick.is_scout) return;
  if (proven_.size() == kMostProven) proven_.Pop();
  proven_.Reserve();
  proven_.Push() = pick.entropy;
}

void Sprayer::OnLost(uint8_t entropy, base::Duration round_trip, base::Time now) {
  constexpr uint8_t kMostDoublings = 16;
  constexpr base::Duration kLongestBan = std::chrono::seconds(1);
  if (paths_ == 1 || IsLeftOut(entropy, now)) return;
  bans_.resize(paths_);
  Ban& ban = bans_[entropy];
  ban.until = now + std::min(4 * round_trip * (1U << ban.losses), kLongestBan);
  ban.losses = std::min<uint8_t>(ban.losses + 2, kMostDoublings);
}

void Sprayer::Rest() {
  proven_ = {};
  bans_ = {};
  bans_.shrink_to_fit();
}

}  // namespace skua::packet
