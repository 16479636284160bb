// How often a worker that has neighbours looks at its links.
//
// A look can be a system call, which takes as long as a message to a neighbour does. So while the
// rings are busy, links that have been silent are looked at less often: once in a 64th of their
// silence, and at least every 16 µs. If every peer is a neighbour, only a newcomer can be waiting,
// and the bound is 100 µs. Links with traffic are looked at in every poll.

#ifndef SKUA_MESSAGE_LINK_PACER_H_
#define SKUA_MESSAGE_LINK_PACER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::message {

class LinkPacer {
 public:
  // `link_frames` is all that the links have ever sent and received. A poll that has taken frames
  // from a ring leaves the look to a later one if it can, so that its reply goes first.
  bool IsDue(bool rings_had_frames, uint64_t link_frames, base::Time now) {
    if (rings_had_frames) rings_busy_ = now;
    return link_frames != link_frames_ ||
           now >= due_ + (rings_had_frames ? gap_ : base::Duration());
  }

  void OnLook(uint64_t link_frames, bool has_remote_peers, base::Time now) {
    if (link_frames != link_frames_) links_busy_ = now;
    link_frames_ = link_frames;
    const base::Duration longest = has_remote_peers ? kLongestGap : kLongestGapAmongNeighbours;
    gap_ = now - rings_busy_ > kRingsQuiet ? base::Duration()
                                           : std::min((now - links_busy_) / 64, longest);
    due_ = now + gap_;
  }

  // A link may be what ends the sleep.
  void OnSleep() { due_ = {}; }

 private:
  static constexpr base::Duration kLongestGap = std::chrono::microseconds(8);
  static constexpr base::Duration kLongestGapAmongNeighbours = std::chrono::microseconds(50);
  static constexpr base::Duration kRingsQuiet = std::chrono::microseconds(100);

  base::Time due_;
  base::Duration gap_{};
  uint64_t link_frames_ = 0;
  base::Time rings_busy_;
  base::Time links_busy_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_LINK_PACER_H_
