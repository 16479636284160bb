#include "packet/multipath/sprayer.h"

#include <algorithm>
#include <chrono>

namespace skua::packet {
namespace {

constexpr base::Duration kLongestBan = std::chrono::seconds(1);

}  // namespace

// If all are left out, it is the one that ordered packets use.
uint8_t Sprayer::Explore(base::Time now) {
  uint8_t fallback = ordered_;
  for (size_t tried = 0; tried < paths_; ++tried) {
    explored_ = static_cast<uint8_t>((explored_ + 1) % paths_);
    if (IsLeftOut(explored_, now)) continue;
    if (bans_.empty() || bans_[explored_].skips == 0) return explored_;
    --bans_[explored_].skips;
    fallback = explored_;
  }
  return fallback;
}

Sprayer::Pick Sprayer::ForBulk(size_t bytes, size_t window_bytes, base::Time now) {
  // A window must hold several runs, or it would use only one path at a time.
  constexpr size_t kLeastRuns = 16;
  // Paths that have recovered would otherwise never be found.
  constexpr uint8_t kRunsPerExploration = 16;
  if (paths_ == 1) return {};
  if (is_blocked()) {
    if (now < next_scout_) return {};
    next_scout_ = now + kLongestBan;
    return {Explore(now), true};
  }
  if (left_of_run_ >= bytes && !IsLeftOut(run_, now)) {
    left_of_run_ -= bytes;
    return {run_, false};
  }
  while (!proven_.empty() && IsLeftOut(proven_.front(), now)) proven_.Pop();
  const bool explores = ++runs_ % kRunsPerExploration == 0;
  run_ = explores || proven_.empty() ? Explore(now) : proven_.front();
  if (!proven_.empty()) proven_.Pop();
  left_of_run_ = std::max(std::min(run_bytes_, window_bytes / kLeastRuns), bytes) - bytes;
  return {run_, true};
}

// The real port is the one that a firewall is sure to pass, so it has every second turn.
uint8_t Sprayer::OtherThan(uint8_t last, base::Time now) {
  if (last != 0 && ++guesses_ % 2 != 0) return 0;
  const uint8_t entropy = Explore(now);
  return entropy != last ? entropy : static_cast<uint8_t>((last + 1) % paths_);
}

uint8_t Sprayer::ForResend(uint8_t last, bool is_probe, base::Time now) {
  if (paths_ == 1) return 0;
  if (is_probe && last == 0) DoubtRealPort();
  if (is_blocked()) return 0;
  const bool knows_one = last_good_ && *last_good_ != last && !IsLeftOut(*last_good_, now);
  const uint8_t entropy = knows_one ? *last_good_ : OtherThan(last, now);
  if (last == ordered_) ordered_ = entropy;
  return entropy;
}

uint8_t Sprayer::ForAck(base::Time now) {
  return paths_ == 1 || ++acks_ % 2 == 0 ? 0 : Explore(now);
}

void Sprayer::OnAckLost(base::Time now) {
  if (paths_ == 1) return;
  if (ordered() == 0) DoubtRealPort();
  if (!is_blocked()) ordered_ = OtherThan(ordered_, now);
}

void Sprayer::OnArrived(Pick pick, bool marked, bool late, base::Time now) {
  constexpr size_t kMostProven = 64;
  constexpr uint8_t kLastingCongestion = 16;
  constexpr uint8_t kSkips = 4;
  if (paths_ == 1) return;
  const bool congested = marked || late;
  const bool bad = marked && late;
  (pick.entropy == 0 ? real_port_doubts_ : unanswered_) = 0;
  if (is_blocked()) ordered_ = 0;
  if (bad) bans_.resize(paths_);
  if (!bans_.empty()) {
    bans_[pick.entropy].losses = 0;
    bans_[pick.entropy].skips = bad ? kSkips : 0;
  }
  if (pick.entropy == ordered_) ordered_congestion_ = congested ? ordered_congestion_ + 1 : 0;
  if (!congested) last_good_ = pick.entropy;
  if (ordered_congestion_ >= kLastingCongestion && !is_blocked()) {
    ordered_ = last_good_ && *last_good_ != ordered_ ? *last_good_ : Explore(now);
    ordered_congestion_ = 0;
  }
  if (congested || !pick.is_scout) return;
  if (proven_.size() == kMostProven) proven_.Pop();
  proven_.Reserve();
  proven_.Push() = pick.entropy;
}

void Sprayer::OnLost(uint8_t entropy, base::Duration round_trip, base::Time now) {
  constexpr uint8_t kMostDoublings = 16;
  if (last_good_ == entropy) last_good_.reset();
  if (paths_ == 1 || IsLeftOut(entropy, now)) return;
  const auto after = [&](unsigned doublings) {
    return now + std::min(4 * round_trip * (1U << doublings), kLongestBan);
  };
  bans_.resize(paths_);
  Ban& ban = bans_[entropy];
  ban.until = after(ban.losses);
  ban.losses = std::min<uint8_t>(ban.losses + 2, kMostDoublings);
  if (entropy == 0) return;
  unanswered_ = std::min<uint8_t>(unanswered_ + 1, kSignsOfBlock + kMostDoublings);
  if (!is_blocked()) return;
  next_scout_ = after(unanswered_ - kSignsOfBlock);
  ordered_ = 0;
}

void Sprayer::Rest() {
  proven_ = {};
  bans_ = {};
  bans_.shrink_to_fit();
}

}  // namespace skua::packet
