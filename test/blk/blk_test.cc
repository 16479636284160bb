// The block target and its initiator in one process, over real sockets on loopback.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <list>
#include <random>
#include <thread>

#include "blk/backing_file.h"
#include "blk/gateway.h"
#include "blk/initiator.h"
#include "blk/target.h"

namespace skua::blk {
namespace {

using std::chrono::milliseconds;
using Bytes = std::vector<uint8_t>;

constexpr uint64_t kVolumeBytes = uint64_t{16} << 20U;

Bytes Noise(size_t size, uint64_t seed) {
  Bytes bytes(size);
  std::minstd_rand random(seed + 1);
  for (uint8_t& byte : bytes) byte = random() >> 8U;
  return bytes;
}

// A disk on which nothing ends until the test says so.
class HeldVolume final : public Volume {
 public:
  HeldVolume() : Volume({.volume = 7, .size_bytes = kVolumeBytes}, nullptr) {}

  bool Start(Io& io) override {
    held.push_back(&io);
    return false;
  }
  void Reap(std::vector<Io*>& ended) override {
    if (holding) return;
    for (Io* io : std::exchange(held, {})) {
      io->error = io->request.changes_volume() ? write_error : 0;
      ended.push_back(io);
    }
  }

  std::vector<Io*> held;
  bool holding = true;
  int write_error = 0;
};

class BlockTest : public testing::Test {
 protected:
  struct Client {
    explicit Client(Address target, const std::string& device)
        : worker(*Worker::Open({.device = device, .settings = {.linger = milliseconds(1)}})),
          initiator(*Initiator::Open(worker, target)) {}

    Worker worker;
    std::unique_ptr<Initiator> initiator;
    std::vector<Call*> ended;
    bool frozen = false;
  };

  ~BlockTest() override { unlink(path_.c_str()); }

  void Serve(std::unique_ptr<Volume> volume, milliseconds peer_timeout = milliseconds(10'000)) {
    target_.reset();
    volume_ = std::move(volume);
    Settings settings = TargetSettings();
    settings.peer_timeout = peer_timeout;
    settings.linger = milliseconds(1);
    worker_ = *Worker::Open({.device = device_, .settings = settings});
    Restart(/*epoch=*/1);
  }

  HeldVolume& ServeHeld() {
    Serve(std::make_unique<HeldVolume>());
    return static_cast<HeldVolume&>(*volume_);
  }

  void Restart(uint64_t epoch) {
    target_.reset();
    const auto log = [this](LogLevel, std::string_view line) { log_ += line; };
    target_ = *Target::Open(*worker_, *volume_, {address_, epoch, log});
    address_ = target_->address();
  }

  Client& NewClient() { return clients_.emplace_back(address_, device_); }

  template <typename Condition>
  void StepUntil(Condition condition) {
    const auto deadline = Clock::now() + std::chrono::seconds(30);
    while (!condition()) {
      const auto now = Clock::now();
      ASSERT_LT(now, deadline);
      target_->Step();
      for (Client& client : clients_) {
        if (!client.frozen) client.initiator->Step(now, client.ended);
      }
    }
  }

  Call& Submit(Client& client, Command command, uint64_t offset = 0, size_t length = 0,
               void* data = nullptr, uint16_t flags = 0) {
    Call& call = calls_.emplace_back(Call{.request = {.command = command,
                                                      .flags = flags,
                                                      .length = static_cast<uint32_t>(length),
                                                      .volume = volume_->description().volume,
                                                      .offset = offset},
                                          .data = data,
                                          .patience = std::chrono::seconds(30)});
    client.initiator->Submit(call);
    return call;
  }

  // True if all succeeded.
  bool Await(Client& client, size_t count = 1) {
    StepUntil([&] { return client.ended.size() >= count; });
    const std::vector<Call*> ended = std::exchange(client.ended, {});
    return ended.size() == count && std::ranges::all_of(ended, &Call::ok);
  }

  template <typename... Arguments>
  Status Run(Client& client, Arguments... arguments) {
    const Call& call = Submit(client, arguments...);
    Await(client);
    EXPECT_EQ(call.error, Error::kNone);
    return call.status;
  }

  void TearDown() override {
    if (target_ == nullptr) return;
    StepUntil([&] { return target_->held_requests() == 0; });
    EXPECT_EQ(target_->held_bytes(), 0U);
  }

  const std::string path_ = testing::TempDir() + "skua-blk-test." + std::to_string(getpid());
  std::string device_ = "udp:lo";
  std::string log_;
  Address address_;
  std::unique_ptr<Volume> volume_;
  std::optional<Worker> worker_;
  std::unique_ptr<Target> target_;
  Bytes lent_ = Bytes(kMaxTransferBytes);  // For calls that never end.
  std::deque<Call> calls_;
  std::list<Client> clients_;
};

class EveryVolumeTest : public BlockTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    device_ = "udp:lo,loss=2%";
    auto volume = GetParam() == "Ram" ? OpenRam(kVolumeBytes, /*read_only=*/false)
                                      : OpenFile({.path = path_,
                                                  .size_bytes = kVolumeBytes,
                                                  .use_io_uring = GetParam() == "Ring"});
    if (absl::IsUnimplemented(volume.status())) GTEST_SKIP() << volume.status();
    ASSERT_TRUE(volume.ok()) << volume.status();
    Serve(*std::move(volume));
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryVolumeTest, testing::Values("Ram", "Ring", "Blocking"),
                         [](const auto& each) { return each.param; });

TEST_P(EveryVolumeTest, WritesAndDiscardsOfAnyShapeReadBack) {
  Client& client = NewClient();
  Description found;
  ASSERT_EQ(Run(client, Command::kDescribe, 0, 0, &found), Status::kOk);
  EXPECT_EQ(found.size_bytes, kVolumeBytes);

  Bytes model(kMaxTransferBytes);
  for (const size_t length : {1 << 20, 0, 1, 512, 1100, 4096, 70'001, 300'000}) {
    const size_t offset = (model.size() - length) / 3;
    Bytes data = Noise(length, length);
    ASSERT_EQ(Run(client, Command::kWrite, offset, length, data.data(), length % 2), Status::kOk);
    std::ranges::copy(data, &model[offset]);
  }
  for (const auto& [offset, length] : {std::pair(100, 10), {4000, 200}, {20'001, 50'000}}) {
    ASSERT_EQ(Run(client, Command::kDiscard, offset, length, nullptr, kDurable), Status::kOk);
    std::fill_n(&model[offset], length, 0);
  }
  EXPECT_EQ(Run(client, Command::kFlush), Status::kOk);
  Bytes read(model.size());
  ASSERT_EQ(Run(client, Command::kRead, 0, read.size(), read.data()), Status::kOk);
  EXPECT_TRUE(read == model);
}

TEST_P(EveryVolumeTest, ManyInitiatorsKeepDeepQueues) {
  constexpr size_t kEach = 1300;  // More than the protocol lets one have open.
  Bytes written = Noise(4 * kEach * 2048, 1);
  Bytes read(written.size());
  for (int i = 0; i < 4; ++i) NewClient();
  for (Bytes* data : {&written, &read}) {
    size_t offset = 0;
    for (Client& client : clients_) {
      for (size_t i = 0; i < kEach; ++i) {
        const size_t length = i % 2 == 0 ? 512 : 3584;
        Submit(client, data == &read ? Command::kRead : Command::kWrite, offset, length,
               &(*data)[offset], data == &written && i % 100 == 0 ? kDurable : 0);
        offset += length;
      }
    }
    for (Client& client : clients_) ASSERT_TRUE(Await(client, kEach));
  }
  EXPECT_TRUE(read == written);
}

// The file's pages that have yet to reach the disk, if the system can tell.
std::optional<uint64_t> UnwrittenPages(const std::string& path) {
  constexpr long kCachestat = 451;  // Linux 6.5
  const Descriptor file(open(path.c_str(), O_RDONLY));
  const std::array<uint64_t, 2> whole{};
  std::array<uint64_t, 5> pages{};
  struct statfs system = {};
  if (syscall(kCachestat, file.get(), &whole, &pages, 0) != 0 ||
      fstatfs(file.get(), &system) != 0 || system.f_type == TMPFS_MAGIC) {
    return std::nullopt;
  }
  return pages[1] + pages[2];
}

TEST_F(BlockTest, AFlushOrADurableWriteLeavesNothingOnlyInTheCache) {
  Bytes data = Noise(kMaxTransferBytes, 1);
  for (const bool use_io_uring : {false, true}) {
    target_.reset();
    volume_.reset();
    auto volume =
        OpenFile({.path = path_, .size_bytes = kVolumeBytes, .use_io_uring = use_io_uring});
    if (absl::IsUnimplemented(volume.status())) GTEST_SKIP() << volume.status();
    Serve(*std::move(volume));
    Client& client = NewClient();
    ASSERT_EQ(Run(client, Command::kWrite, 0, data.size(), data.data()), Status::kOk);
    if (UnwrittenPages(path_).value_or(0) == 0) GTEST_SKIP() << "cachestat sees no dirty page here";
    ASSERT_EQ(Run(client, Command::kFlush), Status::kOk);
    EXPECT_EQ(UnwrittenPages(path_), 0U);
    ASSERT_EQ(Run(client, Command::kWrite, 0, data.size(), data.data(), kDurable), Status::kOk);
    EXPECT_EQ(UnwrittenPages(path_), 0U);
  }
}

TEST_F(BlockTest, ManyThreadsShareAGateway) {
  Serve(*OpenRam(kVolumeBytes, /*read_only=*/false));
  const auto gateway = *Gateway::Open({.device = device_, .settings = {.linger = milliseconds(1)}},
                                      *TargetName::Parse(address_.ToString()));
  std::atomic<int> finished = 0;
  const auto write_and_read = [&](uint64_t offset) {
    for (uint64_t round = 0; round < 20; ++round) {
      Bytes written = Noise(4096, offset + round);
      Bytes read(written.size());
      for (Bytes* data : {&written, &read}) {
        Call call = {.request = {.command = data == &read ? Command::kRead : Command::kWrite,
                                 .length = 4096,
                                 .volume = volume_->description().volume,
                                 .offset = offset},
                     .data = data->data()};
        gateway->Run({&call, 1});
        EXPECT_TRUE(call.ok()) << DescribeFailure(call);
      }
      EXPECT_TRUE(read == written);
    }
    ++finished;
  };
  std::vector<std::jthread> threads;
  for (uint64_t i = 0; i < 8; ++i) threads.emplace_back(write_and_read, i * 4096);
  StepUntil([&] { return finished == 8 && target_->held_requests() == 0; });
}

TEST_F(BlockTest, ABadRequestFailsAloneAndTouchesNothing) {
  Serve(*OpenRam(kVolumeBytes, /*read_only=*/false));
  Client& client = NewClient();
  Bytes data(2 * kMaxTransferBytes, 1);
  EXPECT_EQ(Run(client, Command::kWrite, kVolumeBytes - 99'999, 100'000, data.data()),
            Status::kPastEnd);
  EXPECT_NE(log_.find("a write of 100000 bytes at 16677217 failed: the request reaches past"),
            std::string::npos);
  EXPECT_EQ(Run(client, Command::kRead, UINT64_MAX, 2, data.data()), Status::kPastEnd);
  EXPECT_EQ(Run(client, Command::kDiscard, kVolumeBytes, 1), Status::kPastEnd);
  EXPECT_EQ(Run(client, Command::kWrite, 0, data.size(), data.data()), Status::kBadRequest);
  EXPECT_EQ(Run(client, Command::kRead, 0, 1, data.data(), kDurable), Status::kBadRequest);
  EXPECT_EQ(Run(client, static_cast<Command>(99)), Status::kUnsupported);
  Call& newer = Submit(client, Command::kFlush);
  newer.request.version = 2;
  EXPECT_FALSE(Await(client));
  EXPECT_EQ(newer.status, Status::kBadVersion);
  EXPECT_EQ(Run(NewClient(), Command::kRead, kVolumeBytes - 4096, 4096, data.data()), Status::kOk);
  EXPECT_EQ(std::count(data.begin(), data.end(), 0), 4096);
}

TEST_F(BlockTest, AReadOnlyVolumeRefusesChanges) {
  std::ofstream(path_) << "contents";
  Serve(*OpenFile({.path = path_, .read_only = true, .use_io_uring = false}));
  Client& client = NewClient();
  std::string text = "replaced";
  EXPECT_EQ(Run(client, Command::kWrite, 0, 8, text.data()), Status::kReadOnly);
  EXPECT_EQ(Run(client, Command::kDiscard, 0, 8), Status::kReadOnly);
  EXPECT_EQ(Run(client, Command::kRead, 0, 8, text.data()), Status::kOk);
  EXPECT_EQ(text, "contents");

  ASSERT_EQ(truncate(path_.c_str(), 4), 0);
  EXPECT_EQ(Run(client, Command::kRead, 0, 8, text.data()), Status::kIoError);
}

TEST_F(BlockTest, NothingIsAnsweredBeforeTheDiskHasDoneIt) {
  HeldVolume& disk = ServeHeld();
  Client& client = NewClient();
  Bytes data(4096);
  const Call& write = Submit(client, Command::kWrite, 0, data.size(), data.data());
  const Call& flush = Submit(client, Command::kFlush);
  StepUntil([&] { return disk.held.size() == 2; });
  EXPECT_EQ(Run(client, Command::kRead), Status::kOk);  // Of nothing, so it passes both.
  disk.write_error = ENOSPC;
  disk.holding = false;
  Await(client, 2);
  EXPECT_EQ(write.status, Status::kNoSpace);
  EXPECT_TRUE(flush.ok());
}

TEST_F(BlockTest, AnInitiatorThatVanishesHoldsABoundedShareAndThenNothing) {
  auto volume = OpenFile({.path = path_, .size_bytes = kVolumeBytes, .use_io_uring = false});
  Serve(*std::move(volume), /*peer_timeout=*/milliseconds(700));
  Client& greedy = NewClient();
  Bytes& data = lent_;
  for (size_t i = 0; i < kMaxDepth; ++i) {
    Submit(greedy, i % 2 == 0 ? Command::kRead : Command::kWrite, 0, data.size(), data.data());
  }
  StepUntil([&] { return target_->held_requests() > 500; });
  greedy.frozen = true;
  EXPECT_LE(target_->held_bytes(), size_t{8} << 20U);
  Bytes block(4096);
  EXPECT_EQ(Run(NewClient(), Command::kWrite, 0, block.size(), block.data()), Status::kOk);
  StepUntil([&] { return target_->held_requests() == 0; });
  EXPECT_NE(log_.find("is gone: the peer did not answer"), std::string::npos) << log_;
}

// Speaks the protocol by hand, from a fixed address.
struct RawInitiator {
  explicit RawInitiator(Address own = {})
      : worker(*Worker::Open({.device = "udp:lo", .settings = {.linger = milliseconds(0)}})),
        endpoint(*worker.OpenEndpoint({.address = own})) {}

  bool Send(Address target, const Request& request) {
    worker.Poll();
    return endpoint.Request(target, kRequestHandler, Encode(request), {}, {.quiet = true}) ==
           Error::kNone;
  }

  Worker worker;
  Endpoint endpoint;
};

TEST_F(BlockTest, RequestsBeyondTheDepthAreRefusedAndNotHeld) {
  HeldVolume& disk = ServeHeld();
  RawInitiator raw;
  Request flush = {.command = Command::kFlush, .volume = 7};
  StepUntil([&] { return raw.Send(address_, flush) && flush.tag++ == kMaxDepth; });
  std::optional<Completion> answer;
  StepUntil([&] {
    raw.worker.Poll();
    return (answer = raw.endpoint.Peek(0, {.ignore = UINT64_MAX})).has_value();
  });
  EXPECT_EQ(answer->tag, kMaxDepth);
  EXPECT_EQ(StatusOf(answer->data), Status::kTooDeep);
  EXPECT_EQ(target_->held_requests(), kMaxDepth);
  disk.holding = false;
  StepUntil([&] { return raw.worker.Poll() == 0 && target_->held_requests() == 0; });
}

TEST_F(BlockTest, AnAbandonedRequestEndsBeforeItsInitiatorsNextOneStarts) {
  HeldVolume& disk = ServeHeld();
  const Request discard = {.command = Command::kDiscard, .length = 512, .volume = 7};
  std::optional<RawInitiator> raw(std::in_place);
  const auto send_and_hold = [&](size_t held) {
    ASSERT_TRUE(raw->Send(address_, discard));
    StepUntil([&] { return raw->worker.Poll() == 0 && target_->held_requests() == held; });
  };
  send_and_hold(1);
  raw.emplace(raw->endpoint.address());
  send_and_hold(2);
  EXPECT_EQ(disk.held.size(), 1U);
  disk.holding = false;
  StepUntil([&] { return raw->worker.Poll() == 0 && target_->held_requests() == 0; });
}

TEST_F(BlockTest, CallsOutliveARestartAndOnlyANewEpochLosesWrites) {
  Serve(*OpenRam(kVolumeBytes, /*read_only=*/false));
  Client& client = NewClient();
  Bytes data(100'000);
  const auto flush_after_restart = [&](uint64_t epoch) {
    Restart(epoch);
    const Call& flush = Submit(client, Command::kFlush);
    EXPECT_TRUE(Await(client));
    return flush.losses;
  };
  Submit(client, Command::kWrite, 0, data.size(), data.data());
  StepUntil([&] { return target_->held_requests() == 1; });
  Restart(1);
  EXPECT_TRUE(Await(client));
  EXPECT_EQ(flush_after_restart(1), 0U);
  EXPECT_EQ(flush_after_restart(2), 0U);
  EXPECT_EQ(Run(client, Command::kWrite, 0, 1, data.data()), Status::kOk);
  EXPECT_EQ(flush_after_restart(3), 1U);
}

TEST_F(BlockTest, RestartedRamIsAnotherVolume) {
  Serve(*OpenRam(kVolumeBytes, /*read_only=*/false));
  Client& client = NewClient();
  uint8_t byte = 0;
  const Call& read = Submit(client, Command::kRead, 0, 1, &byte);
  Serve(*OpenRam(kVolumeBytes, /*read_only=*/false));
  EXPECT_FALSE(Await(client));
  EXPECT_EQ(read.status, Status::kWrongVolume);
}

TEST_F(BlockTest, AFileIsNeverShrunkAndKeepsItsIdentity) {
  const auto open = [&](std::optional<uint64_t> size_bytes) {
    return OpenFile({.path = path_, .size_bytes = size_bytes, .use_io_uring = false});
  };
  EXPECT_EQ(open({}).status().message(), path_ + " does not exist; --size creates it");
  const uint64_t identity = (*open(8192))->description().volume;
  EXPECT_TRUE(absl::IsInvalidArgument(open(4096).status()));
  const Description reopened = (*open({}))->description();
  EXPECT_EQ(reopened.size_bytes, 8192U);
  EXPECT_EQ(reopened.volume, identity);
  EXPECT_TRUE(absl::IsInvalidArgument(OpenFile({.path = "/dev/null"}).status()));
}

}  // namespace
}  // namespace skua::blk
