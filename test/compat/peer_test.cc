// How connections between the release and today's code begin and end.

#include <array>
#include <future>

#include "compat/native_peer.h"

namespace skua::test {
namespace {

TEST_P(NativeTest, HandshakesThatCrossMakeOneConnection) {
  const Message message{.payload = Payload(50)};
  for (int attempt = 0; attempt < 10; ++attempt) {
    Open({}, {});
    std::array<std::string, 2> rooms;
    Post(client(), message, rooms[0], 1);
    Post(server(), message, rooms[1], 1);
    Send(client(), server(), message);
    Send(server(), client(), message);
    for (NativePeer* const peer : {&client(), &server()}) {
      ExpectSuccesses(*peer, 2);
      EXPECT_EQ(peer->Count("peers_up"), 1U);
    }
    EXPECT_EQ(rooms, (std::array{message.payload, message.payload}));
  }
}

TEST_P(NativeTest, ShardsServeTheReleaseAndItHasNone) {
  if (GetParam().server == Version::kRelease) {
    skua_address named = 0;
    ASSERT_EQ(CALL(client(), skua_address_of_shard, server().address(), 0, &named, nullptr),
              SKUA_OK);
    ASSERT_EQ(CALL(client(), skua_send, client().endpoint(), named, nullptr, 0, nullptr), SKUA_OK);
    EXPECT_EQ(Next(client()).error, SKUA_ERROR_NO_SUCH_SHARD);
    return;
  }
  const std::string device = GetParam().Device();
  NativePeer first(Version::kToday, device, {}, {.shard_count = 2});
  NativePeer second(Version::kToday, device, {},
                    {.address = first.address(), .shard_index = 1, .shard_count = 2});
  for (int round = 0; round < 200; ++round) {
    if (first.Count("messages_unexpected") != 0 && second.Count("messages_unexpected") != 0) return;
    NativePeer caller(Version::kRelease, GetParam().Device(), {});
    Send(caller, first, {.payload = "hello", .flags = SKUA_SEND_INJECT});
    PollUntil({&caller, &first, &second}, [&] { return !caller.completions.empty(); });
    ASSERT_EQ(caller.completions.front().error, SKUA_OK);
  }
  FAIL() << "all clients landed on one shard";
}

TEST_P(NativeTest, AServerAtItsLimitRefusesTheHandshake) {
  Open({}, {.max_peers = 1});
  Deliver(client(), server(), {{.payload = "first"}});
  NativePeer late(GetParam().client, GetParam().Device(), {});
  Send(late, server(), {.payload = "second", .flags = SKUA_SEND_INJECT});
  PollUntil({&late, &server()}, [&] { return !late.completions.empty(); });
  EXPECT_EQ(late.completions.front().error, SKUA_ERROR_TOO_MANY_PEERS);
}

TEST_P(NativeTest, IdlePeersPartByAgreementAndMeetAgain) {
  Open({.idle_timeout_ms = 20}, {});
  Deliver(client(), server(), {{.payload = Payload(5000)}});
  Until([&] { return !client().partings.empty() && !server().partings.empty(); });
  Deliver(client(), server(), {{.payload = Payload(6000)}});
  for (NativePeer* const peer : {&client(), &server()}) {
    EXPECT_GE(peer->Count("peers_up"), 2U);
    EXPECT_GE(peer->Count("peers_parted"), 1U);
    EXPECT_EQ(peer->Count("peers_failed"), 0U);
  }
}

TEST_P(NativeTest, ACloseDeliversWhatWasSentAndFailsWhatIsOwed) {
  Open({.linger_ms = kPatienceMs}, {});
  const Message unwanted{.payload = Payload(2 * kEagerBytes)};
  Send(server(), client(), unwanted);
  Until([&] { return client().Count("messages_unexpected") == 1; });

  std::vector<Message> messages;
  for (size_t i = 0; i < 300; ++i) {
    messages.push_back({.payload = Payload(i, i), .flags = SKUA_SEND_INJECT | SKUA_SEND_QUIET});
  }
  for (size_t i = 0; i < messages.size(); ++i) Send(client(), server(), messages[i], i);
  // A close polls its own worker, and returns only when it has been answered.
  auto closing = std::async(std::launch::async, &NativePeer::CloseEndpoint, &client());
  PollUntil({&server()},
            [&] { return closing.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
  EXPECT_EQ(Next(server()).error, SKUA_ERROR_PEER_CLOSED);
  EXPECT_EQ(server().partings, std::vector{SKUA_ERROR_PEER_CLOSED});

  std::vector<std::string> rooms(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) Post(server(), messages[i], rooms[i], i);
  ExpectReceived(client(), server(), messages, rooms);
}

TEST_P(NativeTest, APeerThatWasGivenUpIsResetAndConnectsAfresh) {
  Open({}, {.peer_timeout_ms = 500});
  const Message unwanted{.payload = Payload(2 * kEagerBytes), .tag = 1};
  Send(client(), server(), unwanted);
  Until([&] { return server().Count("messages_unexpected") == 1; });
  Send(server(), client(), {.tag = 2});
  PollUntil({&server()}, [&] { return !server().completions.empty(); });
  EXPECT_EQ(Next(server()).error, SKUA_ERROR_PEER_TIMEOUT);
  EXPECT_EQ(Next(client()).error, SKUA_ERROR_PEER_RESET);
  EXPECT_GT(server().Count("resets_sent"), 0U);
  Deliver(client(), server(), {{.payload = Payload(5000)}});
  EXPECT_EQ(client().Count("peers_up"), 2U);
}

}  // namespace
}  // namespace skua::test
