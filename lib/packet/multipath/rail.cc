#include "packet/multipath/rail.h"

#include <algorithm>
#include <utility>

#include "packet/recovery/send_window.h"

namespace skua::packet {
namespace {

Sprayer SprayerFor(const Path& path, bool may_spray) {
  const link::Properties& link = path.egress().link();
  return {may_spray ? link.paths : 1, link.path_run_bytes};
}

}  // namespace

Rail::Rail(Path& path, bool may_spray)
    : path_(path),
      sprayer_(SprayerFor(path, may_spray)),
      health_(RailHealth::State::kUp),
      index_(0) {}

Rail::Rail(size_t index, std::unique_ptr<Path> path, bool may_spray)
    : own_path_(std::move(path)),
      path_(*own_path_),
      sprayer_(SprayerFor(path_, may_spray)),
      health_(RailHealth::State::kNew),
      index_(static_cast<uint8_t>(index)) {}

Rail::~Rail() {
  if (failing_count_ != nullptr) --*failing_count_;
}

base::Duration Rail::ExpectedDelay() const {
  const base::Duration least = path_.round_trip().minimum();
  if (in_flight_bytes_ == 0) return least;
  const double bytes = in_flight_bytes_ + path_.frame_size().bytes();
  return std::max(least, base::Duration(static_cast<int64_t>(bytes * nanoseconds_per_byte_)));
}

base::Duration Rail::Timeout() const {
  const RoundTrip& round_trip = path_.round_trip();
  return std::max(round_trip.probe_delay(), slowest_ + slowest_ / 4) +
         round_trip.reorder_allowance() + path_.egress().link().delay_allowance;
}

bool Rail::IsLarge(const Trip& trip) const {
  return 2 * trip.weight > path_.frame_size().path_bytes() + SendWindow::Weight(0) &&
         trip.weight > SendWindow::Weight(wire::kLeastFrameBytes);
}

void Rail::Begin(Trip& trip, base::Time now) {
  if (routes_.empty()) routes_.resize(sprayer_.paths());
  if (in_flight_bytes_ == 0) waiting_since_ = now;
  in_flight_bytes_ += trip.weight;
  bytes_sent_ += trip.weight;
  routes_[trip.pick.entropy].bytes_sent += trip.weight;
  trip.rail = index_;
  trip.ahead = in_flight_bytes_;
  trip.sent = now;
  trip.state = Trip::State::kInFlight;
}

void Rail::OnArrived(const Trip& trip, base::Time now) {
  if (trip.state == Trip::State::kInFlight) in_flight_bytes_ -= trip.weight;
  ++news_.packets;
  news_.bytes += trip.weight;
  // It may be an earlier transmission that has arrived, and on another rail.
  if (trip.is_resend && !trip.is_echoed) return;
  const base::Duration sample = now - trip.sent;
  if (trip.is_resend && sample < path_.round_trip().minimum()) return;
  waiting_since_ = last_progress_ = now;
  if (IsLarge(trip)) {
    size_strikes_ = 0;
    has_lost_large_ = false;
  }
  Route& route = routes_[trip.pick.entropy];
  route.arrived = now;
  if (trip.order > route.arrived_order) {
    route.arrived_order = trip.order;
    route.arrived_priority = trip.priority;
    route.round_trip = sample;
  }
  sprayer_.OnArrived(trip.pick, trip.is_marked, RailWindow::IsLate(path_, sample), now);
  ++news_.samples;
  news_.sum_of_samples += sample;
  news_.least_sample = std::min(news_.least_sample, sample);
  // A stall of the peer must not hide the next failure for long.
  const base::Duration credible = std::min(sample, 4 * path_.round_trip().smoothed());
  if (is_sprayed()) slowest_ = std::max(credible, slowest_ - slowest_ / 256);
  const double pace = static_cast<double>(credible.count()) / trip.ahead;
  nanoseconds_per_byte_ += (pace - nanoseconds_per_byte_) / 8;
}

void Rail::SettleNews(base::Time now) {
  if (news_.packets + news_.marks == 0) return;
  news_.in_flight_bytes = in_flight_bytes_;
  window_.OnNews(path_, std::exchange(news_, {}), is_sprayed(), now);
}

base::Time Rail::Deadline(const Trip& trip, base::Time awake) const {
  const Route& route = routes_[trip.pick.entropy];
  if (route.arrived_order > trip.order) {
    const RoundTrip& round_trip = path_.round_trip();
    // A higher priority may have passed it in a queue.
    const base::Duration passed =
        route.arrived_priority > trip.priority ? Timeout() : base::Duration();
    return trip.sent + route.round_trip + round_trip.reorder_allowance() + passed;
  }
  // While its route delivers what was ahead of it, it is only in a queue.
  return std::max({trip.sent, route.arrived, awake}) + Timeout();
}

void Rail::OnLost(const Trip& trip, base::Time now) {
  in_flight_bytes_ -= trip.weight;
  ++packets_lost_;
  ++routes_[trip.pick.entropy].packets_lost;
  path_.egress().counters().Add(base::Count::kPacketsLost);
  // What a firewall drops says nothing of congestion or of size.
  if (!sprayer_.is_blocked() || trip.pick.entropy == 0) {
    ++newly_lost_;
    newest_lost_ = std::max(newest_lost_, trip.sent);
    has_lost_large_ |= IsLarge(trip);
  }
  sprayer_.OnLost(trip.pick.entropy, path_.round_trip().smoothed(), now);
}

void Rail::SettleLosses(base::Time now) {
  if (newly_lost_ == 0) return;
  path_.congestion().OnLost(path_.ConditionsAt(now), std::exchange(newly_lost_, 0), newest_lost_);
}

void Rail::OnFalseLosses(uint32_t packets, base::Time now) {
  if (path_.congestion().OnFalseLosses(path_.ConditionsAt(now), packets)) {
    path_.round_trip().OnFalseLoss();
  }
}

void Rail::OnAnswer(base::Time sent, bool needed, base::Time now) {
  constexpr uint8_t kStrikesOfBlackHole = 3;
  using State = RailHealth::State;
  const State before = state();
  health_.OnAnswer(sent, needed, now);
  path_.AddRoundTripSample(now - sent, now);
  if (state() != State::kUp || before == State::kUp) return;
  waiting_since_ = now;
  const bool has_lost_large = std::exchange(has_lost_large_, false);
  if (before == State::kDown) {
    path_.congestion().Restart();
    size_strikes_ = 0;
  } else if (has_lost_large && ++size_strikes_ == kStrikesOfBlackHole) {
    size_strikes_ = 0;
    if (path_.frame_size().Shrink(wire::kLeastFrameBytes, /*may_split=*/true, now)) {
      path_.egress().counters().Add(base::Count::kMtuShrinks);
    }
    path_.frame_size().ProbeAfresh(now);
  }
}

bool Rail::TakeNewsForLog() {
  if (health_.is_failing() == (failing_count_ != nullptr)) return false;
  if (failing_count_ != nullptr) return --*std::exchange(failing_count_, nullptr) == 0;
  Outbox::FailingRails& failing = path_.egress().outbox().failing_rails();
  failing_count_ = state() == RailHealth::State::kNew ? &failing.never_answered : &failing.down;
  return ++*failing_count_ == 1;
}

void Rail::Rest() {
  routes_.clear();
  routes_.shrink_to_fit();
  sprayer_.Rest();
}

void Rail::Describe(std::vector<PathStatus>& all, base::Time now) const {
  const PathStatus whole = {.rail = index_,
                            .local = path_.Local(),
                            .remote = path_.remote(),
                            .in_use = state() >= RailHealth::State::kDoubted,
                            .round_trip = path_.round_trip().smoothed(),
                            .window_bytes = path_.congestion().window_bytes(),
                            .frame_bytes = path_.frame_size().bytes(),
                            .bytes_sent = bytes_sent_,
                            .packets_lost = packets_lost_};
  all.push_back(whole);
  for (size_t entropy = 0; is_sprayed() && entropy < routes_.size(); ++entropy) {
    const Route& route = routes_[entropy];
    if (route.bytes_sent == 0) continue;
    PathStatus& status = all.emplace_back(whole);
    status.entropy = static_cast<uint8_t>(entropy);
    status.in_use &=
        sprayer_.is_blocked() ? entropy == 0 : !sprayer_.IsLeftOut(*status.entropy, now);
    status.round_trip = route.round_trip;
    status.bytes_sent = route.bytes_sent;
    status.packets_lost = route.packets_lost;
  }
}

}  // namespace skua::packet
