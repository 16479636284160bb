#include "packet/multipath/rail_window.h"

#include <algorithm>

#include "base/counters.h"
#include "packet/path/window_laws.h"

namespace skua::packet {
namespace {

// The share of marks from which no better path is left.
constexpr double kMostlyMarked = 0.5;

// The queueing at which the window stops growing.
base::Duration Allowance(const Path& path) {
  const base::Duration usual =
      path.round_trip().QueueAllowance(path.egress().link().delay_allowance);
  return path.congestion().keeps_queue_short() ? usual * 3 / 4 : usual;
}

}  // namespace

bool RailWindow::IsLate(const Path& path, base::Duration sample) {
  const RoundTrip& round_trip = path.round_trip();
  return sample > round_trip.smoothed() + round_trip.smoothed() / 4;
}

bool RailWindow::HasOwnLaw(const Path& path, const RailNews& news, base::Time now) {
  // After so many with no queue, the losses were those of a path that is no longer used.
  constexpr int kCalmRoundTrips = 32;
  if (Congestion::IsSoftware(path.egress().link())) return false;
  const RoundTrip& round_trip = path.round_trip();
  const bool has_overflowed = path.congestion().has_overflowed();
  const bool sees_queue =
      news.samples != 0 && news.least_sample - round_trip.minimum() > round_trip.minimum() / 4;
  if (!has_overflowed || sees_queue) calm_since_ = now;
  if (now < marks_matter_until_) return true;
  return has_overflowed ? now - calm_since_ > kCalmRoundTrips * round_trip.smoothed()
                        : round_trip.smoothed() - round_trip.minimum() < Allowance(path);
}

double RailWindow::Growth(const Path& path, double marked, double room, base::Time now) const {
  // A sprayed burst spreads over many queues. So with no mark in sight, a first window may grow to
  // this in one round trip. It is about the window that Ultra Ethernet starts with at 100 Gb/s.
  constexpr double kQuickStartBytes = 256 * 1024;
  constexpr double kQuickStartGain = 4;
  const double window = path.congestion().window_bytes();
  const double one_frame = path.frame_size().bytes() / window;
  if (now >= marks_matter_until_ && window < kQuickStartBytes) {
    return std::min(kQuickStartGain * room + one_frame, kQuickStartGain);
  }
  const double gain = 0.25 + 2 * std::max(0.0, 1 - marked_share_ / kMostlyMarked);
  return (1 - marked) * std::min(gain * room + one_frame, 1.0);
}

double RailWindow::NextWindow(const Path& path, const RailNews& news, base::Duration sample,
                              base::Time now) {
  const RoundTrip& round_trip = path.round_trip();
  const double window = path.congestion().window_bytes();
  const double frames = window / path.frame_size().bytes();
  // One slow path raises a sample, but a small window's estimate is slow to see a queue drain.
  base::Duration delay = round_trip.smoothed();
  if (news.samples != 0 && (frames < 4 || sample < delay)) delay = sample;
  const base::Duration queueing = delay - round_trip.minimum();
  const base::Duration allowance = Allowance(path);
  const double rounds = std::min(1.0, news.bytes / window);
  const double marked = std::min(1.0, static_cast<double>(news.marks) / std::max(news.packets, 1U));
  marked_share_ += (marked - marked_share_) * std::min(rounds, 0.5);

  // A window that is not being filled has not earned more.
  const bool is_filled = news.in_flight_bytes + news.bytes >= 0.75 * window;
  // In one round trip, as a part of the window.
  double change = is_filled ? FairGrowth(frames) : 0;
  // The second case is a queue that does not mark, beyond one that does.
  const base::Duration excess = queueing - allowance / 2;
  if ((marked_share_ >= kMostlyMarked && excess.count() > 0) || queueing > 2 * allowance) {
    change -= std::min(0.5, 0.8 * Ratio(excess, delay));
    if (now - last_cut_ >= round_trip.smoothed()) {
      last_cut_ = now;
      path.egress().counters().Add(base::Count::kCongestionCuts);
    }
  } else if (is_filled) {
    change += Growth(path, marked, std::max(0.0, 1 - Ratio(queueing, allowance)), now);
  }
  return window * (1 + change * rounds);
}

void RailWindow::OnNews(Path& path, const RailNews& news, bool is_sprayed, base::Time now) {
  constexpr int kRoundTripsThatMarksMatter = 64;
  const RoundTrip& round_trip = path.round_trip();
  // Of the packets on one path, the newest has waited least for its ack.
  const base::Duration sample = news.samples == 0 ? base::Duration()
                                : is_sprayed      ? news.sum_of_samples / news.samples
                                                  : news.least_sample;
  if (news.samples != 0) path.AddRoundTripSample(sample, now);
  path.round_trip().OnAcknowledged(news.packets);
  if (news.marks != 0)
    marks_matter_until_ = now + kRoundTripsThatMarksMatter * round_trip.smoothed();
  if (is_sprayed && HasOwnLaw(path, news, now)) {
    const double window = NextWindow(path, news, sample, now);
    return path.congestion().Follow(path.ConditionsAt(now), news.bytes, news.packets, sample,
                                    window);
  }
  if (news.packets != 0) {
    path.congestion().OnAcknowledged(path.ConditionsAt(now), news.bytes, news.packets,
                                     is_sprayed ? round_trip.smoothed() : sample);
  }
  if (news.marks != 0 && (!is_sprayed || 2 * round_trip.smoothed() > 3 * round_trip.minimum())) {
    path.congestion().OnCongestionMark(path.ConditionsAt(now));
  }
}

}  // namespace skua::packet
