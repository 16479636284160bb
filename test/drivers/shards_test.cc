// Workers that share one address, over real links. One thread polls all, unless a test says not.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <skua/worker.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "drivers/parties.h"
#include "emulator.h"

namespace skua::test {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;

struct Place {
  std::string name;
  std::string device;
  std::string listen;
};

class Shards : public Parties, public testing::WithParamInterface<Place> {
 protected:
  void SetUp() override {
    if (IsEmulated()) GTEST_SKIP() << kEmulatorCannotSteer;
    device_ = GetParam().device;
    const Address wanted = *ResolveAddress(GetParam().listen);
    absl::StatusOr<Worker> trial = Worker::Open({.device = device_});
    const absl::Status status =
        trial.ok() ? trial->OpenEndpoint({wanted}).status() : trial.status();
    if (!status.ok()) GTEST_SKIP() << status;
    server_ = AddServer(wanted);
    // The device's own address may not be on loopback, where the traffic is to stay.
    const bool is_wildcard = device_ == "udp" || device_.starts_with("udp,");
    dialed_ = is_wildcard ? Address::FromIpv4(0x7f000001, server_.port()) : server_;
  }

  Address server_;
  Address dialed_;
};

// SKUA_TEST_NEAR names another device to run on.
std::vector<Place> Places() {
  if (const char* device = secure_getenv("SKUA_TEST_NEAR")) {
    return {{"device", std::string(device) + ",local=0", ":0"}};
  }
  return {{"ipv4", "udp:lo", "127.0.0.1:0"},
          {"ipv6", "udp:lo", "[::1]:0"},
          {"interface", "udp:lo", ":0"},
          {"wildcard", "udp,local=0", ":0"},
          {"neighbours", "udp", ":0"},
          {"faults", "udp:lo,loss=10%,reorder=10%,duplicate=10%", ":0"},
          {"memif", "memif:shards" + std::to_string(getpid()), ":0"}};
}

INSTANTIATE_TEST_SUITE_P(On, Shards, testing::ValuesIn(Places()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Shards, ClientsAreSpreadAndStay) {
  Party& client = Add();
  std::set<std::optional<uint64_t>> reached;
  for (int round = 0; round < 200 && reached.size() < kCount; ++round) {
    ASSERT_EQ(client.Open({}), absl::OkStatus());
    const std::optional<uint64_t> first = WhoIs(client, dialed_);
    ASSERT_TRUE(first);
    EXPECT_EQ(WhoIs(client, dialed_), first);
    reached.insert(first);
  }
  EXPECT_EQ(reached.size(), kCount);
}

TEST_P(Shards, OneClientReachesEveryShardAndTheSharedAddress) {
  ExpectEveryShardAtOnce(AddClient(), dialed_);
}

TEST_P(Shards, AShardReachesItsOwnServerAndAnother) {
  ExpectEveryShardAtOnce(parties_[1], dialed_);
  const Address other = dialed_.WithPort(AddServer(*ResolveAddress(GetParam().listen)).port());
  for (size_t index = 0; index < kCount; ++index) ExpectEveryShardAtOnce(parties_[index], other);
  EXPECT_THAT(parties_[kCount].askers, testing::Contains(Of(dialed_, 2)));
}

TEST_P(Shards, AServerMayHaveJustOne) {
  Party& only = Add();
  ASSERT_EQ(only.Open({.address = *ResolveAddress(GetParam().listen), .shard = {0, 1}}),
            absl::OkStatus());
  const Address server = dialed_.WithPort(only.endpoint->address().port());
  EXPECT_TRUE(WhoIs(AddClient(), server));
  EXPECT_TRUE(WhoIs(AddClient(), Of(server, 0)));
}

TEST_P(Shards, NamingOneThatDoesNotExistFails) {
  Party& client = AddClient();
  const Address plain = dialed_.WithPort(AddClient().endpoint->address().port());
  for (const Address wrong : {Of(dialed_, kCount), Of(dialed_, 255), Of(plain, 0)}) {
    EXPECT_FALSE(WhoIs(client, wrong));
    EXPECT_THAT(client.failures, testing::ElementsAre(Error::kNoSuchShard));
  }
}

TEST_P(Shards, OneClosesAndOpensAgain) {
  Party& client = AddClient();
  EXPECT_EQ(WhoIs(client, Of(dialed_, 1)), 1U);
  parties_[0].endpoint.reset();
  Party& newcomer = Add();
  for (int round = 0; round < 12; ++round) {
    ASSERT_EQ(newcomer.Open({}), absl::OkStatus());
    EXPECT_THAT(WhoIs(newcomer, dialed_), testing::Optional(testing::Ne(0U)));
  }
  client.Ask(Of(dialed_, 0));
  EXPECT_EQ(WhoIs(client, Of(dialed_, 2)), 2U);
  ASSERT_EQ(parties_[0].Open({.address = server_, .shard = {0, kCount}}), absl::OkStatus());
  PollUntil([&] { return client.answers.contains(Of(dialed_, 0).key()); });
  EXPECT_EQ(client.answers.at(Of(dialed_, 0).key()), 0U);
  EXPECT_EQ(WhoIs(client, Of(dialed_, 1)), 1U);
}

TEST_P(Shards, ThePortIsInUseUntilTheLastHasGone) {
  Party& other = Add();
  const auto failure = [&](Shard shard) {
    return std::string(other.Open({.address = server_, .shard = shard}).message());
  };
  EXPECT_THAT(failure({}), HasSubstr("in use"));
  EXPECT_THAT(failure({1, kCount}), HasSubstr("its own index"));
  EXPECT_THAT(failure({3, 4}), HasSubstr("the same count"));
  EXPECT_THAT(failure({3, 3}), HasSubstr("the index below it"));
  EXPECT_THAT(failure({1, 0}), HasSubstr("the index below it"));
  EXPECT_THAT(failure({0, kMaxShards + 1}), HasSubstr("from 1 to 256"));
  parties_[0].endpoint.reset();
  parties_[1].endpoint.reset();
  EXPECT_THAT(failure({}), HasSubstr("in use"));
  parties_[2].endpoint.reset();
  EXPECT_EQ(failure({}), "");
}

TEST_F(Parties, AnotherServerCannotJoinTheSockets) {
  const Address server = AddServer();
  device_ = "udp:lo,dscp=1";  // It knows as little of the first server as another process would.
  EXPECT_THAT(std::string(Add().Open({.address = server, .shard = {0, kCount}}).message()),
              HasSubstr("in use"));
}

TEST_F(Parties, OnUdpNothingIsHandedOverAndAStalledShardDelaysNoOther) {
  const Address server = AddServer();
  Party& client = AddClient();
  stalled_ = &parties_.front();
  for (size_t index = 0; index < kCount; ++index) client.Ask(Of(server, index));
  PollUntil([&] { return client.answers.size() == kCount - 1; });
  stalled_ = nullptr;
  for (int round = 0; round < 100; ++round) {
    for (size_t index = 0; index < kCount; ++index) client.Ask(Of(server, index));
  }
  PollUntil([&] { return parties_[0].askers.size() == 101 && parties_[2].askers.size() == 101; });
  for (const Party& party : parties_) EXPECT_EQ(party.Count("link_handed_over"), 0U);
}

TEST_F(Parties, AClientThatPartsComesBackToItsShard) {
  settings_.idle_timeout = milliseconds(5);
  const Address server = AddServer();
  settings_ = kSettings;
  settings_.keepalive = {};  // Or it would decline to part.
  Party& client = AddClient();
  const std::optional<uint64_t> first = WhoIs(client, server);
  for (size_t round = 1; round <= 5; ++round) {
    PollUntil([&] { return parties_[first.value()].partings.size() >= round; });
    EXPECT_EQ(WhoIs(client, server), first);
  }
  EXPECT_THAT(parties_[first.value()].partings, testing::Each(Error::kNone));
}

TEST_F(Parties, EveryShardHearsThatAClientIsANewProcess) {
  const Address server = AddServer();
  device_ = "udp:lo,delay=20ms";  // So its farewell is lost with its worker.
  Party& client = AddClient();
  const Address address = client.endpoint->address();
  for (size_t index = 0; index < kCount; ++index) WhoIs(client, Of(server, index));
  parties_.pop_back();
  ASSERT_EQ(Add().Open({.address = address}), absl::OkStatus());
  for (size_t index = 0; index < kCount; ++index) {
    parties_[index].Ask(address);
    PollUntil([&] { return !parties_[index].partings.empty(); });
    EXPECT_EQ(parties_[index].partings.front(), Error::kPeerReset);
  }
}

TEST_F(Parties, SleepingThreadsServeAThousandClients) {
  const Address server = AddServer();
  std::atomic<bool> done = false;
  std::vector<std::thread> threads;
  for (Party& shard : parties_) {
    threads.emplace_back([&] {
      for (; !done; shard.worker.Sleep(milliseconds(50))) shard.Poll();
    });
  }
  Party client(device_, settings_, 99);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (int round = 0; round < 1000 && client.Open({}).ok(); ++round) {
    client.Ask(server);
    for (; client.answers.empty() && std::chrono::steady_clock::now() < deadline; client.Poll()) {
      client.worker.Sleep(milliseconds(1));
    }
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
  size_t served = 0;
  for (const Party& shard : parties_) {
    EXPECT_GT(shard.askers.size(), 200U);
    served += shard.askers.size();
  }
  EXPECT_EQ(served, 1000U);
}

TEST(ShardAddresses, AreWrittenAsTheyAreRead) {
  for (const std::string text : {"127.0.0.1:7000/0", "127.0.0.1:7000/255", "[::1]:7000/3"}) {
    EXPECT_EQ(ResolveAddress(text)->ToString(), text);
  }
  EXPECT_EQ(Of(*ResolveAddress("[::1]:7000/1"), 3), *ResolveAddress("[::1]:7000/3"));
  for (const char* text : {"127.0.0.1:7000/", "127.0.0.1:7000/256", "127.0.0.1:7000/-1",
                           "127.0.0.1:7000/1/2", "127.0.0.1:0/1", ":7000/1"}) {
    EXPECT_FALSE(ResolveAddress(text).ok()) << text;
  }
  Party party("udp:lo", kSettings, 0);
  EXPECT_FALSE(party.Open({.address = *ResolveAddress("127.0.0.1:7000/0")}).ok());
  EXPECT_FALSE(party.worker.OpenDatagramEndpoint({.shard = {0, 2}}).ok());
}

}  // namespace
}  // namespace skua::test
