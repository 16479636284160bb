// A write that its initiator has abandoned never lands after a later one.

#include <algorithm>

#include "block/rig.h"

namespace skua::block::test {
namespace {

class FenceTest : public Rig {
 protected:
  void SetUp() override {
    disk_.is_stuck = true;
    disk_.options.depth = 2;
    Serve(/*shards=*/2);
  }

  void Discard(RawInitiator& raw, size_t shard, uint64_t initiator, uint64_t generation) {
    const uint64_t before = Figure("open_requests") + Figure("refused");
    ASSERT_TRUE(raw.Send(*AddressOfShard(address(), shard), {.command = Command::kDiscard,
                                                             .length = 1,
                                                             .tag = ++tag_,
                                                             .volume = disk_.options.id,
                                                             .initiator = initiator,
                                                             .generation = generation}));
    StepUntil([&] { return Figure("open_requests") + Figure("refused") > before; });
  }

  Disk& disk_ = AddDisk();
  uint64_t tag_ = 0;
};

TEST_F(FenceTest, ItHoldsAcrossAddressesAndShardsWhileTheOldConnectionLives) {
  RawInitiator& before = raws_.emplace_back();
  RawInitiator& after = raws_.emplace_back();
  for (int i = 0; i < 3; ++i) Discard(before, 0, 77, 0);
  Discard(after, 1, 77, 1);
  EXPECT_EQ(disk_.held.size(), 2U);
  disk_.PerformAny();
  StepUntil([&] { return before.AnswerTo(3) == Status::kSuperseded; });
  EXPECT_EQ(disk_.held.size(), 1U);
  disk_.is_stuck = false;
  StepUntil([&] { return after.AnswerTo(4) == Status::kOk; });
}

TEST_F(FenceTest, AWriteThatArrivesAfterItsSuccessorIsDropped) {
  RawInitiator& late = raws_.emplace_back();
  Discard(raws_.emplace_back(), 1, 77, 1);
  Discard(late, 0, 77, 0);
  StepUntil([&] { return late.AnswerTo(2) == Status::kSuperseded; });
  EXPECT_EQ(disk_.held.size(), 1U);
}

TEST_F(FenceTest, AnInitiatorThatDoesNotNameItselfIsKnownByItsAddress) {
  Discard(raws_.emplace_back(), 0, 0, 0);
  const Address own = raws_.back().endpoint.address();
  raws_.clear();
  Discard(raws_.emplace_back(own), 1, 0, 0);
  EXPECT_EQ(disk_.held.size(), 1U);
  disk_.is_stuck = false;
  StepUntil([&] { return raws_.back().AnswerTo(2) == Status::kOk; });
}

TEST_F(FenceTest, OtherVolumesDoNotWait) {
  const Disk& healthy = AddDisk("healthy");
  Serve(/*shards=*/2);
  Discard(raws_.emplace_back(), 0, 77, 0);
  RawInitiator& after = raws_.emplace_back();
  Discard(after, 1, 77, 1);
  for (const Command command : {Command::kDescribe, Command::kFlush}) {
    ASSERT_TRUE(after.Send(*AddressOfShard(address(), 1), {.command = command,
                                                           .tag = ++tag_,
                                                           .volume = healthy.options.id,
                                                           .initiator = 77,
                                                           .generation = 1}));
    StepUntil([&] { return after.AnswerTo(tag_) == Status::kOk; });
  }
  EXPECT_EQ(disk_.held.size(), 1U);
}

TEST_F(FenceTest, OtherInitiatorsDoNotWait) {
  Discard(raws_.emplace_back(), 0, 77, 0);
  Discard(raws_.emplace_back(), 0, 78, 1);
  EXPECT_EQ(disk_.held.size(), 2U);
}

// Each cell has one write open at a time, and each write has a higher number than the last. The
// target freezes until the initiator has given up, while the disk keeps what it has.
TEST_F(FenceTest, NumbersOnTheDiskOnlyRiseThroughSeededOutages) {
  constexpr size_t kCells = 8;
  constexpr size_t kCellBytes = size_t{100} << 10U;
  disk_.before_each = [&](const skua_blk_io& io) {
    EXPECT_GE(*static_cast<const uint8_t*>(io.data), disk_.contents[io.offset]);
  };
  initiator_options_.peer_timeout_ms = 40;
  initiator_options_.retry_ms = SKUA_ZERO;
  Client& client = NewClient();
  while (Describe(client).error != 0) continue;
  skua_blk_volume* volume = nullptr;
  ASSERT_EQ(skua_blk_volume_open(client.initiator, replies_.back().volumes.data(), &volume),
            SKUA_OK);
  std::minstd_rand random(7);
  const auto write_all = [&](uint8_t number) {
    replies_.clear();
    std::ranges::fill(lent_, number);
    for (size_t cell = 0; cell < kCells; ++cell) {
      Submit(volume, SKUA_BLK_WRITE, cell * kCellBytes, cell % 2 == 0 ? 512 : kCellBytes,
             lent_.data());
    }
  };
  const auto await_all = [&] {
    for (const Reply& reply : replies_) Await(reply);
    return std::ranges::count(replies_, 0, &Reply::error) == kCells;
  };
  for (uint8_t number = 1; number < 24; number += 2) {
    disk_.is_stuck = true;
    write_all(number);
    for (size_t steps = random() % 20; steps != 0; --steps) Step();
    for (Shard& shard : shards_) shard.is_frozen = true;
    ASSERT_FALSE(await_all());
    write_all(number + 1);
    for (Shard& shard : shards_) {
      shard.is_frozen = false;
      StepFor(milliseconds(random() % 10));
    }
    disk_.is_stuck = false;
    while (!await_all()) write_all(number + 1);
    StepUntil([&] { return disk_.held.empty(); });
    for (size_t cell = 0; cell < kCells; ++cell)
      EXPECT_EQ(disk_.contents[cell * kCellBytes], number + 1);
  }
}

}  // namespace
}  // namespace skua::block::test
