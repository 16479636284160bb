// A packet that is checked while the one before it is placed is judged as it would be alone.

#include "packet/protection/look_ahead.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace skua::test {
namespace {

TEST(LookAhead, OpensExactlyTheIntactPacketsOfABurst) {
  constexpr std::array<size_t, 6> kSizes = {1472, 1472, 8972, 100, 300, 1472};
  constexpr unsigned kSubsets = 1U << kSizes.size();
  packet::LookAhead look_ahead;
  // Every choice of the packets that are damaged, and of those whose payload is placed.
  for (unsigned choice = 0; choice < kSubsets * kSubsets; ++choice) {
    const auto is_damaged = [&](size_t i) { return (choice >> i & 1U) != 0; };
    const auto is_placed = [&](size_t i) { return (choice / kSubsets >> i & 1U) != 0; };
    std::array<std::vector<std::byte>, kSizes.size()> datagrams;
    std::array<link::Incoming, kSizes.size()> frames{};
    for (size_t i = 0; i < frames.size(); ++i) {
      datagrams[i].assign(kSizes[i], static_cast<std::byte>(i + 1));
      wire::Seal(wire::Header{}, datagrams[i]);
      if (is_damaged(i)) datagrams[i][choice % kSizes[i]] ^= std::byte{1};
      frames[i].payload = datagrams[i];
    }
    for (size_t i = 0; i < frames.size(); ++i) {
      ASSERT_EQ(look_ahead.Open(frames[i], frames.data() + frames.size()), !is_damaged(i))
          << choice << " " << i;
      if (is_damaged(i) || !is_placed(i)) continue;
      std::vector<std::byte> placed(kSizes[i]);
      look_ahead.Place(placed.data(), datagrams[i]);
      ASSERT_EQ(placed, datagrams[i]);
    }
  }
}

}  // namespace
}  // namespace skua::test
