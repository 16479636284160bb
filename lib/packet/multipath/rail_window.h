// How what an ack says of one rail moves that rail's congestion window.
//
// A rail with one path is a path like any other. A sprayed one has one window for all its paths, so
// that follows their mean delay. Marks with little delay only change the path; with much, all paths
// are congested, and they cut the window.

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
  uint32_t marks = 0;
  uint32_t samples = 0;
  base::Duration sum_of_samples{};
  base::Duration least_sample = base::Duration::max();
};

class RailWindow {
 public:
  // Whether a packet that took this long shows its path to be worse than the rail's others.
  static bool IsLate(const Path& path, base::Duration sample);

  static void OnNews(Path& path, const RailNews& news, bool is_sprayed, base::Time now);
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_MULTIPATH_RAIL_WINDOW_H_
