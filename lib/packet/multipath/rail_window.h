// How what an ack says of one rail moves that rail's congestion window.
//
// A rail with one path is a path like any other. A sprayed one has one window for all its paths,
// and Congestion's laws would take one path's mark for the whole rail's. So between NICs it has a
// law of its own, in the manner of Ultra Ethernet's NSCC, which goes by the mean delay and by the
// share of recent packets that were marked:
//
// - Few marks only change the paths. The window grows, by less as the delay nears the link's
//   allowance and as the share of marks rises.
// - If most packets are marked and the delay is half the allowance, no better path is left. The
//   window is cut in proportion to the excess, once in a round trip.
//
// Where nothing marks, Congestion takes over once the queue is too long or overflows, since it
// knows drop-tail queues and rivals. On a link whose ends are software it always has the window.

#ifndef SKUA_PACKET_MULTIPATH_RAIL_WINDOW_H_
#define SKUA_PACKET_MULTIPATH_RAIL_WINDOW_H_

#include <cstdint>

#include "base/clock_time.h"
#include "packet/path/path.h"

namespace skua::packet {

// What one ack has told for the first time.
struct RailNews {
  uint32_t packets = 0;
  uint32_t bytes = 0;
  uint32_t in_flight_bytes = 0;  // What the ack has left.
  uint32_t marks = 0;
  uint32_t samples = 0;
  base::Duration sum_of_samples{};
  base::Duration least_sample = base::Duration::max();
};

class RailWindow {
 public:
  // Whether a packet that took this long shows its path to be worse than the rail's others.
  static bool IsLate(const Path& path, base::Duration sample);

  void OnNews(Path& path, const RailNews& news, bool is_sprayed, base::Time now);

 private:
  bool HasOwnLaw(const Path& path, const RailNews& news, base::Time now);
  // `room` is the part of the allowance that queueing has left.
  double Growth(const Path& path, double marked, double room, base::Time now) const;
  // `sample` is the ack's mean round trip, or zero if it gave none.
  double NextWindow(const Path& path, const RailNews& news, base::Duration sample, base::Time now);

  base::Time marks_matter_until_;
  base::Time calm_since_;  // After an overflow.
  base::Time last_cut_;
  double marked_share_ = 0;  // Of about the last window.
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_RAIL_WINDOW_H_
