// Many threads on the plugin's gateway. The test's own thread is the target.

#include "blk/client/gateway.h"

#include <gtest/gtest.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <functional>

#include "blk/hosting.h"

namespace skua::blk {
namespace {

using std::chrono::milliseconds;

constexpr size_t kThreads = 12;
using Block = std::array<uint64_t, 512>;

class GatewayThreads : public testing::Test {
 protected:
  void SetUp() override {
    const skua_blk_target_options options = {
        .size = sizeof options, .listen = "127.0.0.1:0", .device = "udp:lo"};
    skua_reason reason;
    ASSERT_EQ(skua_blk_target_open(&options, &target_, &reason), SKUA_OK) << reason.text;
    const skua_blk_export_options disk = {
        .size = sizeof disk,
        .name = "disk",
        .id = 1,
        .size_bytes = sizeof blocks_,
        .flags = SKUA_BLK_DEFAULT,
        .submit = [](void* user,
                     skua_blk_io* io) { static_cast<GatewayThreads*>(user)->held_.push_back(io); },
        .user = this};
    ASSERT_EQ(skua_blk_target_add(target_, &disk, &reason), SKUA_OK) << reason.text;
  }

  void TearDown() override {
    gateway_.reset();
    while (skua_blk_target_close(target_) == SKUA_ERROR_BUSY) Serve();
  }

  void Connect(milliseconds timeout = std::chrono::minutes(1)) {
    std::array<char, SKUA_ADDRESS_TEXT_BYTES> text{};
    gateway_ = *Gateway::Open(
        {.target = skua_address_format(skua_blk_target_address(target_), text.data(), text.size()),
         .worker = {.device = "udp:lo", .settings = {.peer_timeout = timeout}}});
  }

  // As an NBD client does it.
  skua_blk_volume* Open() {
    const Answer answer = gateway_->Describe("disk");
    skua_blk_volume* volume = nullptr;
    EXPECT_EQ(answer.text, "");
    for (const auto& info : answer.volumes) EXPECT_EQ(gateway_->OpenVolume(info, &volume), SKUA_OK);
    return volume;
  }

  Answer Transfer(skua_blk_volume* volume, uint64_t operation, size_t index, Block& block) {
    const iovec buffer = {block.data(), sizeof block};
    return gateway_->Submit(volume, {.operation = operation,
                                     .offset = index * sizeof block,
                                     .length = sizeof block,
                                     .buffers = &buffer,
                                     .buffer_count = 1});
  }

  void WriteAndRead(size_t index, uint64_t rounds) {
    skua_blk_volume* const volume = Open();
    for (uint64_t round = 1; round <= rounds; ++round) {
      Block written;
      Block read{};
      written.fill(round * kThreads + index);
      EXPECT_EQ(Transfer(volume, SKUA_BLK_WRITE, index, written).text, "");
      EXPECT_EQ(Transfer(volume, SKUA_BLK_READ, index, read).text, "");
      EXPECT_TRUE(read == written) << "thread " << index << ", round " << round;
    }
    gateway_->CloseVolume(volume);
  }

  void Perform(skua_blk_io* io) {
    void* const block = &blocks_[io->offset / sizeof(Block)];
    const bool reads = io->operation == SKUA_BLK_READ;
    std::memcpy(reads ? io->data : block, reads ? block : io->data, io->length);
    skua_blk_io_complete(io, 0);
  }

  void Poll() {
    if (skua_blk_target_poll(target_) != 0) return;
    SleepOn(std::chrono::nanoseconds(
                std::min<int64_t>(skua_blk_target_prepare_sleep(target_), 1'000'000)),
            skua_blk_target_descriptor(target_));
  }

  void Serve() {
    for (skua_blk_io* io : std::exchange(held_, {})) Perform(io);
    Poll();
  }

  // Runs `body` on each thread, and `step` here until all have returned.
  void RunThreads(const std::function<void(size_t)>& body, const std::function<void()>& step) {
    finished_ = 0;
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (size_t index = 0; index < kThreads; ++index) {
      threads.emplace_back([&, index] {
        body(index);
        ++finished_;
      });
    }
    while (finished_ != kThreads) step();
  }

  skua_blk_target* target_ = nullptr;
  std::array<Block, kThreads> blocks_{};
  std::vector<skua_blk_io*> held_;
  std::unique_ptr<Gateway> gateway_;
  std::atomic<size_t> finished_ = 0;
};

TEST_F(GatewayThreads, EachGetsItsOwnAnswers) {
  Connect();
  RunThreads([&](size_t index) { WriteAndRead(index, 100); }, [&] { Serve(); });
}

// No answer comes until every request has, so a caller that kept the others out would hang.
TEST_F(GatewayThreads, AllAreWokenByASlowTarget) {
  Connect();
  RunThreads([&](size_t index) { WriteAndRead(index, 10); },
             [&] {
               if (held_.size() < kThreads) return Poll();
               std::this_thread::sleep_for(milliseconds(3));
               Serve();
             });
}

TEST_F(GatewayThreads, OneThatWaitsHoldsUpNoOtherAndOutlastsThem) {
  Connect();
  RunThreads([&](size_t index) { WriteAndRead(index, index == 0 ? 1 : 20); },
             [&] {
               for (skua_blk_io* io : std::exchange(held_, {})) {
                 io->offset == 0 && finished_ < kThreads - 1 ? held_.push_back(io) : Perform(io);
               }
               Poll();
             });
}

// The pauses lie about the times at which the background thread takes over and goes to sleep.
TEST_F(GatewayThreads, NoCallIsLostAfterAPause) {
  Connect();
  RunThreads(
      [&](size_t index) {
        for (int pause_us = 0; index < 2 && pause_us < 3000; pause_us += 100) {
          std::this_thread::sleep_for(std::chrono::microseconds(pause_us));
          WriteAndRead(index, 1);
        }
      },
      [&] { Serve(); });
}

TEST_F(GatewayThreads, AllHearOfATargetThatIsSilent) {
  Connect(milliseconds(100));
  skua_blk_volume* volume = nullptr;
  ASSERT_EQ(gateway_->OpenVolume({.id = 1, .size_bytes = sizeof blocks_}, &volume), SKUA_OK);
  RunThreads(
      [&](size_t index) {
        Block block;
        EXPECT_EQ(Transfer(volume, SKUA_BLK_READ, index, block).error, ETIMEDOUT);
        EXPECT_EQ(gateway_->Submit(volume, {.operation = 99}).error, EIO);
      },
      [] { std::this_thread::sleep_for(milliseconds(1)); });
}

}  // namespace
}  // namespace skua::blk
