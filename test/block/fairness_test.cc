// What one initiator or one volume can hold, and that the others go on meanwhile.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstdlib>
#include <set>

#include "block/rig.h"

namespace skua::block::test {
namespace {

using FairnessTest = Rig;

TEST_F(FairnessTest, AStuckVolumeHoldsUpNoOtherOfTheSameInitiator) {
  for (const char* name : {"a", "b", "c", "d", "e"}) AddDisk(name).is_stuck = true;
  AddDisk("healthy");
  Serve();
  Client& client = NewClient();
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    skua_blk_volume* volume = Open(client, name);
    for (size_t i = 0; i < 2 * kMaxDepth; ++i) {
      Submit(volume, *name == 'a' ? SKUA_BLK_READ : SKUA_BLK_WRITE, 0, kMiB, lent_.data());
    }
  }
  StepUntil([&] { return Figure("at_disk") == 40; });
  skua_blk_volume* healthy = Open(client, "healthy");
  Bytes data(kMiB);
  for (const unsigned operation : {SKUA_BLK_WRITE, SKUA_BLK_READ}) {
    EXPECT_EQ(Run(healthy, operation, 0, kMiB, data.data()), 0);
  }
  EXPECT_EQ(Figure("buffer_bytes", "b"), 8 * kMiB);
}

TEST_F(FairnessTest, AVolumeThatHasGoneStartsNoSearchThatStopsTheOthers) {
  AddDisk("stuck").is_stuck = true;
  AddDisk("gone");
  AddDisk("healthy");
  Serve();
  address_ = "localhost:" + std::to_string(address().port());
  initiator_options_.flags = SKUA_BLK_FOLLOW_NAME;
  Client& client = NewClient();
  const std::array volumes = {Open(client, "stuck"), Open(client, "gone"), Open(client, "healthy")};
  ASSERT_EQ(skua_blk_target_remove(shards_[0].target, "gone"), SKUA_OK);
  Submit(volumes[0], SKUA_BLK_FLUSH);
  EXPECT_EQ(Run(volumes[1], SKUA_BLK_FLUSH), ESTALE);
  EXPECT_EQ(Run(volumes[2], SKUA_BLK_FLUSH), 0);
}

TEST_F(FairnessTest, InitiatorsTakeTurnsAtABusyDisk) {
  Disk& disk = AddDisk();
  disk.options.depth = 4;
  disk.is_stuck = true;
  Serve();
  skua_blk_volume* greedy = Open(NewClient());
  skua_blk_volume* modest = Open(NewClient());
  for (size_t i = 0; i < kMaxDepth; ++i) Submit(greedy, SKUA_BLK_READ, 0, 512, lent_.data());
  StepUntil([&] { return Figure("open_requests") == kMaxDepth; });
  Submit(modest, SKUA_BLK_FLUSH);
  StepUntil([&] { return Figure("open_requests") == kMaxDepth + 1; });
  EXPECT_EQ(disk.held.size(), 4U);
  for (int i = 0; i < 2; ++i) disk.PerformAny();
  Step();
  EXPECT_EQ(disk.held.back()->operation, SKUA_BLK_FLUSH);
}

TEST_F(FairnessTest, AnInitiatorThatVanishesHoldsABoundedShareAndThenNothing) {
  AddDisk();
  target_options_.peer_timeout_ms = 700;
  Serve();
  Client& greedy = NewClient();
  skua_blk_volume* volume = Open(greedy);
  for (size_t i = 0; i < kMaxDepth; ++i) {
    Submit(volume, i % 2 == 0 ? SKUA_BLK_READ : SKUA_BLK_WRITE, 0, kMiB, lent_.data());
  }
  StepUntil([&] { return Figure("open_requests") > 400; });
  greedy.is_frozen = true;
  EXPECT_LE(Figure("buffer_bytes"), 8 * kMiB);
  Bytes block(4096);
  EXPECT_EQ(Run(Open(NewClient()), SKUA_BLK_WRITE, 0, block.size(), block.data()), 0);
  StepUntil([&] { return Figure("open_requests") == 0; });
  EXPECT_EQ(Figure("buffer_bytes"), 0U);
  EXPECT_THAT(log_, testing::HasSubstr("is gone: the peer did not answer"));
}

TEST_F(FairnessTest, AThousandInitiatorsAreServedWhileHalfOfThemDie) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur < 2000) {
    GTEST_SKIP() << "it needs 2,000 descriptors";
  }
  Disk& disk = AddDisk();
  disk.is_stuck = true;
  Serve();
  RawInitiator& host = raws_.emplace_back();
  std::vector<Endpoint> endpoints;
  for (uint64_t i = 0; i < 1000; ++i) {
    const Request discard = {
        .command = Command::kDiscard, .length = 1, .tag = i, .volume = disk.options.id};
    endpoints.push_back(*host.worker.OpenEndpoint());
    ASSERT_EQ(
        endpoints.back().Request(address(), kRequestHandler, Encode(discard), {}, {.quiet = true}),
        Error::kNone);
  }
  StepUntil([&] { return Figure("open_requests") == 1000; });
  while (endpoints.size() > 500) endpoints.pop_back();
  disk.is_stuck = false;
  for (uint64_t i = 0; i < endpoints.size(); ++i) {
    std::optional<Completion> answer;
    StepUntil([&] { return (answer = endpoints[i].Peek(i)).has_value(); });
    ASSERT_EQ(StatusOf(answer.value_or(Completion{.data = 1}).data), Status::kOk);
  }
}

TEST_F(FairnessTest, RequestsBeyondTheDepthAreRefusedAndNotHeld) {
  Disk& disk = AddDisk();
  disk.is_stuck = true;
  Serve();
  RawInitiator& raw = raws_.emplace_back();
  Request flush = {.command = Command::kFlush, .volume = disk.options.id};
  StepUntil([&] { return raw.Send(address(), flush) && flush.tag++ == kMaxDepth; });
  StepUntil([&] { return raw.AnswerTo(kMaxDepth) == Status::kTooDeep; });
  EXPECT_EQ(Figure("open_requests"), kMaxDepth);

  // Nor does a new generation for each request get round the limit.
  flush.initiator = 1;
  StepUntil([&] { return raw.Send(address(), flush) && (++flush.tag, ++flush.generation == 100); });
  StepUntil([&] { return raw.AnswerTo(flush.tag - 1) == Status::kTooDeep; });
  EXPECT_LT(Figure("open_requests"), kMaxDepth + 10);
}

TEST_F(FairnessTest, AllIoIsInTheHostsSlabsAndWaitsForOne) {
  struct Slabs {
    size_t most = 0;
    std::set<char*> lent;
  } slabs;
  target_options_.slab_user = &slabs;
  target_options_.allocate_slab = [](void* user) -> void* {
    Slabs& own = *static_cast<Slabs*>(user);
    if (own.lent.size() == own.most) return nullptr;
    return *own.lent.insert(static_cast<char*>(std::aligned_alloc(4096, SKUA_BLK_SLAB_BYTES)))
                .first;
  };
  target_options_.free_slab = [](void* user, void* slab) {
    static_cast<Slabs*>(user)->lent.erase(static_cast<char*>(slab));
    std::free(slab);
  };
  AddDisk("disk", 4 * kMiB, 4096).before_each = [&](const skua_blk_io& io) {
    const auto place = static_cast<size_t>(static_cast<char*>(io.data) - *slabs.lent.begin());
    EXPECT_LE(place + io.length, SKUA_BLK_SLAB_BYTES);
  };
  Serve();
  skua_blk_volume* volume = Open(NewClient());
  replies_.clear();
  for (size_t i = 0; i < 60; ++i) {
    Submit(volume, i % 2 == 0 ? SKUA_BLK_READ : SKUA_BLK_WRITE, i, kMiB >> (i % 15), lent_.data());
  }
  StepUntil([&] { return Figure("open_requests") == 60; });
  EXPECT_EQ(Figure("at_disk"), 0U);
  skua_blk_volume* other = Open(NewClient());
  const Reply& modest = Submit(other, SKUA_BLK_READ, 0, 1, lent_.data());
  StepUntil([&] { return Figure("open_requests") == 61; });
  slabs.most = 1;
  Await(modest);
  EXPECT_LT(Figure("reads") + Figure("writes"), 10U);
  for (const Reply& reply : replies_) EXPECT_EQ(Await(reply).error, 0);
  Stop();
  EXPECT_TRUE(slabs.lent.empty());
}

}  // namespace
}  // namespace skua::block::test
