#include "packet/protection/session.h"

#include <set>

#include "core/lab.h"

namespace skua::test {
namespace {

using wire::kPacketsPerKey;
using wire::PacketType;

class Sessions : public testing::Test {
 protected:
  Content Seal(PacketType type = PacketType::kData) {
    Content packet(wire::kHeaderBytes + 8 + wire::kTagBytes);
    sender_.Seal(context_, wire::Header{.version_and_type = wire::VersionAndType(type)},
                 std::span(packet).first(wire::kHeaderBytes + 8), {});
    return packet;
  }
  bool Opens(const Content& packet) { return !receiver_.Open(context_, packet).empty(); }

  base::Counters counters_;
  packet::KeyContext context_{{}, counters_};
  packet::Session sender_{context_, {TestKey(1), TestKey(2)}};
  packet::Session receiver_{context_, {TestKey(2), TestKey(1)}};
};

TEST_F(Sessions, FollowManyChangesOfKeyAndTheWrapOfTheCountOnTheWire) {
  std::set<Content> bodies;
  ASSERT_TRUE(Opens(Seal()));
  for (uint64_t turn = 0; turn < 300; ++turn) {
    sender_.SkipForTest(kPacketsPerKey - 3);
    const Content before_last = Seal();
    const Content last = Seal();
    const Content first = Seal();
    bodies.emplace(first.begin() + wire::kHeaderBytes, first.end());
    ASSERT_TRUE(Opens(before_last)) << turn;
    if (turn % 3 == 0) sender_.Rest();
    if (turn % 5 == 0) receiver_.Rest();
    if (turn % 2 == 0) {
      ASSERT_TRUE(Opens(first) && Opens(last)) << turn;
    } else {
      ASSERT_TRUE(Opens(last) && Opens(first)) << turn;
    }
    ASSERT_FALSE(Opens(first) || Opens(last)) << turn;
  }
  EXPECT_EQ(counters_[Count::kRekeys], 300U);
  EXPECT_EQ(bodies.size(), 300U);
}

TEST_F(Sessions, AForgedCountMovesNothing) {
  ASSERT_TRUE(Opens(Seal()));
  const Content packet = Seal();
  for (const uint64_t count : {uint64_t{9000}, kPacketsPerKey, 5 * kPacketsPerKey}) {
    Content forged = packet;
    base::Store(forged.data(), static_cast<uint32_t>(count));
    EXPECT_FALSE(Opens(forged));
  }
  EXPECT_EQ(counters_[Count::kDropAuthentication], 3U);
  EXPECT_TRUE(Opens(packet));
}

TEST_F(Sessions, TakeNoReplayAcrossARest) {
  const std::vector<Content> old = {Seal(), Seal(PacketType::kProbe), Seal()};
  for (const Content& packet : old) ASSERT_TRUE(Opens(packet));
  receiver_.Rest();
  for (const PacketType next : {PacketType::kProbe, PacketType::kData}) {
    EXPECT_TRUE(Opens(Seal(next)));
    for (const Content& packet : old) EXPECT_FALSE(Opens(packet));
  }
  EXPECT_EQ(counters_[Count::kDropReplay], 6U);
}

TEST(ReplayWindow, AgreesWithASet) {
  constexpr uint64_t kRemembered = packet::ReplayWindow::kCounts - 64;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    base::Random random(seed);
    const uint64_t start = 20'000 + (seed % 2 == 0 ? 32 : random.Below(64));
    uint64_t end = start;
    packet::ReplayWindow window(end);
    std::set<uint64_t> seen;
    for (size_t step = 0; step < 5000; ++step) {
      const uint64_t reach = random.Chance(0.95) ? 100 : 10'000;
      const uint64_t count = random.Chance(0.3) ? end : end + random.Below(2 * reach) - reach;
      const bool is_fresh = count >= start && count + kRemembered >= end && !seen.contains(count);
      ASSERT_EQ(window.IsFresh(count, end), is_fresh) << "seed " << seed << ", step " << step;
      if (!is_fresh) continue;
      count == end ? window.AddNext(end) : window.Add(count, end);
      seen.insert(count);
      end = std::max(end, count + 1);
    }
  }
}

}  // namespace
}  // namespace skua::test
