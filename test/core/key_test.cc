// Keys as their operators meet them. stranger_test.cc has what they keep out.

#include <gmock/gmock.h>
#include <malloc.h>

#include <algorithm>

#include "cluster/nat.h"
#include "cluster/puppet.h"
#include "core/lab.h"

namespace skua::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<SecretKey> Keys(std::initializer_list<uint64_t> numbers) {
  std::vector<SecretKey> keys;
  for (const uint64_t number : numbers) keys.push_back(TestKey(number));
  return keys;
}

std::string IdText(uint64_t number) { return crypto::FormatKeyId(IdOfTestKey(number)); }

TEST(Keys, NoPayloadIsOnTheWire) {
  for (const size_t hop_bytes : {size_t{9000}, wire::kLeastFrameBytes}) {
    Lab lab(1, {.loss = 0.05, .hop_datagram_bytes = hop_bytes, .icmp = true});
    lab.UseKeys(Keys({1}));
    Content wire;
    lab.network().SetFilter([&](const sim::Frame& frame) {
      wire.insert(wire.end(), frame.payload.begin(), frame.payload.end());
      return sim::Verdict();
    });
    Node& one = lab.Add();
    Node& other = lab.Add();
    Window& window = lab.Register(other, 100 * kKiB);
    for (const size_t size : {size_t{32}, size_t{5000}, 100 * kKiB}) {
      const Transfer& received = lab.Receive(other, size);
      const Transfer& sent = lab.Send(one, other, size);
      const Transfer& written = lab.Write(one, other, window.at(0), size);
      const Transfer& read = lab.Read(one, other, window.at(0), size, {.fence = true});
      ASSERT_TRUE(lab.AwaitAll());
      EXPECT_TRUE(Delivered(sent, received));
      EXPECT_TRUE(Delivered(written, read));
      for (const Transfer* each : {&sent, &written}) {
        const auto end = each->content.end();
        EXPECT_TRUE(std::search(wire.begin(), wire.end(), end - 12, end) == wire.end());
      }
    }
    EXPECT_EQ(lab.Total(Count::kPacketsSplit) != 0, hop_bytes == wire::kLeastFrameBytes);
    Lab::Revoke(other, window);
  }
}

TEST(Keys, AMismatchIsRefusedQuicklyAndBothSidesSayWhy) {
  struct Case {
    NodeOptions client, server;
    std::string client_says, server_says;
  };
  const std::vector<Case> cases = {
      {{.keys = Keys({1})},
       {.keys = Keys({2, 3})},
       "the peer does not have the key with the id " + IdText(1),
       "the peer uses the key with the id " + IdText(1)},
      {{}, {.keys = Keys({1})}, "this endpoint has none", "the peer has no key"},
      {{.keys = Keys({1})}, {}, "the peer has no key", "this endpoint has none"},
      {{.keys = Keys({1})}, {.features = 0}, "a version of Skua that has no keys", ""}};
  for (const Case& each : cases) {
    Lab lab;
    Node& client = lab.Add(each.client);
    Node& server = lab.Add(each.server);
    const base::Time start = lab.now();
    EXPECT_EQ(lab.Await(lab.Send(client, server, 8)), Error::kUnauthenticated);
    EXPECT_LT(lab.now() - start, 500ms);
    EXPECT_THAT(client.engine().Explain(server.address(), Error::kUnauthenticated),
                HasSubstr(each.client_says));
    EXPECT_THAT(client.log(), ElementsAre(HasSubstr(each.client_says)));
    if (!each.server_says.empty()) {
      EXPECT_THAT(server.log(), ElementsAre(HasSubstr(each.server_says)));
    }
    EXPECT_EQ(server.usage(), message::Usage());
    EXPECT_EQ(lab.Total(Count::kKeyAgreements), 0U);
  }
}

TEST(Keys, HandlersCompletionsAndTheHookTellWhichOneAPeerUsed) {
  Lab lab;
  Node& server = lab.Add({.keys = Keys({1, 2, 3})});
  Window& window = lab.Register(server, 8);
  std::vector<KeyId> seen;
  const auto note = [&](const Completion& end) {
    seen.push_back(server.engine().KeyOf(end.key_number));
  };
  server.endpoint().SetHandler(0, [&](const ActiveMessage& one) { seen.push_back(one.key); });
  lab.on_remote_write = [&](Node&, const Completion& end) { note(end); };
  for (const uint64_t number : {3, 2}) {
    seen.clear();
    Node& client = lab.Add({.keys = Keys({number})});
    for (const size_t size : {size_t{8}, 100 * kKiB}) {
      const Transfer& received = lab.Receive(server, size);
      lab.Send(client, server, size);
      ASSERT_TRUE(lab.AwaitAll());
      note(received.completion);
    }
    lab.SendActive(client, server.address(), {}, 8);
    lab.Write(client, server, window.at(0), 8, {.data = 1});
    lab.Send(client, server, 8);
    ASSERT_TRUE(lab.AwaitAll());
    seen.push_back(server.endpoint().KeyOf(client.address()));
    seen.push_back(server.peer_events().back().key);
    client.Close();
    lab.RunFor(1ms);
    ASSERT_EQ(server.peer_events().back().cause, Error::kPeerClosed);
    seen.push_back(server.peer_events().back().key);
    const Transfer& stored = lab.Receive(server, 8);
    ASSERT_EQ(lab.Await(stored), Error::kNone);
    note(stored.completion);
    EXPECT_EQ(seen, std::vector(8, IdOfTestKey(number)));
  }
  Lab::Revoke(server, window);
}

TEST(Keys, ARotationInThreeStepsEndsNoConnection) {
  Lab lab(1, Faults(0.1));
  lab.UseKeys(Keys({1}));
  Node& server = lab.Add();
  Node& busy = lab.Add();
  Node& idle = lab.Add();
  ASSERT_TRUE(lab.Exchange(idle, server));
  ASSERT_TRUE(lab.Exchange(server, server));
  for (const auto& keys : {Keys({1, 2}), Keys({2, 1}), Keys({2})}) {
    for (Node& node : lab.nodes()) {
      const Transfer& received = lab.Receive(server, kMiB);
      const Transfer& sent = lab.Send(busy, server, kMiB);
      lab.RunFor(50us);
      node.SetKeys(keys);
      ASSERT_TRUE(lab.AwaitAll());
      ASSERT_TRUE(Delivered(sent, received));
    }
    lab.RunFor(5s);
  }
  for (Node& node : lab.nodes()) {
    EXPECT_EQ(server.endpoint().KeyOf(node.address()), IdOfTestKey(2));
    EXPECT_TRUE(lab.Exchange(server, node));
  }
  EXPECT_EQ(lab.Total(Count::kPeersFailed) + lab.Total(Count::kPeersParted), 0U);
}

TEST(Keys, AConnectionKeepsItsKeyUntilThePeerHasTheNext) {
  Lab lab;
  lab.UseKeys(Keys({1}));
  Node& server = lab.Add();
  Node& client = lab.Add();
  lab.Connect(client, server);
  client.SetKeys(Keys({2, 1}));
  lab.RunFor(5s);
  EXPECT_TRUE(lab.Exchange(client, server));
  EXPECT_EQ(server.endpoint().KeyOf(client.address()), IdOfTestKey(1));
  EXPECT_THAT(server.log(), ElementsAre(HasSubstr("keeps its old key")));
  server.SetKeys(Keys({1, 2}));
  lab.RunFor(1s);
  EXPECT_EQ(server.endpoint().KeyOf(client.address()), IdOfTestKey(2));
  EXPECT_EQ(client.endpoint().KeyOf(server.address()), IdOfTestKey(2));
}

TEST(Keys, RemovingOneEndsItsConnectionsAndNoOthers) {
  Lab lab;
  Node& server = lab.Add({.keys = Keys({1, 2})});
  Node& stays = lab.Add({.keys = Keys({1})});
  Node& goes = lab.Add({.keys = Keys({2})});
  lab.Connect(stays, server);
  const Transfer& waiting = lab.Send(goes, server, kMiB);
  // By a handler, for the very peer that has called it.
  server.endpoint().SetHandler(0, [&](const ActiveMessage&) { server.SetKeys(Keys({1})); });
  lab.SendActive(goes, server.address(), {}, 8);
  lab.RunFor(1ms);
  EXPECT_EQ(waiting.error(), Error::kUnauthenticated);
  EXPECT_EQ(lab.Await(lab.Receive(server, kMiB)), Error::kUnauthenticated);
  EXPECT_THAT(goes.log(), ElementsAre(HasSubstr("has removed the key with the id " + IdText(2))));
  EXPECT_THAT(server.log(), Contains(HasSubstr(IdText(2) + " was removed")));
  EXPECT_EQ(lab.Await(lab.Send(goes, server, 8)), Error::kUnauthenticated);
  EXPECT_TRUE(lab.Exchange(stays, server));
  EXPECT_EQ(stays.count(Count::kPeersUp), 1U);
}

TEST(Keys, APeerThatTakesOurIdForItsOwnStillGoesWithItsKey) {
  Lab lab;
  Node& node = lab.Add({.keys = Keys({1, 2})});
  PuppetKeys keys(lab, TestKey(1), 0);
  const auto answer = [&](wire::PacketType type, uint32_t id, base::Bytes body) {
    lab.network().Inject(
        Puppet::kAddress, node.address(),
        keys.Wrap({.version_and_type = wire::VersionAndType(type), .connection = id}, body));
  };
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const wire::PacketType type = wire::HeaderView(frame.payload.data()).type();
    if (type != wire::PacketType::kHello && type != wire::PacketType::kConfirm)
      return sim::Verdict();
    const base::Bytes body = frame.payload.subspan(wire::kHeaderBytes);
    auto terms = base::Load<wire::Handshake>(body.data());
    terms.acceptor = terms.initiator;
    if (type == wire::PacketType::kHello) {
      answer(wire::PacketType::kChallenge, 0, base::BytesOf(terms));
      return sim::Verdict();
    }
    crypto::Suite suite;
    const auto response = crypto::Respond(
        {suite, crypto::Key::From(TestKey(1), suite.hash).shared, base::BytesOf(terms)},
        base::Load<crypto::NoiseMessage>(&body[sizeof terms]), TestKey(9), 0);
    if (response) answer(wire::PacketType::kAccept, terms.initiator.connection, response->answer);
    return sim::Verdict();
  });
  const Transfer& sent = lab.Send(node, Puppet::kAddress, 8);
  lab.RunFor(1ms);
  ASSERT_EQ(node.endpoint().KeyOf(Puppet::kAddress), IdOfTestKey(1));
  node.SetKeys(Keys({2}));
  EXPECT_EQ(lab.Await(sent), Error::kUnauthenticated);
}

TEST(Keys, AClientGetsInWhileTheServerCallsItWithAKeyThatItLacks) {
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    Lab lab(seed);
    Node& server = lab.Add({.keys = Keys({1, 2})});
    Node& client = lab.Add({.keys = Keys({2})});
    const Transfer& sent = lab.Send(server, client, 8);
    const Transfer& received = lab.Receive(client, 8);
    lab.RunFor(1ms);
    EXPECT_TRUE(lab.Exchange(client, server));
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, received));
  }
}

TEST(Keys, AClientThatRestartsWithAnotherKeyGetsInOnceItsOldConnectionHasEnded) {
  for (const auto& [keys, longest] :
       {std::pair(Keys({2, 1}), 10ms), std::pair(Keys({2}), 11'000ms)}) {
    Lab lab;
    Node& server = lab.Add({.keys = Keys({1, 2})});
    Node& client = lab.Add({.keys = Keys({1})});
    lab.Connect(client, server);
    client.Kill();
    client.SetKeys(keys);
    client.Start();
    const base::Time start = lab.now();
    EXPECT_TRUE(lab.Exchange(client, server));
    EXPECT_LT(lab.now() - start, longest);
    EXPECT_EQ(server.endpoint().KeyOf(client.address()), IdOfTestKey(2));
  }
}

TEST(Keys, ARestartIsFoundAtOnceAlsoThroughANat) {
  for (const bool ipv6 : {false, true}) {
    Lab lab;
    Node& server = lab.Add({.ipv6 = ipv6, .any_host = true, .keys = Keys({1, 2})});
    Node& client = lab.Add({.ipv6 = ipv6, .keys = Keys({2})});
    Nat nat(lab.network(), lab.Host(0x0b000001, ipv6), 30s);
    nat.Hide(client.address());
    lab.network().SetFilter(std::ref(nat));
    ASSERT_EQ(lab.Await(lab.Write(client, server, {}, 1)), Error::kBadKey);
    nat.Restart();
    ASSERT_EQ(lab.Await(lab.Write(client, server, {}, 1)), Error::kBadKey);
    EXPECT_EQ(server.count(Count::kMigrations), 1U);
    server.Kill();
    server.Start();
    const base::Time start = lab.now();
    EXPECT_EQ(lab.Await(lab.Write(client, server, {}, 1)), Error::kPeerReset);
    EXPECT_LT(lab.now() - start, 1ms);
    EXPECT_EQ(lab.Await(lab.Write(client, server, {}, 1)), Error::kBadKey);
  }
}

TEST(Keys, ARestartWithoutTheKeyIsNamedAtTheDeadline) {
  for (const auto& keys : {Keys({2}), Keys({})}) {
    Lab lab;
    Node& server = lab.Add({.keys = Keys({1})});
    Node& client = lab.Add({.keys = Keys({1})});
    lab.Connect(client, server);
    server.Kill();
    server.SetKeys(keys);
    server.Start();
    EXPECT_EQ(lab.Await(lab.Send(client, server, 8)), Error::kPeerTimeout);
    if (!keys.empty()) {
      EXPECT_THAT(client.log(), ElementsAre(HasSubstr("restarted without the key")));
      EXPECT_THAT(server.log(), Contains(HasSubstr(IdText(1))));
    }
    EXPECT_EQ(lab.Await(lab.Send(client, server, 8)), Error::kUnauthenticated);
  }
}

TEST(Keys, BothSidesMayStartTogetherOnABadNetwork) {
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    Lab lab(seed, Faults(0.2));
    Node& one = lab.Add({.keys = Keys({1, 2})});
    Node& other = lab.Add({.keys = Keys({2, 1})});
    const Transfer& there = lab.Send(one, other, 8);
    lab.RunFor(lab.random().Below(20) * 1us);
    const Transfer& back = lab.Send(other, one, 8);
    const Transfer& here = lab.Receive(one, 8);
    const Transfer& yonder = lab.Receive(other, 8);
    ASSERT_TRUE(lab.AwaitAll());
    ASSERT_TRUE(Delivered(there, yonder) && Delivered(back, here));
  }
}

TEST(Keys, AThousandPeersThatStartTogetherAreTakenInTurn) {
  Lab lab;
  lab.set_checks_invariants(false);
  lab.UseKeys(Keys({1}));
  Node& server = lab.Add();
  std::vector<const Transfer*> sends;
  for (size_t i = 0; i < 1000; ++i) {
    // Less than the last of them has to wait.
    Node& client = lab.Add({.settings = {.peer_timeout = 300ms}});
    sends.push_back(&lab.Send(client, server, 8));
    lab.Receive(server, 8);
  }
  const base::Time start = lab.now();
  lab.RunFor(100ms);
  EXPECT_LE(server.count(Count::kKeyAgreements), 16U + 250U);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_LT(lab.now() - start, 1s);
  EXPECT_TRUE(std::ranges::all_of(sends, &Transfer::ok));
  EXPECT_EQ(server.count(Count::kKeyAgreements), 1000U);
}

// Under a sanitizer the C library sees no heap.
TEST(Keys, AnIdlePeerIsSmallEvenIfItsKeepalivesGoOn) {
  constexpr uint32_t kPeers = 1500;
  Lab lab;
  lab.set_checks_invariants(false);
  Node& server = lab.Add({.keys = Keys({1})});
  server.endpoint().SetPeerHook(nullptr);
  const auto heap_after_more_peers = [&](uint32_t first) {
    for (uint32_t host = first; host < first + kPeers; ++host) {
      Puppet puppet(lab, server, Address::FromIpv4(host, 9));
      EXPECT_TRUE(puppet.Connect());
      EXPECT_EQ(server.queue().Post({.quiet = true}), Error::kNone);
      puppet.SendRecord(wire::Lane::kRequests, {});
      lab.RunFor(host % 100 == 0 ? 1500ms : 400us);
      wire::Header keepalive = puppet.HeaderFor(wire::PacketType::kProbeAck);
      keepalive.number = {};
      puppet.Send(keepalive);
    }
    lab.RunFor(3s);
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  const size_t before = heap_after_more_peers(0x0b000000);
  EXPECT_LE(heap_after_more_peers(0x0c000000) - before, kPeers * 768U);
  EXPECT_EQ(server.usage().peers, 2 * kPeers);
  EXPECT_EQ(server.count(Count::kDropAuthentication), 0U);
}

}  // namespace
}  // namespace skua::test
