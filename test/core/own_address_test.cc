// Ports with several hosts, of both families, and what a peer that cannot be reached is blamed on.

#include <memory>
#include <string>

#include "cluster/puppet.h"
#include "core/lab.h"

namespace skua::test {
namespace {

constexpr Address kSecond = Address::FromIpv4(0x0a090001, 0);
constexpr Address kThird = Address::FromIpv4(0x0a0a0001, 0);

// Sends a message and its answer, and returns the name under which the server saw the client.
Address Ask(Lab& lab, Node& client, Node& server, Address asked) {
  const Transfer& request = lab.Receive(server, 8);
  EXPECT_EQ(lab.Await(lab.Send(client, asked, 8)), Error::kNone);
  const Transfer& answer = lab.Receive(client, 8);
  lab.Send(server, request.completion.peer, 8);
  EXPECT_TRUE(lab.AwaitAll());
  EXPECT_EQ(answer.completion.peer, asked);
  return request.completion.peer;
}

TEST(Wildcard, OneClientMayAskEveryHostAndIsAnsweredFromEach) {
  for (const uint32_t features : {wire::kOfferedFeatures, 0U}) {
    Lab lab;
    const std::vector<Address> others = {kSecond, kThird, lab.Host(0x0a090001, true)};
    Node& server = lab.Add({.settings = {.keepalive = 0ms},
                            .link = {.other_hosts = others},
                            .ipv6 = true,
                            .any_host = true});
    Node& client = lab.Add({.features = features, .ipv6 = true, .any_host = true});
    std::vector<Address> asked = {server.address(), Address::FromIpv4(0x0a000001, Node::kPort)};
    for (const Address host : others) asked.push_back(host.WithPort(Node::kPort));
    std::vector<Address> names;
    names.reserve(asked.size());
    for (const Address one : asked) names.push_back(Ask(lab, client, server, one));
    for (size_t i = 0; i < asked.size(); ++i)
      EXPECT_EQ(Ask(lab, client, server, asked[i]), names[i]);
    EXPECT_EQ(server.usage().peers, asked.size());
    EXPECT_EQ(lab.hosts().Format(names.back()), lab.hosts().Format(client.address()));

    const Transfer& directed = lab.Receive(server, 8, {.source = names[1]});
    lab.Send(client, asked[3], 8);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_EQ(directed.completion.peer, names[3]);

    // An alias still leads back the same way when its connection has parted.
    lab.RunFor(70s);
    ASSERT_EQ(server.usage().peers, 0U);
    const Transfer& late = lab.Receive(client, 8);
    lab.Send(server, names[3], 8);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_EQ(late.completion.peer, asked[3]);
    EXPECT_EQ(lab.Total(Count::kPeersFailed) + lab.Total(Count::kPathChallenges), 0U);
  }
}

TEST(Wildcard, ReachesItselfAtAnyOfItsHosts) {
  Lab lab;
  Node& node = lab.Add({.link = {.other_hosts = {kSecond, kThird}}, .any_host = true});
  for (const Address self :
       {node.address(), kSecond.WithPort(Node::kPort), kThird.WithPort(Node::kPort)}) {
    const Transfer& received = lab.Receive(node, 5000);
    const Transfer& sent = lab.Send(node, self, 5000);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, received));
    EXPECT_EQ(received.completion.peer, self);
  }
}

// The host from which a server hears a wildcard port, on a machine whose route prefers kSecond.
Address HostHeard(bool publishes, bool only_the_route_works, uint16_t port = 0) {
  Lab lab;
  Node& machine = lab.Add({.link = {.other_hosts = {kSecond}}});
  Node& server = lab.Add();
  lab.network().SetFilter([&](const sim::Frame& frame) -> sim::Verdict {
    const bool astray = frame.source.WithPort(0) == machine.address().WithPort(0);
    const bool is_way_back = frame.destination.WithPort(0) == machine.address().WithPort(0);
    return {.copies = astray && only_the_route_works ? 0U : 1U, .delay = is_way_back ? 1ms : 0ms};
  });
  const auto client =
      message::Endpoint::Open(machine.engine(), machine.device(), Address().WithPort(port)).value();
  if (publishes) client->Publish();
  server.Freeze(true);  // For long enough that both ways are tried.
  const Transfer& received = lab.Receive(server, 0);
  EXPECT_EQ(machine.Submit(client->Send(
                {.peer = server.address(), .target = &machine.target(), .quiet = true})),
            Error::kNone);
  lab.RunFor(2s);
  server.Freeze(false);
  EXPECT_EQ(lab.Await(received), Error::kNone);
  lab.RunFor(1s);
  lab.network().SetFilter(nullptr);
  return received.completion.peer.WithPort(0);
}

TEST(Wildcard, CallsAsTheRouteSaysUnlessPeersKnowItsAddressAndThatWorks) {
  EXPECT_EQ(HostHeard(/*publishes=*/false, /*only_the_route_works=*/false), kSecond);
  EXPECT_EQ(HostHeard(/*publishes=*/true, /*only_the_route_works=*/false),
            Address::FromIpv4(0x0a000001, 0));
  EXPECT_EQ(HostHeard(/*publishes=*/true, /*only_the_route_works=*/false, 9),
            Address::FromIpv4(0x0a000001, 0));
  EXPECT_EQ(HostHeard(/*publishes=*/true, /*only_the_route_works=*/true), kSecond);
}

TEST(Ipv6, AStrangerIsEnteredOnlyWhenItsCookieComesBack) {
  Lab lab;
  Node& node = lab.Add({.ipv6 = true});
  const size_t before = lab.hosts().table().size();
  Puppet puppet(lab, node, lab.hosts().Note(*base::IpHost::Parse("2001:db8::1"), 9));
  ASSERT_TRUE(puppet.Greet());
  EXPECT_EQ(lab.hosts().table().size(), before);
  ASSERT_TRUE(puppet.Confirm());
  EXPECT_EQ(lab.hosts().table().Format(node.peers().at(0).address), "[2001:db8::1]:9");
}

TEST(Ipv6, FramesLeaveRoomForItsHeader) {
  Lab lab;
  Node& sender = lab.Add({.ipv6 = true});
  ASSERT_TRUE(lab.Exchange(sender, lab.Add({.ipv6 = true}), kMiB));
  EXPECT_EQ(sender.peers().at(0).frame_bytes, 1452U);
}

TEST(Ipv6, AnAddressFromNowhereIsRefused) {
  Lab lab;
  Node& node = lab.Add({.ipv6 = true});
  const Address unknown = lab.hosts().table().Name(*base::IpHost::Parse("2001:db8::2"), 9);
  EXPECT_EQ(lab.Send(node, unknown, 8).error(), Error::kInvalidArgument);
  EXPECT_EQ(lab.Send(node, base::kAnyIpv6.WithPort(9), 8).error(), Error::kInvalidArgument);
}

TEST(Causes, AreNamedWhileWaitingAndAtTheEnd) {
  Lab lab(1, {.icmp = true});
  Node& client = lab.Add();
  Node& stopped = lab.Add();
  stopped.Freeze(true);
  for (const auto& [peer, words] : std::vector<std::pair<Address, std::string>>{
           {Address::FromIpv4(0x0a010005, 9), "no route to 10.1.0.5"},
           {stopped.address().WithPort(9), "nothing listens on that port at 10.0.0.2:9"},
           {lab.Host(1, true).WithPort(9),
            "the endpoint has no IPv6 address from which to reach fd00::ffff:0:1"},
           {stopped.address(), Describe(Error::kPeerTimeout)}}) {
    const Transfer& sent = lab.Send(client, peer, 8);
    lab.RunFor(9s);
    EXPECT_FALSE(sent.ended);
    EXPECT_EQ(client.engine().Explain(peer, Error::kPeerTimeout), words);
    EXPECT_EQ(lab.Await(sent), Error::kPeerTimeout);
    EXPECT_EQ(client.engine().Explain(peer, Error::kPeerTimeout), words);
    EXPECT_EQ(client.engine().Explain(peer, Error::kBadKey), Describe(Error::kBadKey));
    EXPECT_TRUE(client.log().back().ends_with(words)) << client.log().back();
  }
  stopped.Freeze(false);
}

TEST(Causes, ARefusalNeitherEndsTheWaitNorOutlivesIt) {
  Lab lab(1, {.icmp = true});
  Node& client = lab.Add({.settings = {.peer_timeout = 1s}});
  Node& server = lab.Add();
  server.Kill();
  const Transfer& sent = lab.Send(client, server, 8);
  lab.RunFor(500ms);
  server.Start();
  const Transfer& received = lab.Receive(server, 8);
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));

  lab.network().Partition(client.address(), server.address());
  EXPECT_EQ(lab.Await(lab.Send(client, server, 8)), Error::kPeerTimeout);
  EXPECT_EQ(client.engine().Explain(server.address(), Error::kPeerTimeout),
            Describe(Error::kPeerTimeout));
}

TEST(Causes, OutlastARouterThatFallsSilentAndAPeerThatIsStillHeard) {
  Lab lab;
  Node& client = lab.Add();
  Node& server = lab.Add({.settings = {.peer_timeout = 60s}});
  lab.Connect(client, server);
  lab.network().SetFilter([&](const sim::Frame& frame) {
    return sim::Verdict{.destination = frame.source == client.address()
                                           ? Address::FromIpv4(0x0c000001, 9)
                                           : Address()};
  });
  lab.Receive(client, 8);
  lab.Send(server, client, 8);
  const Transfer& sent = lab.Send(client, server, 8);
  lab.network().conditions().icmp = true;
  lab.RunFor(1s);
  lab.network().conditions().icmp = false;
  EXPECT_EQ(lab.Await(sent), Error::kPeerTimeout);
  EXPECT_EQ(client.engine().Explain(server.address(), Error::kPeerTimeout), "no route to 10.0.0.2");
}

TEST(Causes, AreKnownForEachOfAThousandDeadPeers) {
  Lab lab(1, {.icmp = true});
  Node& client = lab.Add();
  for (uint32_t i = 0; i < 1000; ++i) lab.Send(client, Address::FromIpv4(0x0b000000 + i, 9), 8);
  ASSERT_TRUE(lab.AwaitAll());
  for (uint32_t i = 0; i < 1000; ++i) {
    const Address peer = Address::FromIpv4(0x0b000000 + i, 9);
    ASSERT_TRUE(
        client.engine().Explain(peer, Error::kPeerTimeout).starts_with("no route to 11.0."));
  }
}

}  // namespace
}  // namespace skua::test
