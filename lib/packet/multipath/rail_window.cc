#include "packet/multipath/rail_window.h"

namespace skua::packet {

bool RailWindow::IsLate(const Path& path, base::Duration sample) {
  const RoundTrip& round_trip = path.round_trip();
  return sample > round_trip.smoothed() + round_trip.smoothed() / 4;
}

void RailWindow::OnNews(Path& path, const RailNews& news, bool is_sprayed, base::Time now) {
  const RoundTrip& round_trip = path.round_trip();
  // Of the packets on one path, the newest has waited least for its ack.
  const base::Duration sample = news.samples == 0 ? base::Duration()
                                : is_sprayed      ? news.sum_of_samples / news.samples
                                                  : news.least_sample;
  if (news.samples != 0) path.AddRoundTripSample(sample, now);
  if (news.packets != 0) {
    path.round_trip().OnAcknowledged(news.packets);
    path.congestion().OnAcknowledged(path.ConditionsAt(now), news.bytes, news.packets,
                                     is_sprayed ? round_trip.smoothed() : sample);
  }
  if (news.marks != 0 && (!is_sprayed || 2 * round_trip.smoothed() > 3 * round_trip.minimum())) {
    path.congestion().OnCongestionMark(path.ConditionsAt(now));
  }
}

}  // namespace skua::packet
