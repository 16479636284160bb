// Peers behind NAT, peers that move, and those who only pretend to.

#include <vector>

#include "cluster/nat.h"
#include "cluster/puppet.h"
#include "core/lab.h"

namespace skua::test {
namespace {

using Datagram = std::vector<std::byte>;

wire::PacketType TypeOf(base::Bytes datagram) {
  return base::Load<wire::Header>(datagram.data()).type();
}

// A client behind a NAT, and a server that knows it by the address of its first packet.
struct BehindNat {
  explicit BehindNat(NodeOptions options = {}, const sim::Conditions& conditions = {},
                     base::Duration lifetime = 30s)
      : lab(1, conditions),
        client(lab.Add(options)),
        server(lab.Add({.features = options.features, .ipv6 = options.ipv6})),
        nat(lab.network(), lab.Host(0x0b000001, options.ipv6), lifetime) {
    nat.Hide(client.address());
    lab.network().SetFilter(std::ref(nat));
    const Transfer& first = lab.Receive(server, 8);
    lab.Send(client, server, 8);
    EXPECT_TRUE(lab.AwaitAll());
    name = first.completion.peer;
  }
  ~BehindNat() { lab.network().SetFilter(nullptr); }

  testing::AssertionResult Ask() {
    const Transfer& received = lab.Receive(server, 8, {.source = name});
    const Transfer& sent = lab.Send(client, server, 8);
    EXPECT_TRUE(lab.AwaitAll());
    return Delivered(sent, received);
  }

  Lab lab;
  Node& client;
  Node& server;
  Nat nat;
  Address name;
};

TEST(Moving, TransfersInBothDirectionsOutliveNewPortsAndHosts) {
  for (const bool ipv6 : {false, true}) {
    BehindNat net({.ipv6 = ipv6}, Faults(0.02));
    Lab& lab = net.lab;
    const Transfer& up = lab.Send(net.client, net.server, 8 * kMiB);
    const Transfer& up_in = lab.Receive(net.server, 8 * kMiB, {.source = net.name});
    const Transfer& down = lab.Send(net.server, net.name, 8 * kMiB);
    const Transfer& down_in = lab.Receive(net.client, 8 * kMiB);
    for (uint32_t move = 1; move <= 6; ++move) {
      lab.RunFor(100us);
      ASSERT_FALSE(up.ended);
      net.nat.Restart(lab.Host(0x0b000001 + move / 2, ipv6));
      ASSERT_TRUE(lab.RunUntil([&] { return net.server.count(Count::kMigrations) == move; }));
    }
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(up, up_in));
    EXPECT_TRUE(Delivered(down, down_in));
    EXPECT_EQ(net.server.peers().at(0).address, net.name);
    EXPECT_NE(net.server.peers().at(0).remote, net.name);
    EXPECT_EQ(net.server.peer_events().size(), 1U);
  }
}

TEST(Moving, ARequestAfterTheMappingHasExpiredIsAnswered) {
  BehindNat net({.settings = {.keepalive = 0ms}}, {}, 1s);
  net.lab.RunFor(3s);
  EXPECT_TRUE(net.Ask());
  EXPECT_EQ(net.server.count(Count::kMigrations), 1U);
  EXPECT_EQ(net.client.count(Count::kKeepalives), 0U);
}

TEST(Moving, APeerThatMovedAndThenRestartedIsFoundOutAtOnce) {
  BehindNat net;
  // More than a search for the connection of a reset would walk.
  for (size_t i = 0; i < 70; ++i) net.lab.Connect(net.lab.Add(), net.server);
  net.nat.Restart();
  ASSERT_TRUE(net.Ask());
  net.client.Kill();
  net.client.Start();
  EXPECT_EQ(net.lab.Await(net.lab.Send(net.server, net.name, 8)), Error::kPeerReset);
}

TEST(Moving, TakesAResponseAsTheWireFormatHasIt) {
  Lab lab;
  Node& node = lab.Add();
  Puppet puppet(lab, node);
  puppet.terms().initiator.features = wire::kPathValidation;
  ASSERT_TRUE(puppet.Connect());
  const Address elsewhere = Address::FromIpv4(0x0c000001, 9);
  puppet.MoveTo(elsewhere);
  puppet.AcknowledgeAll();
  EXPECT_EQ(node.peers().at(0).remote, Puppet::kAddress);
  puppet.Respond();
  EXPECT_EQ(node.peers().at(0).remote, elsewhere);
}

TEST(Moving, WhatWasQueuedForAPeerNeverGoesToANewcomerAtItsOldAddress) {
  BehindNat net;
  net.nat.Restart();
  ASSERT_TRUE(net.Ask());
  net.client.Freeze(true);
  for (size_t i = 0; i < 200; ++i) net.lab.Send(net.server, net.name, 20 * kKiB);
  Puppet newcomer(net.lab, net.server, net.name);
  ASSERT_TRUE(newcomer.Connect());
  EXPECT_TRUE(net.lab.AwaitAll());
  EXPECT_TRUE(newcomer.records().empty());
  net.client.Kill();
}

TEST(Forgery, AChallengeFromElsewhereDoesNotChangeTheHostThatAnswers) {
  Lab lab;
  const Address other_host = Address::FromIpv4(0x0a090001, 0);
  Node& server = lab.Add({.link = {.other_hosts = {other_host}}, .any_host = true});
  Puppet puppet(lab, server);
  puppet.terms().initiator.features = wire::kOfferedFeatures;
  ASSERT_TRUE(puppet.Connect());
  Datagram challenge(wire::kHeaderBytes);
  wire::Seal(puppet.HeaderFor(wire::PacketType::kPathChallenge), challenge);
  lab.network().Inject(Address::FromIpv4(0x0c000001, 9), other_host.WithPort(Node::kPort),
                       challenge);
  lab.RunFor(1ms);
  Address source;
  lab.network().SetFilter(
      [&](const sim::Frame& frame) { return source = frame.source, sim::Verdict(); });
  puppet.Send(puppet.HeaderFor(wire::PacketType::kProbe));
  EXPECT_EQ(source, server.address());
}

TEST(Keepalive, HoldsTheWayOpenForAProgramThatPeeks) {
  BehindNat net;
  EXPECT_FALSE(net.client.queue().Peek({}, {}, nullptr));
  net.lab.RunFor(600s);
  EXPECT_EQ(net.lab.Await(net.lab.Send(net.server, net.name, 8)), Error::kNone);
  net.lab.Receive(net.client, 8);
}

TEST(Moving, AnOldPeerGetsNoChallenge) {
  BehindNat net({.features = 0});
  net.nat.Restart();
  net.lab.Receive(net.server, 8);
  EXPECT_EQ(net.lab.Await(net.lab.Send(net.client, net.server, 8)), Error::kPeerTimeout);
  EXPECT_EQ(net.server.count(Count::kPathChallenges), 0U);
}

TEST(Keepalive, HoldsTheWayOpenForAsLongAsAReceiveIsPosted) {
  for (const uint32_t features : {wire::kOfferedFeatures, 0U}) {
    BehindNat net({.features = features});
    const Transfer& answer = net.lab.Receive(net.client, 8);
    const uint64_t before = net.lab.network().statistics().sent;
    net.lab.RunFor(3600s);
    EXPECT_LE(net.lab.network().statistics().sent - before, 60 * 7U);
    const Transfer& sent = net.lab.Send(net.server, net.name, 8);
    ASSERT_TRUE(net.lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, answer));
    EXPECT_EQ(net.server.count(Count::kMigrations), 0U);
    EXPECT_EQ(net.server.count(Count::kKeepalives), 0U);

    net.lab.RunFor(125s);
    EXPECT_EQ(net.client.usage().peers + net.server.usage().peers, 0U);
    EXPECT_EQ(net.client.peer_events().back().cause, Error::kNone);
  }
}

TEST(Keepalive, ServesAMappingOfUnderASecond) {
  BehindNat net({.settings = {.keepalive = 100ms}}, {}, 150ms);
  const Transfer& answer = net.lab.Receive(net.client, 8);
  net.lab.RunFor(10s);
  const Transfer& sent = net.lab.Send(net.server, net.name, 8);
  ASSERT_TRUE(net.lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, answer));
  EXPECT_EQ(net.server.count(Count::kMigrations), 0U);
}

TEST(Keepalive, MendsAMappingThatWasLost) {
  BehindNat net;
  const Transfer& answer = net.lab.Receive(net.client, 8);
  net.lab.RunFor(2s);
  net.nat.Restart();
  net.lab.RunFor(15s);
  const Transfer& sent = net.lab.Send(net.server, net.name, 8);
  ASSERT_TRUE(net.lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, answer));
}

TEST(Keepalive, DoesNotKeepADeadPeer) {
  BehindNat net;
  net.client.endpoint().SetHandler(1, [](const ActiveMessage&) {});
  net.lab.RunFor(100s);
  ASSERT_EQ(net.client.usage().peers, 1U);
  net.server.Kill();
  net.lab.RunFor(75s);
  EXPECT_EQ(net.client.usage().peers, 0U);
}

TEST(Keepalive, CostsAThousandIdlePeersOnePacketEachAndNoAnswer) {
  Lab lab;
  Node& client = lab.Add();
  for (size_t i = 0; i < 1000; ++i) ASSERT_TRUE(lab.Exchange(client, lab.Add()));
  lab.RunFor(5s);
  const uint64_t before = lab.network().statistics().sent;
  lab.RunFor(45s);
  EXPECT_EQ(lab.network().statistics().sent - before, 3000U);
  EXPECT_EQ(client.usage(), message::Usage{.peers = 1000});
}

// Someone who has seen all but the handshake sends it again from elsewhere, and returns what comes.
TEST(Forgery, NeitherMovesAConnectionNorDrawsMoreThanItSent) {
  BehindNat net;
  Lab& lab = net.lab;
  const Address forger = Address::FromIpv4(0x0c000001, 9);
  std::vector<Datagram> seen;
  size_t bytes_sent = 0;
  size_t bytes_drawn = 0;
  const auto forge = [&](base::Bytes datagram, Address to) {
    bytes_sent += datagram.size();
    lab.network().Inject(forger, to, datagram);
  };
  lab.network().SetFilter([&](const sim::Frame& frame) {
    if (frame.source == net.client.address()) {
      seen.emplace_back(frame.payload.begin(), frame.payload.end());
    } else if (frame.destination == forger) {
      bytes_drawn += frame.payload.size();
      EXPECT_LE(bytes_drawn, bytes_sent);
      // The token as its own response.
      auto header = base::Load<wire::Header>(frame.payload.data());
      header.version_and_type = wire::VersionAndType(wire::PacketType::kPathResponse);
      header.connection = base::Load<wire::Header>(seen[0].data()).connection;
      Datagram response(wire::kHeaderBytes);
      wire::Seal(header, response);
      lab.network().Inject(forger, net.server.address(), response);
    }
    return net.nat(frame);
  });
  net.nat.Restart();  // So that a true response is among what is seen.
  ASSERT_TRUE(net.Ask());
  ASSERT_TRUE(std::ranges::any_of(
      seen, [](const Datagram& one) { return TypeOf(one) == wire::PacketType::kPathResponse; }));
  const Address remote = net.server.peers().at(0).remote;

  const Transfer& sent = lab.Send(net.server, net.name, kMiB);
  const Transfer& received = lab.Receive(net.client, kMiB);
  for (size_t i = 0; !sent.ended; ++i) {
    forge(seen[i % seen.size()], net.server.address());
    forge(seen.back(), net.server.address());
    lab.RunFor(2us);
  }
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_GT(bytes_drawn, 0U);
  EXPECT_GT(net.server.count(Count::kDropBadPath), 0U);
  EXPECT_EQ(net.server.peers().at(0).remote, remote);
  lab.network().SetFilter(std::ref(net.nat));
}

TEST(Forgery, AResponseWorksOnce) {
  Lab lab;
  Node& client = lab.Add();
  Node& server = lab.Add();
  lab.Connect(client, server);
  const Address away = Address::FromIpv4(0x0b000001, 9);
  bool is_away = true;
  Datagram response;
  lab.network().SetFilter([&](const sim::Frame& frame) -> sim::Verdict {
    if (frame.destination == away) return {.destination = client.address()};
    if (frame.source != client.address() || !is_away) return {};
    if (TypeOf(frame.payload) == wire::PacketType::kPathResponse) {
      response.assign(frame.payload.begin(), frame.payload.end());
    }
    return {.source = away};
  });
  for (const bool leaves : {true, false}) {
    is_away = leaves;
    ASSERT_TRUE(lab.Exchange(client, server));
    lab.RunFor(1ms);
  }
  ASSERT_EQ(server.count(Count::kMigrations), 2U);
  lab.network().Inject(away, server.address(), response);
  lab.RunFor(1ms);
  EXPECT_EQ(server.peers().at(0).remote, client.address());
  lab.network().SetFilter(nullptr);
}

}  // namespace
}  // namespace skua::test
