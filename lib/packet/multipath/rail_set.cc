#include "packet/multipath/rail_set.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace skua::packet {

RailSet::RailSet(Path& first, bool may_spray) : may_spray_(may_spray) {
  chosen_ = quickest_ = by_index_[0] =
      rails_.emplace_back(std::make_unique<Rail>(first, may_spray)).get();
}

Rail* RailSet::Lead(size_t index, Address remote, size_t max_frame_bytes, base::Time now) {
  if (Rail* rail = Find(index)) {
    if (rail->path().remote() == remote) return rail;
    if (!rail->path().Move(remote, now)) return nullptr;
    rail->health().Forget(now);
    return rail;
  }
  const Path& first = rails_.front()->path();
  Egress& egress = first.egress().rail(index);
  base::HostCache& hosts = egress.context().hosts;
  if (!hosts.Hold(remote)) return nullptr;
  const absl::Cleanup release = [&] { hosts.Release(remote); };
  auto path = std::make_unique<Path>(egress, remote);
  if (first.egress().is_keyed()) path->frame_size().MakeRoomForTag();
  path->frame_size().SetCeiling(
      std::clamp(max_frame_bytes, wire::kFirstFrameBytes, egress.link().MaxDatagramBytes(remote)));
  path->congestion().KeepQueueShort(first.congestion().keeps_queue_short());
  return by_index_[index] =
             rails_.emplace_back(std::make_unique<Rail>(index, std::move(path), may_spray_)).get();
}

RailHealth::State RailSet::BestState() const {
  RailHealth::State best = RailHealth::State::kNew;
  for (const auto& rail : rails_) best = std::max(best, rail->state());
  return best;
}

// It changes only for a rail that is clearly quicker, since a change reorders a stream.
Rail& RailSet::Quickest() {
  for (const auto& rail : rails_) {
    const bool is_quicker =
        5 * rail->path().round_trip().minimum() < 4 * quickest_->path().round_trip().minimum();
    if (rail->state() > quickest_->state() || (rail->state() == quickest_->state() && is_quicker)) {
      quickest_ = rail.get();
    }
  }
  return *quickest_;
}

const Rail& RailSet::Slowest() const {
  const Rail* slowest = quickest_;
  for (const auto& rail : rails_) {
    if (rail->in_flight_bytes() != 0 &&
        (slowest->in_flight_bytes() == 0 ||
         rail->path().round_trip().smoothed() > slowest->path().round_trip().smoothed())) {
      slowest = rail.get();
    }
  }
  return *slowest;
}

// Waiting for room on the quickest is then better. Bulk data is less strict, since that rail's
// window may be small for its losses.
bool RailSet::IsFarSlower(const Rail& rail) const {
  const base::Duration bearable = (is_bulk_ ? 16 : 2) * quickest_->path().round_trip().smoothed();
  return rail.path().round_trip().minimum() >
         bearable + rail.path().egress().link().delay_allowance;
}

bool RailSet::Choose(base::Time now) {
  chosen_ = &Quickest();
  bool has_buffer = HasBuffer(*chosen_);
  admits_ = has_buffer && chosen_->Admits(now);
  if (admits_ && !is_bulk_) return true;
  const auto cost = [](const Rail& rail) {
    return std::pair(rail.ExpectedDelay(), rail.in_flight_bytes());
  };
  for (const auto& rail : rails_) {
    if (rail.get() == quickest_ || rail->state() != quickest_->state() || !HasBuffer(*rail))
      continue;
    const bool admits = rail->Admits(now) && !IsFarSlower(*rail);
    if (!has_buffer || (admits && (!admits_ || cost(*rail) < cost(*chosen_)))) {
      chosen_ = rail.get();
      admits_ = admits;
      has_buffer = true;
    }
  }
  return has_buffer;
}

void RailSet::ChooseOtherThan(const Rail& last, bool is_probe, base::Time now) {
  if (chosen_ != &last) return;
  // If none is known to work, probes try them all.
  const RailHealth::State least = is_probe && !IsAnyUp() ? RailHealth::State::kDown : last.state();
  ++probes_;
  for (size_t i = 0; i < rails_.size(); ++i) {
    Rail& rail = *rails_[(probes_ + i) % rails_.size()];
    if (&rail != &last && rail.state() >= least && HasBuffer(rail) &&
        (is_probe || rail.Admits(now))) {
      chosen_ = &rail;
      return;
    }
  }
}

base::Time RailSet::PacedUntil(base::Time now) const {
  base::Time earliest = base::kNever;
  for (const auto& rail : rails_) {
    const base::Time until = rail->path().congestion().paced_until();
    if (until > now) earliest = std::min(earliest, until);
  }
  return earliest;
}

void RailSet::OnSent(size_t body_bytes) {
  is_bulk_ = 4 * body_bytes > 3 * size_t{chosen_->path().frame_size().bytes()};
}

Rail* RailSet::ForAck() {
  Rail* latest = Find(latest_data_);
  // Even one that we hold to be down: the peer may have found that it is the only one left.
  if (latest != nullptr && latest->state() != RailHealth::State::kNew && HasBuffer(*latest)) {
    return latest;
  }
  if (Rail& quickest = Quickest(); HasBuffer(quickest)) return &quickest;
  for (const auto& rail : rails_) {
    if (rail->state() != RailHealth::State::kNew && HasBuffer(*rail)) return rail.get();
  }
  return nullptr;
}

void RailSet::OnAckLost(base::Time now) {
  if (Rail* latest = Find(latest_data_)) latest->sprayer().OnAckLost(now);
}

}  // namespace skua::packet
