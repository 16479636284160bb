// How long a link waits for a look while the rings are busy.

#include "message/link_pacer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>

namespace skua::message {
namespace {

struct PacedTraffic {
  bool has_remote_peers = true;
  bool rings_busy = true;
  bool links_busy = false;
};

// Polls once in each microsecond, and returns the longest time between two looks, in microseconds.
int64_t LongestWaitForALook(PacedTraffic traffic) {
  LinkPacer pacer;
  uint64_t link_frames = 0;
  int64_t longest = 0;
  for (int64_t us = 0, looked = 0; us < 20'000; ++us) {
    const base::Time now(std::chrono::seconds(1) + std::chrono::microseconds(us));
    if (traffic.links_busy) ++link_frames;
    longest = std::max(longest, us - looked);
    if (!pacer.IsDue(traffic.rings_busy, link_frames, now)) continue;
    pacer.OnLook(link_frames, traffic.has_remote_peers, now);
    looked = us;
  }
  return longest;
}

TEST(LinkPacer, LeavesASilentLinkLongerIfNoPeerUsesIt) {
  EXPECT_EQ(LongestWaitForALook({}), 16);
  EXPECT_EQ(LongestWaitForALook({.has_remote_peers = false}), 100);
}

TEST(LinkPacer, LooksInEveryPollIfTheLinkIsBusyOrTheRingsAreNot) {
  EXPECT_EQ(LongestWaitForALook({.has_remote_peers = false, .links_busy = true}), 1);
  EXPECT_EQ(LongestWaitForALook({.has_remote_peers = false, .rings_busy = false}), 1);
}

}  // namespace
}  // namespace skua::message
