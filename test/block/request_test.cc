// What requests do to a volume, and how they fail.

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <thread>

#include "block/rig.h"

namespace skua::block::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr uint32_t kHole = SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO;

class EveryDiskTest : public Rig, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    target_options_.device = initiator_options_.device = "udp:lo,loss=1%";
    const std::string& kind = GetParam();
    Disk& disk = AddDisk("disk", 4 * kMiB, kind == "Sectors" ? 512 : kind == "Large" ? 65536 : 1);
    disk.is_instant = kind == "Large";
    if (kind == "Memory") disk.options.memory = disk.contents.data();
    Serve(/*shards=*/2);
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryDiskTest, testing::Values("Memory", "Bytes", "Sectors", "Large"),
                         [](const auto& each) { return each.param; });

TEST_P(EveryDiskTest, WritesAndDiscardsOfAnyShapeReadBack) {
  skua_blk_volume* volume = Open(NewClient());
  Bytes model = disks_[0].contents;
  std::minstd_rand random(1);
  const auto near_a_boundary = [&] {
    return random() % 3 * (random() % 2 == 0 ? 512 : 65536) +
           std::array{0, 0, 1, 511, 700}[random() % 5];
  };
  for (size_t round = 0; round < 150; ++round) {
    const size_t offset = near_a_boundary();
    const size_t length = near_a_boundary() + (round % 50 == 0 ? 2 * kMiB : 0);
    const bool discards = round % 3 == 1;
    Bytes data = discards ? Bytes(length) : Noise(length, round);
    ASSERT_EQ(Run(volume, discards ? SKUA_BLK_DISCARD : SKUA_BLK_WRITE, offset, length, data.data(),
                  round % 2),
              0);
    std::ranges::copy(data, &model[offset]);
    ASSERT_TRUE(disks_[0].contents == model) << length << " at " << offset;
    const size_t from = near_a_boundary();
    ASSERT_EQ(Run(volume, SKUA_BLK_READ, from, length, data.data()), 0);
    ASSERT_TRUE(std::equal(data.begin(), data.end(), &model[from]));
  }
}

TEST_P(EveryDiskTest, NeighboursInOneBlockKeepEachOthersBytesAcrossShards) {
  constexpr size_t kEach = 1300;  // More than the protocol lets one have open.
  const std::array volumes = {Open(NewClient("/0")), Open(NewClient("/1")), Open(NewClient())};
  Bytes written = Noise(disks_[0].contents.size(), 1);
  size_t offset = 0;
  replies_.clear();
  for (size_t i = 0; i < 3 * kEach; ++i) {
    const size_t length = std::array{100, 412, 1024, 7, 1529}[i % 5];
    Submit(volumes.at(i % 3), SKUA_BLK_WRITE, offset, length, &written[offset]);
    offset += length;
  }
  for (const Reply& reply : replies_) ASSERT_EQ(Await(reply).error, 0);
  EXPECT_TRUE(std::equal(written.data(), &written[offset], disks_[0].contents.begin()));
  StepUntil([&] { return Figure("open_requests") == 0; });
  EXPECT_EQ(Figure("buffer_bytes"), 0U);
  EXPECT_EQ(Figure("written_bytes"), offset);
}

TEST_P(EveryDiskTest, ExtentsBeginAndEndWithTheRequest) {
  skua_blk_volume* volume = Open(NewClient());
  disks_[0].contents[9000] = disks_[0].contents[13000] = 1;
  EXPECT_THAT(Await(Submit(volume, SKUA_BLK_EXTENTS, 100, 99'900)).extents,
              ElementsAre(Pair(8092, kHole), Pair(8192, 0), Pair(83'616, kHole)));
  EXPECT_THAT(Await(Submit(volume, SKUA_BLK_EXTENTS, 9001, 1)).extents, ElementsAre(Pair(1, 0)));
  for (size_t at = 0; at < 4 * kMiB; at += 8192) disks_[0].contents[at] = 1;
  EXPECT_EQ(Await(Submit(volume, SKUA_BLK_EXTENTS, 0, 4 * kMiB)).extents.size(), kMaxExtents);
}

TEST_P(EveryDiskTest, AHostThatSleepsWheneverItMayMissesNothing) {
  const std::array volumes = {Open(NewClient("/0")), Open(NewClient("/1"))};
  for (int step = 0; step < 100; ++step) Step();
  replies_.clear();
  for (size_t i = 0; i < 600; ++i) {
    Submit(volumes.at(i % 2), SKUA_BLK_WRITE, i, i % 7 == 0 ? 100'000 : 100, lent_.data());
  }
  for (const Shard& shard : shards_) skua_blk_target_poll(shard.target);
  EXPECT_EQ(skua_blk_initiator_prepare_sleep(clients_.front().initiator), 0);
  while (!std::ranges::all_of(replies_, &Reply::has_ended)) {
    while (!disks_[0].held.empty()) disks_[0].PerformAny();
    ASSERT_TRUE(Sleep());
    Step();
  }
  EXPECT_EQ(std::ranges::count(replies_, 0, &Reply::error), 600);
}

using RequestTest = Rig;

TEST_F(RequestTest, AWholeBlockIsNotUndoneByAPartialWriteToIt) {
  Disk& disk = AddDisk("disk", kMiB, 512);
  Serve(/*shards=*/2);
  const std::array volumes = {Open(NewClient("/0")), Open(NewClient("/1"))};
  for (uint8_t round = 1; round < 100; ++round) {
    Bytes data(512, round);
    const Reply& part = Submit(volumes.at(round % 2), SKUA_BLK_WRITE, 3, 1, data.data());
    for (int step = 0; step < round % 4; ++step) Step();
    ASSERT_EQ(Run(volumes.at(1 - round % 2), SKUA_BLK_WRITE, 0, 512, data.data()), 0);
    ASSERT_EQ(Await(part).error, 0);
    ASSERT_TRUE(std::equal(data.begin(), data.end(), disk.contents.begin()));
  }
}

TEST_F(RequestTest, AVectorOfAnyLengthIsCutAndJoined) {
  Disk& disk = AddDisk();
  Serve();
  skua_blk_volume* volume = Open(NewClient());
  Bytes data = Noise(3 * kMiB, 1);
  std::vector<iovec> buffers;
  for (size_t at = 0; at < data.size(); at += buffers.back().iov_len) {
    buffers.push_back({&data[at], std::min(buffers.size() % 3 * 333, data.size() - at)});
  }
  Reply reply;
  const skua_blk_request request = {
      sizeof request, SKUA_BLK_WRITE, 0,           5,     data.size() - 9,
      buffers.data(), buffers.size(), Reply::Take, &reply};
  ASSERT_EQ(skua_blk_submit(volume, &request), SKUA_OK);
  buffers.assign(buffers.size(), {});
  EXPECT_EQ(skua_blk_volume_close(volume), SKUA_ERROR_BUSY);
  ASSERT_EQ(Await(reply).error, 0);
  std::fill(data.end() - 9, data.end(), 0);
  EXPECT_TRUE(std::equal(data.begin(), data.end(), &disk.contents[5]));
  EXPECT_EQ(skua_blk_volume_close(volume), SKUA_OK);
}

TEST_F(RequestTest, AMistakenRequestIsRefusedAtOnce) {
  AddDisk();
  Serve();
  skua_blk_volume* volume = Open(NewClient());
  const iovec buffer = {lent_.data(), 10};
  for (const skua_blk_request& request : std::initializer_list<skua_blk_request>{
           {sizeof(skua_blk_request), SKUA_BLK_READ, 0, 0, 11, &buffer, 1, Reply::Take},
           {sizeof(skua_blk_request), SKUA_BLK_READ, SKUA_BLK_FUA, 0, 1, &buffer, 1, Reply::Take},
           {sizeof(skua_blk_request), SKUA_BLK_READ, 0, 0, 1, &buffer, 1, nullptr},
           {sizeof(skua_blk_request), SKUA_BLK_FLUSH, 0, 0, 1, nullptr, 0, Reply::Take},
           {sizeof(skua_blk_request), 5, 0, 0, 0, nullptr, 0, Reply::Take},
           {0, SKUA_BLK_FLUSH, 0, 0, 0, nullptr, 0, Reply::Take}}) {
    EXPECT_EQ(skua_blk_submit(volume, &request), SKUA_ERROR_INVALID_ARGUMENT);
  }
  EXPECT_EQ(Run(volume, SKUA_BLK_READ, UINT64_MAX, 2, lent_.data()), EINVAL);
  EXPECT_EQ(Run(volume, SKUA_BLK_DISCARD, 4 * kMiB, 1), EINVAL);
}

TEST_F(RequestTest, AMalformedRequestFailsAloneAndTouchesNothing) {
  Disk& disk = AddDisk();
  Serve();
  RawInitiator& raw = raws_.emplace_back();
  std::ranges::fill(lent_, 1);
  uint64_t tag = 0;
  const auto status_of = [&](Request request, size_t payload_bytes = 0) {
    request.tag = ++tag;
    request.volume += disk.options.id;
    const iovec payload = {lent_.data(), payload_bytes};
    EXPECT_TRUE(raw.Send(address(), request, {&payload, 1}));
    StepUntil([&] { return raw.AnswerTo(tag).has_value(); });
    return raw.AnswerTo(tag);
  };
  EXPECT_EQ(
      status_of({.command = Command::kWrite, .length = 100'000, .offset = 4 * kMiB - 1}, 100'000),
      Status::kPastEnd);
  EXPECT_THAT(log_,
              HasSubstr("volume disk: a write of 100000 bytes at 4194303 failed: the request"));
  EXPECT_EQ(status_of({.command = Command::kRead, .length = 2, .offset = UINT64_MAX}),
            Status::kPastEnd);
  EXPECT_EQ(status_of({.command = Command::kWrite, .length = 5}, 6), Status::kBadRequest);
  EXPECT_EQ(status_of({.command = Command::kRead, .length = kMiB + 1}), Status::kBadRequest);
  EXPECT_EQ(status_of({.command = Command::kRead, .flags = kDurable}), Status::kBadRequest);
  EXPECT_EQ(status_of({.command = static_cast<Command>(99)}), Status::kUnsupported);
  EXPECT_EQ(status_of({.version = 2}), Status::kBadVersion);
  EXPECT_EQ(status_of({.command = Command::kWrite, .length = 5, .volume = 1}, 5),
            Status::kWrongVolume);
  EXPECT_EQ(status_of({.command = Command::kExtents}), Status::kOk);
  EXPECT_TRUE(disk.contents == Bytes(4 * kMiB));
}

TEST_F(RequestTest, NothingIsAnsweredBeforeTheDiskHasDoneIt) {
  Disk& disk = AddDisk();
  disk.is_stuck = true;
  Serve();
  skua_blk_volume* volume = Open(NewClient());
  const Reply& write = Submit(volume, SKUA_BLK_WRITE, 0, 4096, lent_.data());
  const Reply& flush = Submit(volume, SKUA_BLK_FLUSH);
  StepUntil([&] { return disk.held.size() == 2; });
  EXPECT_EQ(Run(volume, SKUA_BLK_READ), 0);  // Of nothing, so it passes both.
  EXPECT_FALSE(write.has_ended || flush.has_ended);
  disk.write_error = EDQUOT;
  disk.is_stuck = false;
  EXPECT_EQ(Await(write).error, ENOSPC);
  EXPECT_EQ(Await(flush).error, 0);
  EXPECT_EQ(Figure("disk_errors"), 1U);
}

TEST_F(RequestTest, ADurableWriteToMemoryIsFlushed) {
  Disk& disk = AddDisk();
  disk.options.memory = disk.contents.data();
  std::vector<uint64_t> operations;
  disk.before_each = [&](const skua_blk_io& io) { operations.push_back(io.operation); };
  Serve();
  skua_blk_volume* volume = Open(NewClient());
  for (const unsigned flags : {0U, SKUA_BLK_FUA}) {
    ASSERT_EQ(Run(volume, SKUA_BLK_WRITE, 0, kMiB, lent_.data(), flags), 0);
  }
  EXPECT_THAT(operations, ElementsAre(SKUA_BLK_FLUSH));
}

TEST_F(RequestTest, ClosingAnInitiatorEndsEachRequestOnce) {
  AddDisk().is_stuck = true;
  Serve();
  Client& client = NewClient();
  skua_blk_volume* volume = Open(client);
  replies_.clear();
  for (int i = 0; i < 2000; ++i) Submit(volume, SKUA_BLK_READ, 0, 512, lent_.data());
  StepUntil([&] { return Figure("open_requests") == kMaxDepth; });
  skua_blk_initiator_close(std::exchange(client.initiator, nullptr));
  EXPECT_EQ(std::ranges::count(replies_, ECANCELED, &Reply::error), 2000);
}

TEST_F(RequestTest, ShardsOnThreadsShareTheBlocksOfAVolume) {
  Disk& disk = AddDisk("disk", kMiB, 512);
  disk.is_instant = true;
  Serve(/*shards=*/2);
  const std::array volumes = {Open(NewClient("/0")), Open(NewClient("/1"))};
  std::atomic<bool> is_over = false;
  std::vector<std::thread> threads;
  for (Shard& shard : shards_) {
    shard.is_frozen = true;
    threads.emplace_back([&] {
      for (; !is_over; std::this_thread::yield()) skua_blk_target_poll(shard.target);
    });
  }
  Bytes written = Noise(200'000, 1);
  replies_.clear();
  for (size_t at = 0; at < written.size(); at += 100) {
    Submit(volumes.at(at / 100 % 2), SKUA_BLK_WRITE, at, 100, &written[at]);
  }
  for (const Reply& reply : replies_) EXPECT_EQ(Await(reply).error, 0);
  is_over = true;
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(std::equal(written.begin(), written.end(), disk.contents.begin()));
}

}  // namespace
}  // namespace skua::block::test
