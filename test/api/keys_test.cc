// Keys in the C++ API, over real sockets on loopback.

#include <gmock/gmock.h>
#include <skua/worker.h>

#include <array>
#include <chrono>
#include <deque>
#include <list>
#include <string>
#include <vector>

#include "api/key_fixture.h"

namespace skua::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct Party {
  Party(const std::string& device, const EndpointOptions& options)
      : worker(Worker::Open({.device = device,
                             .settings = {.linger = 0ms},
                             .log = [this](LogLevel, std::string_view line) { log += line; }})
                   .value()),
        endpoint(worker.OpenEndpoint(options).value()) {
    endpoint.SetPeerHook([this](const PeerEvent& event) { events.push_back(event); });
    endpoint.SetHandler(0, [this](const ActiveMessage& message) { heard.push_back(message.key); });
  }

  bool HasLogged(std::string_view text) const { return log.find(text) != std::string::npos; }

  std::string log;
  std::vector<PeerEvent> events;
  std::vector<KeyId> heard;
  std::deque<Completion> done;
  Worker worker;
  Endpoint endpoint;
};

class Keys : public testing::Test {
 protected:
  Party& Open(const std::string& device, const EndpointOptions& options = {}) {
    return parties_.emplace_back(device, options);
  }
  Party& OpenWith(const std::vector<SecretKey>& keys) { return Open("udp:lo", {.keys = keys}); }

  void PollUntil(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    while (!condition()) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      for (Party& party : parties_) {
        party.worker.Poll();
        for (Completion next; party.worker.TakeCompletions({&next, 1}) != 0;)
          party.done.push_back(next);
      }
    }
  }

  Completion Next(Party& party) {
    PollUntil([&] { return !party.done.empty(); });
    if (party.done.empty()) return {.error = Error::kNoMessage};
    const Completion next = party.done.front();
    party.done.pop_front();
    return next;
  }

  Error Ask(Party& client, Address server) {
    const Error error = client.endpoint.Request(server, 0, {}, {});
    return error != Error::kNone ? error : Next(client).error;
  }
  Error Ask(Party& client, Party& server) { return Ask(client, server.endpoint.address()); }

  const SecretKey old_ = KeyNumbered(1);
  const SecretKey new_ = KeyNumbered(2);
  std::list<Party> parties_;
};

TEST_F(Keys, AServerCanTellWhichKeyEachPeerUsed) {
  Party& server = OpenWith({old_, new_});
  KeyId caller = 0;
  server.endpoint.Serve(0, [&](const IncomingCall& call) {
    caller = call.key;
    EXPECT_EQ(server.endpoint.Answer(call.id, {}), Error::kNone);
  });
  for (const SecretKey& key : {old_, new_}) {
    Party& client = OpenWith({key});
    const Address to = server.endpoint.address();
    ASSERT_EQ(Ask(client, server), Error::kNone);
    EXPECT_EQ(server.heard.back(), IdOf(key));
    EXPECT_EQ(server.events.back().key, IdOf(key));
    EXPECT_EQ(server.endpoint.KeyOf(client.endpoint.address()), IdOf(key));
    EXPECT_EQ(client.worker.Report().peers.at(0).key, IdOf(key));
    ASSERT_EQ(client.endpoint.Call(to, 0, {}, {}), Error::kNone);
    EXPECT_EQ(Next(client).error, Error::kNone);
    EXPECT_EQ(caller, IdOf(key));

    // One that is stored, and one that waits at its sender.
    for (const size_t size : {size_t{10}, size_t{300'000}}) {
      std::string sent(size, 's');
      std::string received(size, 'r');
      const std::array<iovec, 2> buffers = {{{sent.data(), size}, {received.data(), size}}};
      ASSERT_EQ(client.endpoint.SendTagged(to, 1, {buffers.data(), 1}), Error::kNone);
      PollUntil([&] { return server.endpoint.Peek(1).has_value(); });
      ASSERT_EQ(server.endpoint.ReceiveTagged(1, {&buffers[1], 1}), Error::kNone);
      EXPECT_EQ(server.worker.KeyOf(Next(server)), IdOf(key));
      EXPECT_EQ(Next(client).error, Error::kNone);
      EXPECT_TRUE(received == sent);
    }
  }
}

TEST_F(Keys, BothSidesOfARefusalSeeWhy) {
  const auto refuse = [&](Party& client, Party& server, const char* here, const char* there) {
    EXPECT_EQ(Ask(client, server), Error::kUnauthenticated);
    EXPECT_THAT(client.worker.Explain(server.endpoint.address(), Error::kUnauthenticated),
                HasSubstr(here));
    EXPECT_THAT(server.log, HasSubstr(there));
    EXPECT_TRUE(server.events.empty() && server.heard.empty());
  };
  refuse(OpenWith({old_}), OpenWith({new_}), "wrong key", "wrong key");
  refuse(Open("udp:lo"), OpenWith({new_}), "this endpoint has none", "the peer has no key");
  refuse(OpenWith({old_}), Open("udp:lo"), "the peer has no key", "this endpoint has none");
}

TEST_F(Keys, RemovingOneEndsOnlyItsConnections) {
  Party& server = OpenWith({old_, new_});
  Party& evicted = OpenWith({old_});
  Party& kept = OpenWith({new_});
  ASSERT_EQ(Ask(evicted, server), Error::kNone);
  ASSERT_EQ(Ask(kept, server), Error::kNone);
  ASSERT_TRUE(server.endpoint.SetKeys({&new_, 1}).ok());
  EXPECT_EQ(server.endpoint.KeyOf(evicted.endpoint.address()), 0U) << "before any poll";
  PollUntil([&] { return server.events.size() == 3 && evicted.events.size() == 2; });
  EXPECT_EQ(server.events.back().key, IdOf(old_));
  EXPECT_EQ(evicted.events.back().cause, Error::kUnauthenticated);
  EXPECT_EQ(Ask(evicted, server), Error::kUnauthenticated);
  EXPECT_EQ(Ask(kept, server), Error::kNone);
  EXPECT_EQ(kept.events.size(), 1U);
}

TEST_F(Keys, NoCallLeadsToClearText) {
  const ScratchKeyFile file(HexOf(old_));
  Party& keyed = Open(file.device());
  Party& clear = Open("udp:lo");
  EXPECT_FALSE(keyed.worker.OpenEndpoint({.keys = std::span<const SecretKey>()}).ok());
  EXPECT_FALSE(keyed.endpoint.SetKeys({}).ok());
  EXPECT_FALSE(keyed.endpoint.SetKeys(std::vector<SecretKey>(1)).ok());
  EXPECT_FALSE(clear.endpoint.SetKeys({&old_, 1}).ok());
  for (const absl::Status& status :
       {keyed.worker.OpenDatagramEndpoint().status(),
        clear.worker.OpenDatagramEndpoint({.device = file.device()}).status(),
        clear.worker.OpenDatagramEndpoint({.keys = std::span(&old_, 1)}).status()}) {
    EXPECT_THAT(std::string(status.message()), HasSubstr("clear text"));
  }
}

TEST_F(Keys, AreRotatedByRewritingFilesAndNoOperationFails) {
  const ScratchKeyFile file(HexOf(old_));
  Party& server = Open(file.device());
  Party& client = Open(file.device());
  Party& fixed = Open(file.device(), {.keys = std::span(&old_, 1)});
  const auto ask_until = [&](const std::function<bool()>& condition) {
    PollUntil([&] { return Ask(client, server) != Error::kNone || condition(); });
    ASSERT_TRUE(condition()) << client.log;
  };
  const auto rewrite = [&](const std::string& text) {
    server.log = client.log = "";
    file.Write(text);
    ask_until([&] { return server.HasLogged("took") && client.HasLogged("took"); });
  };
  ask_until([] { return true; });
  rewrite(HexOf(old_) + "\n" + HexOf(new_));
  EXPECT_EQ(server.heard.back(), IdOf(old_));
  rewrite(HexOf(new_) + "\n" + HexOf(old_));
  ask_until([&] { return server.heard.back() == IdOf(new_); });
  rewrite(HexOf(new_));
  EXPECT_EQ(Ask(client, server), Error::kNone);
  EXPECT_EQ(server.events.size(), 1U);
  EXPECT_EQ(Ask(fixed, server), Error::kUnauthenticated) << "keys in memory follow no file";
}

TEST_F(Keys, StayAsTheyWereIfTheFileIsSpoiltOrGone) {
  const ScratchKeyFile spoilt(HexOf(old_));
  const ScratchKeyFile gone(HexOf(old_));
  Party& server = Open(spoilt.device());
  Party& client = Open(gone.device());
  spoilt.Write(HexOf(new_) + "\nabc\n");
  std::remove(gone.path().c_str());
  PollUntil([&] { return server.HasLogged("line 2") && client.HasLogged("has gone"); });
  EXPECT_THAT(server.log, HasSubstr("the keys stay as they were"));
  ASSERT_EQ(Ask(client, server), Error::kNone);
  EXPECT_EQ(server.heard.back(), IdOf(old_));
}

TEST_F(Keys, GuardEveryShard) {
  const std::span keys(&old_, 1);
  Party& first = Open("udp:lo", {.shard = {0, 3}, .keys = keys});
  const Address address = first.endpoint.address();
  Party& second = Open("udp:lo", {.address = address, .shard = {1, 3}, .keys = keys});
  const auto bare = second.worker.OpenEndpoint({.address = address, .shard = {2, 3}});
  EXPECT_THAT(std::string(bare.status().message()), HasSubstr("to all or to none"));

  Party& client = OpenWith({old_});
  EXPECT_EQ(Ask(client, AddressOfShard(address, 0).value()), Error::kNone);
  EXPECT_EQ(Ask(client, AddressOfShard(address, 1).value()), Error::kNone);
  EXPECT_THAT(first.heard, testing::ElementsAre(IdOf(old_)));
  EXPECT_THAT(second.heard, testing::ElementsAre(IdOf(old_)));
  for (const PeerReport& peer : client.worker.Report().peers) EXPECT_EQ(peer.key, IdOf(old_));
  EXPECT_EQ(Ask(client, address), Error::kNone);
  EXPECT_EQ(Ask(Open("udp:lo"), AddressOfShard(address, 1).value()), Error::kUnauthenticated);
}

}  // namespace
}  // namespace skua::test
