// By what part of itself a congestion window changes in one round trip, once its queue has
// overflowed. These are pure functions: Congestion chooses among them and keeps the state.

#ifndef SKUA_PACKET_PATH_WINDOW_LAWS_H_
#define SKUA_PACKET_PATH_WINDOW_LAWS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::packet {

inline double Ratio(base::Duration part, base::Duration whole) {
  return static_cast<double>(part.count()) /
         static_cast<double>(std::max<int64_t>(whole.count(), 1));
}

// Delays are parts of the round trip through the full queue.
struct QueueLevel {
  double room() const { return depth - queueing; }

  double queueing;
  double depth;
};

// The part of its depth at which a shared queue starts to pull windows down.
inline constexpr double kSharedLevel = 0.1;

// Small windows gain most, so rivals converge.
inline double FairGrowth(double frames) { return 0.06 / std::pow(frames, 0.75); }

// The queue pulls every window down in proportion to its size, and a small window grows by more of
// itself than a large one. So the windows of one queue meet, even below a frame. The more senders
// there are, the higher the queue settles.
inline double ChangeWhenSharing(QueueLevel level, double frames) {
  const double pull = 0.6 * (level.queueing - level.depth * kSharedLevel);
  return FairGrowth(frames) - std::clamp(pull, -0.03, frames > 1 ? 0.25 : 0.5);
}

// A contender leaves this much room, so a queue with less than kFullRoom is the work of a rival.
inline constexpr double kContestRoom = 0.125;
inline constexpr double kFullRoom = 0.08;

// A rival that is cut leaves room, and a contender takes some of it. While the rival fills the rest
// the contender gives back a little, far more slowly than TCP grows. That evens out the shares.
inline double ChangeInContest(QueueLevel level, double frames) {
  const double spare = level.room() - kContestRoom;
  if (spare >= 0) return spare * (1 + 1 / std::sqrt(frames));
  // Windows so small may be many, and must not hold the queue full between them.
  if (frames < 2) return 0.6 * spare;
  return -std::max(std::clamp(frames / 128, 0.06, 0.09) / frames, 1.0 / 1024);
}

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_WINDOW_LAWS_H_
