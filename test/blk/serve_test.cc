// The server's files and RAM, through the library's initiator on loopback.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>

#include <filesystem>
#include <fstream>
#include <list>
#include <random>

#include "absl/strings/str_cat.h"
#include "blk/serve/server.h"

namespace skua::blk::serve {
namespace {

using Bytes = std::vector<uint8_t>;
using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;
using testing::HasSubstr;

constexpr uint64_t kMiB = uint64_t{1} << 20U;

Bytes Noise(size_t size, uint64_t seed) {
  Bytes bytes(size);
  std::minstd_rand random(seed + 1);
  for (uint8_t& byte : bytes) byte = random() >> 8U;
  return bytes;
}

// An initiator with the default volume open.
class Client {
 public:
  explicit Client(const std::string& target) {
    const skua_blk_initiator_options options = {
        .size = sizeof options, .target = target.c_str(), .device = "udp:lo"};
    EXPECT_EQ(skua_blk_initiator_open(&options, &initiator_, nullptr), SKUA_OK);
    open_ += skua_blk_describe(initiator_, nullptr, OnResult, this) == SKUA_OK ? 1 : 0;
    EXPECT_EQ(Await(), 0);
    EXPECT_EQ(skua_blk_volume_open(initiator_, &info, &volume_), SKUA_OK);
  }
  ~Client() { skua_blk_initiator_close(initiator_); }

  void Submit(uint64_t operation, uint64_t offset = 0, uint64_t length = 0, void* data = nullptr,
              uint64_t flags = 0) {
    const iovec buffer = {data, length};
    const skua_blk_request request = {sizeof request, operation,      flags,    offset, length,
                                      &buffer,        data ? 1U : 0U, OnResult, this};
    ASSERT_EQ(skua_blk_submit(volume_, &request), SKUA_OK);
    ++open_;
  }

  bool Poll() { return skua_blk_initiator_poll(initiator_) >= 0 && open_ != 0; }

  // An error of those that were open, or zero.
  int Await() {
    while (Poll()) sched_yield();
    return std::exchange(error_, 0);
  }

  template <typename... Arguments>
  int Run(Arguments... arguments) {
    Submit(arguments...);
    return Await();
  }

  // Each part that is no hole, from where to where.
  Ranges Data() {
    Ranges ranges;
    for (uint64_t at = 0; at < info.size_bytes;) {
      if (Run(SKUA_BLK_EXTENTS, at, info.size_bytes - at) != 0) return {};
      for (const auto [length, flags] : extents_) {
        if (flags == 0 && (ranges.empty() || ranges.back().second != at))
          ranges.push_back({at, at});
        at += length;
        if (flags == 0) ranges.back().second = at;
      }
    }
    return ranges;
  }

  skua_blk_volume_info info = {};

 private:
  static void OnResult(void* user, const skua_blk_result* result) {
    Client& client = *static_cast<Client*>(user);
    --client.open_;
    if (result->error != 0) client.error_ = static_cast<int>(result->error);
    if (result->volume_count != 0) client.info = *result->volumes;
    client.extents_.assign(result->extents, result->extents + result->extent_count);
  }

  skua_blk_initiator* initiator_ = nullptr;
  skua_blk_volume* volume_ = nullptr;
  size_t open_ = 0;
  int error_ = 0;
  std::vector<skua_blk_extent> extents_;
};

// Two of the cores that this process may use, or the only one.
std::string SomeCores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::string list;
  for (int core = 0; core < CPU_SETSIZE && list.find(',') == std::string::npos; ++core) {
    if (CPU_ISSET(core, &allowed)) absl::StrAppend(&list, list.empty() ? "" : ",", core);
  }
  return list;
}

// The parameter has the words of its kind.
class ServeTest : public testing::TestWithParam<std::string> {
 protected:
  ~ServeTest() override {
    clients_.clear();
    if (server_) {
      EXPECT_EQ(server_->Stop(std::chrono::seconds(60)), absl::OkStatus());
    }
    unlink(path_.c_str());
  }

  static bool Is(const char* word) { return GetParam().find(word) != std::string::npos; }

  void SetUp() override {
    if (!Is("Ring")) return;
    if (const auto ring = Ring::Open(1, 1, nullptr); !ring.ok()) GTEST_SKIP() << ring.status();
  }

  void Serve(uint64_t size_bytes, bool read_only = false) {
    volumes_ = OpenVolumes({{.path = Is("Ram") ? "" : path_,
                             .size_bytes = size_bytes,
                             .identity = Is("Ram") ? "" : "test",
                             .read_only = read_only,
                             .direct = Is("Direct")}})
                   .value();
    server_.emplace(ShardOptions{.target = {.size = sizeof(skua_blk_target_options),
                                            .listen = "127.0.0.1:0",
                                            .device = "udp:lo,loss=1%"},
                                 .volumes = volumes_,
                                 .use_io_uring = Is("Ring")});
    const skua_address address = server_->Start(cores_).value();
    std::array<char, SKUA_ADDRESS_TEXT_BYTES> text{};
    address_ = skua_address_format(address, text.data(), text.size());
  }

  // Each is on the next core.
  Client& NewClient() {
    const bool has_shards = cores_.find(',') != std::string::npos;
    return clients_.emplace_back(has_shards ? absl::StrCat(address_, "/", clients_.size() % 2)
                                            : address_);
  }

  // The file's pages that have yet to reach the disk, if the system can tell.
  std::optional<uint64_t> UnwrittenPages() const {
    constexpr long kCachestat = 451;  // Linux 6.5
    const Descriptor file(open(path_.c_str(), O_RDONLY));
    const std::array<uint64_t, 2> whole{};
    std::array<uint64_t, 5> pages{};
    struct statfs system = {};
    if (syscall(kCachestat, file.get(), &whole, &pages, 0) != 0 ||
        fstatfs(file.get(), &system) != 0 || system.f_type == TMPFS_MAGIC) {
      return std::nullopt;
    }
    return pages[1] + pages[2];
  }

  const std::string path_ = absl::StrCat(testing::TempDir(), "skua-serve-test.", getpid());
  const std::string cores_ = SomeCores();
  std::vector<Volume> volumes_;
  std::optional<Server> server_;
  std::string address_;
  std::list<Client> clients_;
};

class EveryVolume : public ServeTest {};
class EveryFile : public ServeTest {};
class CachedFile : public ServeTest {};

std::string NameOf(const testing::TestParamInfo<std::string>& each) { return each.param; }

INSTANTIATE_TEST_SUITE_P(Threads, EveryVolume,
                         testing::Values("Ram", "Ring", "Blocking", "DirectRing", "DirectBlocking"),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(Threads, EveryFile, testing::Values("Ring", "Blocking", "DirectRing"),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(Threads, CachedFile, testing::Values("Ring", "Blocking"), NameOf);

TEST_P(EveryVolume, WritesAndDiscardsOfAnyShapeReadBack) {
  Serve(kMiB);
  Client& client = NewClient();
  EXPECT_EQ(client.info.size_bytes, kMiB);
  Bytes model(kMiB);
  for (const size_t length : {1 << 20, 1, 512, 1100, 4096, 70'001, 300'000}) {
    const size_t offset = (model.size() - length) / 3;
    Bytes data = Noise(length, length);
    ASSERT_EQ(client.Run(SKUA_BLK_WRITE, offset, length, data.data(), length % 2), 0);
    std::ranges::copy(data, &model[offset]);
  }
  for (const auto& [offset, length] : {std::pair(100, 10), {4000, 200}, {20'001, 150'000}}) {
    ASSERT_EQ(client.Run(SKUA_BLK_DISCARD, offset, length, nullptr, SKUA_BLK_FUA), 0);
    std::fill_n(&model[offset], length, 0);
  }
  EXPECT_EQ(client.Run(SKUA_BLK_FLUSH), 0);
  Bytes read(model.size());
  ASSERT_EQ(client.Run(SKUA_BLK_READ, 0, read.size(), read.data()), 0);
  EXPECT_TRUE(read == model);
}

// Neighbouring writes share blocks, and come through different cores.
TEST_P(EveryVolume, ManyInitiatorsKeepDeepQueues) {
  constexpr size_t kClients = 4;
  constexpr size_t kEach = 300;  // More than the library starts at once.
  constexpr size_t kLength = 1000;
  Serve(2 * kMiB);
  Bytes written = Noise(kClients * kEach * kLength, 1);
  Bytes read(written.size());
  for (size_t i = 0; i < kClients; ++i) NewClient();
  for (Bytes* data : {&written, &read}) {
    for (size_t offset = 0; offset < data->size();) {
      for (Client& client : clients_) {
        client.Submit(data == &read ? SKUA_BLK_READ : SKUA_BLK_WRITE, offset, kLength,
                      &(*data)[offset], data == &written && offset % 101 == 0 ? SKUA_BLK_FUA : 0);
        offset += kLength;
      }
    }
    while (std::ranges::count_if(clients_, &Client::Poll) != 0) sched_yield();
    for (Client& client : clients_) ASSERT_EQ(client.Await(), 0);
  }
  EXPECT_TRUE(read == written);
}

TEST_P(EveryVolume, ExtentsFollowWritesAndDiscards) {
  Serve(600 * kMiB);
  Client& client = NewClient();
  if ((client.info.flags & SKUA_BLK_HAS_EXTENTS) == 0) GTEST_SKIP() << "there is no pagemap here";
  EXPECT_EQ(client.Data(), Ranges());
  Bytes data = Noise(kMiB, 1);
  ASSERT_EQ(client.Run(SKUA_BLK_WRITE, 500 * kMiB, kMiB, data.data()), 0);
  ASSERT_EQ(client.Run(SKUA_BLK_READ, 100 * kMiB, kMiB, data.data()), 0);
  const Ranges found = client.Data();
  ASSERT_EQ(found.size(), 1U);
  // A huge page may surround it.
  const uint64_t huge_page_bytes = uint64_t{1} * getpagesize() * (getpagesize() / 8);
  EXPECT_LE(found[0].first, 500 * kMiB);
  EXPECT_GE(found[0].second, 501 * kMiB);
  EXPECT_LE(found[0].second - found[0].first, 2 * huge_page_bytes);
  ASSERT_EQ(client.Run(SKUA_BLK_DISCARD, found[0].first, found[0].second - found[0].first), 0);
  EXPECT_EQ(client.Data(), Ranges());
}

TEST_P(EveryFile, AReadOnlyFileOfAnOddSizeIsServedWholeUntilItIsCut) {
  std::ofstream(path_) << "contents";
  Serve(8, /*read_only=*/true);
  Client& client = NewClient();
  std::string text = "replaced";
  EXPECT_EQ(client.Run(SKUA_BLK_WRITE, 0, 8, text.data()), EROFS);
  EXPECT_EQ(client.Run(SKUA_BLK_DISCARD, 0, 8), EROFS);
  EXPECT_EQ(client.Run(SKUA_BLK_READ, 0, 8, text.data()), 0);
  EXPECT_EQ(text, "contents");

  std::filesystem::resize_file(path_, 4);
  EXPECT_EQ(client.Run(SKUA_BLK_READ, 0, 8, text.data()), EIO);
  EXPECT_EQ(client.Run(SKUA_BLK_EXTENTS, 4, 4), 0);
  EXPECT_EQ(client.Data(), Ranges({{0, 8}}));
}

TEST_P(CachedFile, AFlushOnAnyCoreOrADurableWriteOrAStopLeavesNothingOnlyInTheCache) {
  Serve(kMiB);
  Client& client = NewClient();
  Bytes data = Noise(kMiB, 1);
  ASSERT_EQ(client.Run(SKUA_BLK_WRITE, 0, kMiB, data.data()), 0);
  if (UnwrittenPages().value_or(0) == 0) GTEST_SKIP() << "cachestat sees no dirty page here";
  ASSERT_EQ(NewClient().Run(SKUA_BLK_FLUSH), 0);
  EXPECT_EQ(UnwrittenPages(), 0U);
  ASSERT_EQ(client.Run(SKUA_BLK_WRITE, 0, kMiB, data.data(), SKUA_BLK_FUA), 0);
  EXPECT_EQ(UnwrittenPages(), 0U);
  ASSERT_EQ(client.Run(SKUA_BLK_WRITE, 0, kMiB, data.data()), 0);
  clients_.clear();
  EXPECT_EQ(server_->Stop(std::chrono::seconds(60)), absl::OkStatus());
  EXPECT_EQ(UnwrittenPages(), 0U);
}

TEST_P(CachedFile, AFailedFlushStaysFailedOnEveryCoreAndAtTheStop) {
  Serve(kMiB);
  const apps::LossRecord record(volumes_.front().id);
  volumes_.front().file->NoteFlush(EIO);
  if (access("/dev/shm", W_OK) == 0) {
    EXPECT_EQ(apps::LossRecord(volumes_.front().id).losses(), record.losses() + 1);
  }
  unlink(record.path().c_str());
  for (int core = 0; core < 2; ++core) EXPECT_EQ(NewClient().Run(SKUA_BLK_FLUSH), EIO);
  clients_.clear();
  EXPECT_THAT(std::string(server_->Stop(std::chrono::seconds(60)).message()),
              HasSubstr("cannot flush " + path_));
  server_.reset();
}

}  // namespace
}  // namespace skua::blk::serve
