// Workers that ask each other who they are, for tests of shards. One thread polls all.

#ifndef SKUA_TEST_DRIVERS_PARTIES_H_
#define SKUA_TEST_DRIVERS_PARTIES_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <skua/worker.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace skua::test {

inline constexpr uint8_t kAsk = 1;
inline constexpr uint8_t kTell = 2;
inline constexpr size_t kCount = 3;
inline constexpr Settings kSettings = {.linger = std::chrono::milliseconds(0)};

inline Address Of(Address server, size_t index) { return *AddressOfShard(server, index); }

// Answers each question with its number, and notes who has answered its own.
struct Party {
  Party(const std::string& device, const Settings& settings, uint64_t own_number)
      : worker(*Worker::Open({.device = device, .settings = settings})), number(own_number) {}

  absl::Status Open(const EndpointOptions& options) {
    absl::StatusOr<Endpoint> opened = worker.OpenEndpoint(options);
    if (!opened.ok()) return opened.status();
    endpoint = *std::move(opened);
    endpoint->SetHandler(kAsk, [this](const ActiveMessage& question) {
      askers.push_back(question.from.address);
      EXPECT_EQ(endpoint->Reply(question.from, kTell, {&number, 1}, {}, {.quiet = true}),
                Error::kNone);
    });
    endpoint->SetHandler(kTell, [this](const ActiveMessage& answer) {
      answers[answer.from.address.key()] = answer.arguments[0];
    });
    endpoint->SetPeerHook([this](const PeerEvent& event) {
      event.up ? void(++meetings) : partings.push_back(event.cause);
    });
    return absl::OkStatus();
  }

  void Ask(Address peer) {
    answers.erase(peer.key());
    EXPECT_EQ(endpoint->Request(peer, kAsk, {}, {}, {.quiet = true}), Error::kNone);
  }

  void Poll() {
    worker.Poll();
    for (Completion each; worker.TakeCompletions({&each, 1}) != 0;) failures.push_back(each.error);
  }

  uint64_t Count(std::string_view name) const {
    for (const Reading& reading : worker.Statistics()) {
      if (reading.name == name) return reading.value;
    }
    return 0;
  }

  Worker worker;
  const uint64_t number;
  std::map<uint64_t, uint64_t> answers;
  std::vector<Address> askers;
  std::vector<Error> failures;
  std::vector<Error> partings;
  size_t meetings = 0;
  std::optional<Endpoint> endpoint;
};

class Parties : public testing::Test {
 protected:
  // For a test that plays the network itself.
  virtual void Carry() {}

  Party& Add(uint64_t number = 99) { return parties_.emplace_back(device_, settings_, number); }

  Party& AddClient() {
    Party& client = Add();
    EXPECT_EQ(client.Open({}), absl::OkStatus());
    return client;
  }

  Address AddServer(Address wanted = {}) {
    for (size_t index = 0; index < kCount; ++index) {
      Party& shard = Add(index);
      EXPECT_EQ(shard.Open({.address = wanted, .shard = {index, kCount}}), absl::OkStatus());
      wanted = shard.endpoint.value().address();
    }
    return wanted;
  }

  template <typename Condition>
  void PollUntil(Condition condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (!condition()) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      Carry();
      for (Party& party : parties_) {
        if (&party != stalled_) party.Poll();
      }
    }
  }

  // The number of whoever answers, if the answer comes from `peer`.
  std::optional<uint64_t> WhoIs(Party& client, Address peer) {
    client.failures.clear();
    client.Ask(peer);
    PollUntil([&] { return client.answers.contains(peer.key()) || !client.failures.empty(); });
    const auto answer = client.answers.find(peer.key());
    return answer != client.answers.end() ? std::optional(answer->second) : std::nullopt;
  }

  void ExpectEveryShardAtOnce(Party& client, Address server) {
    const size_t before = client.answers.size();
    client.Ask(server);
    for (size_t index = 0; index < kCount; ++index) client.Ask(Of(server, index));
    PollUntil([&] { return client.answers.size() == before + kCount + 1; });
    const uint64_t landed = client.answers.at(server.key());
    for (size_t index = 0; index < kCount; ++index) {
      EXPECT_EQ(client.answers.at(Of(server, index).key()), index);
      EXPECT_EQ(WhoIs(client, Of(server, index)), index);
      EXPECT_EQ(WhoIs(client, server), landed);
    }
    EXPECT_THAT(client.partings, testing::IsEmpty());
  }

  // Over the shards of the first server.
  uint64_t HandedOver() const {
    uint64_t sum = 0;
    for (size_t index = 0; index < kCount; ++index)
      sum += parties_[index].Count("link_handed_over");
    return sum;
  }

  // Has `client` come as one new endpoint after another, until `shards` of the first server have
  // had two each. The shard is polled first, since others look at a queue that is left for 3 ms.
  void ExpectSpreadWithNoHandOver(Party& client, Address server, size_t shards = kCount) {
    std::map<uint64_t, int> landings;
    const auto had_two = [](const auto& landing) { return landing.second >= 2; };
    for (int round = 0; std::cmp_less(std::ranges::count_if(landings, had_two), shards); ++round) {
      ASSERT_LT(round, 300);
      ASSERT_EQ(client.Open({}), absl::OkStatus());
      const std::optional<uint64_t> landed = WhoIs(client, server);
      ASSERT_TRUE(landed);
      ++landings[*landed];
      for (Party& party : parties_) party.Poll();
      const uint64_t before = HandedOver();
      for (int question = 0; question < 10; ++question) {
        client.Ask(server);
        PollUntil([&] {
          client.Poll();
          Carry();
          for (int poll = 0; poll < 8; ++poll) parties_[*landed].Poll();
          // The others get their turn if the question has come to one of them.
          stalled_ = &client;
          return client.answers.contains(server.key());
        });
      }
      stalled_ = nullptr;
      EXPECT_EQ(HandedOver(), before);
    }
    EXPECT_EQ(client.Count("local_frames_received"), 0U) << "shared memory bypassed the link";
  }

  std::string device_ = "udp:lo";
  Settings settings_ = kSettings;
  std::deque<Party> parties_;
  const Party* stalled_ = nullptr;
};

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_PARTIES_H_
