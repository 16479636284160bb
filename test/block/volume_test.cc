// Which volume an initiator gets, with what rights, and what a restart does to that.

#include <gmock/gmock.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <future>

#include "block/rig.h"

namespace skua::block::test {
namespace {

using testing::HasSubstr;

class VolumeTest : public Rig {
 protected:
  ~VolumeTest() override {
    for (const std::string& path : key_files_) unlink(path.c_str());
  }

  std::vector<std::string> Names(Client& client) {
    Reply& reply = replies_.emplace_back();
    EXPECT_EQ(skua_blk_list(client.initiator, Reply::Take, &reply), SKUA_OK);
    std::vector<std::string> names;
    for (const skua_blk_volume_info& volume : Await(reply).volumes) names.emplace_back(volume.name);
    return names;
  }

  // Each digit stands for the key that repeats it.
  const char* DeviceWithKeys(std::string_view digits) {
    key_files_.push_back(testing::TempDir() + "skua-block-" + std::to_string(getpid()) +
                         std::string(digits));
    std::ofstream file(key_files_.back());
    for (const char digit : digits) file << std::string(63, digit) << "f\n";
    return devices_.emplace_back("udp:lo,key_file=" + key_files_.back()).c_str();
  }
  KeyId LastKey() const { return IdOf(ReadKeyFile(key_files_.back())->front()); }

  std::string Refusal(const skua_blk_export_options& options, size_t shard = 0) {
    skua_reason reason = {};
    EXPECT_NE(skua_blk_target_add(shards_[shard].target, &options, &reason), SKUA_OK);
    return reason.text;
  }

  std::vector<std::string> key_files_;
  std::deque<std::string> devices_;
};

TEST_F(VolumeTest, EachNameLeadsToItsOwnDisk) {
  AddDisk("first");
  Disk& second = AddDisk("second", kMiB, 4096);
  Serve();
  Client& client = NewClient();
  EXPECT_THAT(Names(client), testing::ElementsAre("first", "second"));
  EXPECT_EQ(Describe(client).volumes.at(0).id, disks_[0].options.id);
  EXPECT_EQ(Describe(client, "second").volumes.at(0).block_bytes, 4096U);
  uint8_t byte = 7;
  ASSERT_EQ(Run(Open(client, "second"), SKUA_BLK_WRITE, 0, 1, &byte), 0);
  EXPECT_EQ(disks_[0].contents[0], 0);
  EXPECT_EQ(second.contents[0], 7);
  EXPECT_EQ(Describe(client, "third").error, ENOENT);
  EXPECT_THAT(replies_.back().text,
              HasSubstr("no volume 'third' for this initiator; it has first, second"));
}

TEST_F(VolumeTest, TheMostVolumesAreListedAndServed) {
  for (int i = 0; i < SKUA_BLK_MAX_VOLUMES; ++i)
    AddDisk(std::string(59, 'v') + std::to_string(i), 1);
  Serve();
  EXPECT_THAT(Refusal(Disk("more").options), HasSubstr("1024 at most"));
  Client& client = NewClient();
  EXPECT_EQ(Names(client).size(), disks_.size());
  const std::vector<skua_blk_volume_info> all = replies_.back().volumes;
  replies_.clear();
  for (const skua_blk_volume_info& info : all) {
    skua_blk_volume* volume = nullptr;
    ASSERT_EQ(skua_blk_volume_open(client.initiator, &info, &volume), SKUA_OK);
    for (int i = 0; i < 10; ++i) Submit(volume, SKUA_BLK_READ, 0, 1, lent_.data());
  }
  for (const Reply& reply : replies_) ASSERT_EQ(Await(reply).error, 0);
}

TEST_F(VolumeTest, AMistakenExportIsRefusedWithItsReason) {
  Disk& disk = AddDisk();
  Serve(/*shards=*/2);
  EXPECT_THAT(Refusal(disk.options), HasSubstr("the name is taken"));
  EXPECT_THAT(Refusal(Disk("a b").options), HasSubstr("letters, digits"));
  EXPECT_THAT(Refusal(Disk("").options), HasSubstr("only the default"));
  EXPECT_THAT(Refusal(Disk("a", 1040, 520).options), HasSubstr("not a power of two"));
  EXPECT_THAT(Refusal(Disk("a", 513, 512).options), HasSubstr("not whole blocks"));
  Disk other("other");
  skua_blk_export_options options = other.options;
  options.id = disk.options.id;
  EXPECT_THAT(Refusal(options), HasSubstr("'disk' has the same identity"));
  options = other.options;
  options.flags |= SKUA_BLK_DEFAULT;
  EXPECT_THAT(Refusal(options), HasSubstr("'disk' is the default volume already"));
  ASSERT_EQ(skua_blk_target_add(shards_[0].target, &other.options, nullptr), SKUA_OK);
  other.options.size_bytes /= 2;
  EXPECT_THAT(Refusal(other.options, 1), HasSubstr("another shard has the volume"));
}

TEST_F(VolumeTest, AKeyGetsOnlyItsRights) {
  Disk& disk = AddDisk();
  target_options_.device = DeviceWithKeys("123");
  Serve();
  const auto client_with = [&](const char* digit, unsigned rights) -> Client& {
    initiator_options_.device = DeviceWithKeys(digit);
    disk.rights[LastKey()] = rights;
    return NewClient();
  };
  Client& writer = client_with("1", SKUA_ACCESS_READ | SKUA_ACCESS_WRITE);
  Client& reader = client_with("2", SKUA_ACCESS_READ);
  Client& stranger = client_with("3", 0);
  EXPECT_EQ(Run(Open(writer), SKUA_BLK_WRITE, 0, kMiB, lent_.data()), 0);
  EXPECT_NE(Describe(reader).volumes.at(0).flags & SKUA_BLK_READ_ONLY, 0U);
  EXPECT_EQ(Run(Open(reader), SKUA_BLK_READ, 0, kMiB, lent_.data()), 0);
  EXPECT_EQ(Run(Open(reader), SKUA_BLK_WRITE, 0, kMiB, lent_.data()), EROFS);
  EXPECT_THAT(log_, testing::ContainsRegex("the key [0-9a-f]{16} may not write to the volume"));
  EXPECT_EQ(Run(Open(reader), SKUA_BLK_DISCARD, 0, 1), EROFS);
  EXPECT_TRUE(Names(stranger).empty());
  EXPECT_EQ(Describe(stranger).error, EACCES);
  skua_blk_volume* guessed = nullptr;
  ASSERT_EQ(skua_blk_volume_open(stranger.initiator, &Describe(writer).volumes.at(0), &guessed),
            SKUA_OK);
  for (const unsigned operation : {SKUA_BLK_READ, SKUA_BLK_WRITE, SKUA_BLK_EXTENTS}) {
    EXPECT_EQ(Run(guessed, operation, 0, 1, lent_.data()), EACCES);
  }
  EXPECT_EQ(Figure("writes"), 1U);
}

TEST_F(VolumeTest, ARemovedVolumeFinishesWhatItHasAndGetsNoMore) {
  Disk& disk = AddDisk();
  disk.is_stuck = true;
  disk.options.depth = 2;
  Serve();
  Client& client = NewClient();
  skua_blk_volume* volume = Open(client);
  replies_.clear();
  for (int i = 0; i < 40; ++i) Submit(volume, SKUA_BLK_WRITE, 0, kMiB, lent_.data());
  StepUntil([&] { return disk.held.size() == 2; });
  const auto remove = [&] { return skua_blk_target_remove(shards_[0].target, "disk"); };
  EXPECT_EQ(remove(), SKUA_ERROR_BUSY);
  disk.is_stuck = false;
  StepUntil([&] { return remove() == SKUA_OK; });
  EXPECT_EQ(remove(), SKUA_ERROR_NO_MESSAGE);
  for (const Reply& reply : replies_) Await(reply);
  EXPECT_EQ(std::ranges::count(replies_, ESTALE, &Reply::error), 38);
  EXPECT_THAT(Describe(client).text, HasSubstr("no default volume"));
  ASSERT_EQ(skua_blk_target_add(shards_[0].target, &disk.options, nullptr), SKUA_OK);
  EXPECT_EQ(Run(volume, SKUA_BLK_FLUSH), 0);
}

TEST_F(VolumeTest, RequestsOutliveARestartAndOnlyANewEpochLosesWrites) {
  Disk& disk = AddDisk();
  Serve();
  Client& client = NewClient();
  const std::array volumes = {Open(client), Open(client)};
  const auto flush_after_restart = [&](uint64_t epoch) {
    disk.options.epoch = epoch;
    Serve();
    return Run(volumes[0], SKUA_BLK_FLUSH);
  };
  replies_.clear();
  for (int i = 0; i < 40; ++i) Submit(volumes[0], SKUA_BLK_WRITE, 0, kMiB, lent_.data());
  Await(replies_[0]);
  Serve();
  for (const Reply& reply : replies_) ASSERT_EQ(Await(reply).error, 0);
  EXPECT_EQ(flush_after_restart(1), 0);
  EXPECT_EQ(flush_after_restart(2), 0);
  EXPECT_EQ(Run(volumes[0], SKUA_BLK_WRITE, 0, 1, lent_.data()), 0);
  EXPECT_EQ(flush_after_restart(3), EIO);
  EXPECT_EQ(Run(volumes[0], SKUA_BLK_FLUSH), 0);
  EXPECT_EQ(Run(volumes[1], SKUA_BLK_FLUSH), EIO);
}

TEST_F(VolumeTest, ALossFailsEveryFlushThatIsOpenAndOutlivesAClose) {
  Disk& disk = AddDisk();
  Serve();
  Client& client = NewClient();
  skua_blk_volume* volume = Open(client);
  ASSERT_EQ(Run(volume, SKUA_BLK_WRITE, 0, 1, lent_.data()), 0);
  ++disk.options.epoch;
  Serve();
  ASSERT_EQ(Run(volume, SKUA_BLK_READ, 0, 1, lent_.data()), 0);
  ASSERT_EQ(skua_blk_volume_close(volume), SKUA_OK);
  volume = Open(client);
  const Reply& first = Submit(volume, SKUA_BLK_FLUSH);
  EXPECT_EQ(Run(volume, SKUA_BLK_FLUSH), EIO);
  EXPECT_EQ(Await(first).error, EIO);
  EXPECT_EQ(Run(Open(client), SKUA_BLK_FLUSH), 0);
}

TEST_F(VolumeTest, AWriteAcrossARestartHasTheEpochOfItsFirstPart) {
  Disk& disk = AddDisk();
  disk.is_stuck = true;
  disk.options.depth = 1;
  Serve();
  Bytes data(4 * kMiB);
  const Reply& write = Submit(Open(NewClient()), SKUA_BLK_WRITE, 0, data.size(), data.data());
  StepUntil([&] { return !disk.held.empty(); });
  disk.PerformAny();
  StepUntil([&] { return Figure("open_requests") == 3 && !disk.held.empty(); });
  size_t performed = 0;
  disk.before_each = [&](const skua_blk_io&) { ++performed; };
  disk.options.epoch = 2;
  Serve();
  EXPECT_EQ(performed, 1U);  // A closing target begins nothing.
  disk.is_stuck = false;
  EXPECT_EQ(Await(write).error, 0);
  EXPECT_EQ(write.epoch, 1U);
}

TEST_F(VolumeTest, AListOutlivesACleanRestart) {
  AddDisk();
  Serve();
  Client& client = NewClient();
  Open(client);
  Reply& reply = replies_.emplace_back();
  ASSERT_EQ(skua_blk_list(client.initiator, Reply::Take, &reply), SKUA_OK);
  skua_blk_initiator_poll(client.initiator);
  Serve();
  EXPECT_EQ(Await(reply).volumes.size(), 1U) << reply.text;
}

TEST_F(VolumeTest, AClosingTargetTurnsNoRequestAwayAsUnknown) {
  Disk& disk = AddDisk();
  Serve();
  RawInitiator& raw = raws_.emplace_back();
  const Request read = {.command = Command::kRead, .length = kMiB, .volume = disk.options.id};
  ASSERT_TRUE(raw.Send(address(), read));
  StepUntil([&] { return Figure("reads") == 1; });
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(raw.Send(address(), read));
  Stop();
  StepFor(milliseconds(10));
  std::array<Completion, 1000> failures;
  const size_t count = raw.worker.TakeCompletions(failures);
  EXPECT_EQ(std::ranges::count(std::span(failures).first(count), Error::kUnknownHandler,
                               &Completion::error),
            0);
}

TEST_F(VolumeTest, ANameIsFreeOnlyOnceEveryShardHasRemovedIt) {
  Disk& disk = AddDisk();
  disk.options.id = 0;
  Serve(/*shards=*/2);
  skua_blk_volume* volume = Open(NewClient("/0"));
  ASSERT_EQ(skua_blk_target_remove(shards_[0].target, "disk"), SKUA_OK);
  EXPECT_THAT(Refusal(disk.options), HasSubstr("removed from every shard"));
  ASSERT_EQ(skua_blk_target_remove(shards_[1].target, "disk"), SKUA_OK);
  ASSERT_EQ(skua_blk_target_add(shards_[0].target, &disk.options, nullptr), SKUA_OK);
  EXPECT_EQ(Run(volume, SKUA_BLK_FLUSH), ESTALE);
}

// It describes one volume with the id zero, as version 0.1.0 does a block device.
TEST_F(VolumeTest, AnOldTargetsDeviceIsAnotherVolumeAfterARestart) {
  const auto restart = [&] {
    raws_.clear();
    Endpoint& endpoint = raws_.emplace_back(address()).endpoint;
    address_ = endpoint.address().ToString();
    endpoint.SetHandler(kRequestHandler, [&endpoint](const ActiveMessage& message) {
      const Command command = Decode({message.arguments[0]}).command;
      Description description = {.size_bytes = kMiB};
      const iovec payload = {&description, command == Command::kDescribe ? sizeof description : 0};
      if (command == Command::kPing) return;
      EXPECT_EQ(endpoint.SendTagged(message.from.address, message.arguments[1], {&payload, 1},
                                    {.data = 0, .inject = true, .quiet = true}),
                Error::kNone);
    });
  };
  const auto flush_with = [&](const Client& client, const skua_blk_volume_info& info) {
    skua_blk_volume* volume = nullptr;
    EXPECT_EQ(skua_blk_volume_open(client.initiator, &info, &volume), SKUA_OK);
    return Run(volume, SKUA_BLK_FLUSH);
  };
  restart();
  Client& client = NewClient();
  const skua_blk_volume_info before = Describe(client).volumes.at(0);
  initiator_options_.flags = SKUA_BLK_FOLLOW_NAME;
  Client& other = NewClient();
  EXPECT_EQ(flush_with(other, before), 0);
  restart();
  EXPECT_EQ(flush_with(client, before), ESTALE);
  EXPECT_EQ(flush_with(other, before), ESTALE);
  EXPECT_EQ(flush_with(client, Describe(client).volumes.at(0)), 0);
  EXPECT_EQ(flush_with(client, before), ESTALE);
}

TEST_F(VolumeTest, RetriesFollowTheDiskAndNotItsName) {
  Disk& first = AddDisk("first");
  Disk& second = AddDisk("second");
  Serve();
  skua_blk_volume* volume = Open(NewClient(), "first");
  std::swap(first.options.name, second.options.name);
  Serve();
  uint8_t byte = 7;
  EXPECT_EQ(Run(volume, SKUA_BLK_WRITE, 0, 1, &byte), 0);
  EXPECT_EQ(first.contents[0], 7);
  ++first.options.id;
  Serve();
  EXPECT_EQ(Run(volume, SKUA_BLK_WRITE, 1, 1, &byte), ESTALE);
  EXPECT_EQ(first.contents[1] + second.contents[0] + second.contents[1], 0);
}

TEST_F(VolumeTest, AnUnidentifiedDiskIsOneVolumeOnAllShardsAndAnotherAfterARestart) {
  AddDisk().options.id = 0;
  Serve(/*shards=*/2);
  EXPECT_EQ(Describe(NewClient("/0")).volumes.at(0).id, Describe(NewClient("/1")).volumes.at(0).id);
  skua_blk_volume* volume = Open(NewClient());
  Serve(/*shards=*/2);
  EXPECT_EQ(Run(volume, SKUA_BLK_FLUSH), ESTALE);
  EXPECT_THAT(replies_.back().text, HasSubstr("--identity"));
}

TEST_F(VolumeTest, AnIdIsTheSameInEveryVersion) {
  EXPECT_EQ(skua_blk_id("foobar", 6), 0x85944171f73967e8U);
}

TEST_F(VolumeTest, ADeadTargetFailsARequestOnceItsRetriesAreOver) {
  AddDisk();
  Serve();
  initiator_options_.peer_timeout_ms = 200;
  initiator_options_.retry_ms = 100;
  skua_blk_volume* volume = Open(NewClient());
  shards_[0].is_frozen = true;
  EXPECT_EQ(Run(volume, SKUA_BLK_WRITE, 0, kMiB, lent_.data()), ETIMEDOUT);
  shards_[0].is_frozen = false;
  EXPECT_EQ(Run(volume, SKUA_BLK_WRITE, 0, kMiB, lent_.data()), 0);
}

TEST_F(VolumeTest, AnotherProcessCanReadEachVolumesFigures) {
  AddDisk("first");
  AddDisk("second");
  Serve();
  ASSERT_EQ(Run(Open(NewClient(), "second"), SKUA_BLK_READ, 0, 123, lent_.data()), 0);
  auto asked = std::async(std::launch::async,
                          [] { return Inspect(getpid(), {.timeout = std::chrono::seconds(30)}); });
  StepUntil([&] { return asked.wait_for(milliseconds(0)) == std::future_status::ready; });
  const absl::StatusOr<std::vector<WorkerReport>> reports = asked.get();
  ASSERT_TRUE(reports.ok()) << reports.status();
  std::map<std::string, uint64_t> read_bytes;
  for (const WorkerReport& report : *reports) {
    for (const ObjectReport& object : report.objects) {
      read_bytes[object.kind + " " + object.name] =
          std::ranges::find(object.readings, "read_bytes", &Reading::name)->value;
    }
  }
  EXPECT_EQ(read_bytes,
            (std::map<std::string, uint64_t>{{"volume first", 0}, {"volume second", 123}}));
}

}  // namespace
}  // namespace skua::block::test
