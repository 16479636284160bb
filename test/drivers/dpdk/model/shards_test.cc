// Shards on models of NICs, with their clients on another.

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "drivers/dpdk/model/nic.h"
#include "drivers/parties.h"

namespace skua::test {
namespace {

class ShardsOnAModel : public Parties {
 protected:
  // Closes all, and opens the shards and then one client.
  void Start(const std::string& model, const std::string& options = ",queues=4") {
    parties_.clear();
    near_ = device_ = "dpdk:" + model + "_1,eal=-m 256,ip=10.5.0.1/24,local=0" + options;
    server_ = AddServer();
    nic_ = &ModelNic::Named(model + "_1");
    device_ = "dpdk:ice_2,eal=-m 256,ip=10.5.0.2/24,queues=1,local=0";
    AddClient();
  }

  Party& client() { return parties_[kCount]; }

  size_t FramesWaiting() const {
    const std::lock_guard lock(ModelNic::Mutex());
    size_t frames = 0;
    for (const auto& queue : nic_->queues) frames += queue.arrived.size();
    return frames;
  }

  // From now on, each flow comes to the next shard's queue.
  void TurnTheTable() {
    const std::lock_guard lock(ModelNic::Mutex());
    for (uint16_t& queue : nic_->table) queue = (queue + 1) % kCount;
  }

  std::string near_;
  Address server_;
  ModelNic* nic_ = nullptr;
};

TEST_F(ShardsOnAModel, ClientsLandOnTheShardWhoseQueueTheyComeTo) {
  for (const char* model : {"mlx5", "ice", "iavf", "i40e", "ixgbe", "igb", "ena", "gve24"}) {
    SCOPED_TRACE(model);
    Start(model);
    ExpectSpreadWithNoHandOver(client(), server_);
    ExpectEveryShardAtOnce(AddClient(), server_);
    EXPECT_GT(HandedOver(), 0U);
  }
}

TEST_F(ShardsOnAModel, WhatCannotBeSpreadIsHandedOver) {
  for (const auto& [model, options] : {std::pair("bnxt", ",queues=4"),
                                       {"virtio", ",queues=4"},
                                       {"netvsc", ",queues=4"},
                                       {"ice", ",queues=2"}}) {
    SCOPED_TRACE(model);
    Start(model, options);
    ExpectEveryShardAtOnce(client(), server_);
    std::set<std::optional<uint64_t>> reached;
    for (int round = 0; round < 200 && reached.size() < kCount; ++round) {
      ASSERT_EQ(client().Open({}), absl::OkStatus());
      reached.insert(WhoIs(client(), server_));
    }
    EXPECT_THAT(reached, testing::ElementsAre(0U, 1U, 2U));
  }
}

TEST_F(ShardsOnAModel, TheSpreadingFollowsShardsThatCloseAndOpenAndOutlastsAReset) {
  for (const char* model : {"mlx5", "iavf", "i40e"}) {
    SCOPED_TRACE(model);
    Start(model);
    parties_[0].endpoint.reset();
    ExpectSpreadWithNoHandOver(client(), server_, kCount - 1);
    const std::optional<uint64_t> landed = WhoIs(client(), server_);
    ASSERT_EQ(parties_[0].Open({.address = server_, .shard = {0, kCount}}), absl::OkStatus());
    const std::vector<uint8_t> key = nic_->key;
    nic_->broken = true;
    nic_->Raise(RTE_ETH_EVENT_INTR_RESET);
    EXPECT_EQ(WhoIs(client(), server_), landed);
    EXPECT_EQ(nic_->key, key);
    ExpectSpreadWithNoHandOver(client(), server_);
  }
}

TEST_F(ShardsOnAModel, SleepingThreadsWakeEachOtherForWhatTheyHandOver) {
  Start("ice");
  std::atomic<bool> done = false;
  std::vector<std::thread> threads;
  threads.reserve(kCount);
  for (size_t index = 0; index < kCount; ++index) {
    threads.emplace_back([&done, &shard = parties_[index]] {
      for (; !done; shard.worker.Sleep(std::chrono::milliseconds(200))) shard.Poll();
    });
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (int round = 0; round < 50 && client().Open({}).ok(); ++round) {
    client().answers.clear();
    client().Ask(server_);
    for (size_t index = 0; index < kCount; ++index) client().Ask(Of(server_, index));
    while (client().answers.size() <= kCount && std::chrono::steady_clock::now() < deadline) {
      client().worker.Sleep(std::chrono::milliseconds(1));
      client().Poll();
    }
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(parties_[0].askers.size() + parties_[1].askers.size() + parties_[2].askers.size(),
            50 * (kCount + 1));
}

// As if its source port had changed between them.
TEST_F(ShardsOnAModel, TwoHellosThatLandApartMakeOneConnection) {
  Start("ice");
  ASSERT_TRUE(WhoIs(client(), server_));
  ASSERT_EQ(client().Open({}), absl::OkStatus());
  PollUntil([&] { return FramesWaiting() == 0; });
  client().Ask(server_);
  for (int hello = 0; hello < 2; ++hello) {
    for (const size_t before = FramesWaiting(); FramesWaiting() == before;) client().Poll();
    TurnTheTable();
  }
  PollUntil([&] { return client().answers.contains(server_.key()); });
  const uint64_t landed = client().answers.at(server_.key());
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(WhoIs(client(), server_), landed);
    TurnTheTable();
  }
  EXPECT_EQ(parties_[0].meetings + parties_[1].meetings + parties_[2].meetings, 2U);
  EXPECT_GT(HandedOver(), 0U);
}

TEST_F(ShardsOnAModel, AnotherPortIsServedMeanwhileAndSteeredAfterwards) {
  for (const char* model : {"ice", "ena"}) {
    SCOPED_TRACE(model);
    Start(model);
    device_ = near_;
    const Address other = AddClient().endpoint->address();
    ExpectSpreadWithNoHandOver(client(), server_);
    EXPECT_EQ(WhoIs(client(), other), 99U);
    for (size_t index = 0; index < kCount; ++index) parties_[index].endpoint.reset();
    for (int round = 0; round < 12; ++round) {
      ASSERT_EQ(client().Open({}), absl::OkStatus());
      PollUntil([&] { return FramesWaiting() == 0; });
      client().Ask(other);
      while (FramesWaiting() == 0) client().Poll();
      const std::lock_guard lock(ModelNic::Mutex());
      EXPECT_EQ(nic_->queues[kCount].arrived.size(), FramesWaiting());
    }
  }
}

}  // namespace
}  // namespace skua::test
