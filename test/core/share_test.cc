// What slow, stuck and dead peers cost the others: a pause is quiet, and every cap has a reserve.

#include "cluster/flows.h"
#include "cluster/isolation.h"
#include "core/lab.h"
#include "message/flow/flow_control.h"

namespace skua::test {
namespace {

TEST(Pauses, WasteLittleOnASlowConsumerAndShareItEvenly) {
  for (const size_t senders : {1, 20}) {
    for (const size_t bytes : {256, 2048}) {
      const SlowConsumerResult result = RunSlowConsumer({.senders = senders,
                                                         .bytes = bytes,
                                                         .stored_messages = 4096,
                                                         .measured_messages = 30'000});
      EXPECT_LE(result.sent_per_taken, 1.2) << senders << " of " << bytes;
      EXPECT_GE(result.fairness, 0.9);
      EXPECT_GE(result.pace, 0.99);
    }
  }
}

TEST(Pauses, EndWithHeadersOnlyIfThePayloadsOfTheCreditWouldNotFit) {
  const SlowConsumerResult result = RunSlowConsumer(
      {.senders = 300, .bytes = 4096, .stored_messages = 16'384, .measured_messages = 30'000});
  EXPECT_LE(result.sent_per_taken, 1.07);
  EXPECT_GE(result.pace, 0.99);
}

TEST(Pauses, AreQuietForASenderThatTakesNoCredit) {
  const SlowConsumerResult result =
      RunSlowConsumer({.gap = 2us, .sender_features = 0, .measured_messages = 100'000});
  EXPECT_LE(result.sent_per_taken, 1.2);
  EXPECT_GE(result.pace, 0.99);
}

TEST(Pauses, ASenderThatIsGivenNoCreditRestartsWithOneMessage) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}, .features = 0});
  for (size_t i = 0; i < 200; ++i) lab.Send(sender, receiver, 1000);
  lab.RunFor(1ms);
  const uint64_t before = sender.count(Count::kLinkBytesSent);
  for (size_t i = 0; i < 200; ++i) {
    ASSERT_EQ(lab.Await(lab.Receive(receiver, 1000)), Error::kNone);
    lab.RunFor(1ms);
  }
  EXPECT_LT(sender.count(Count::kLinkBytesSent) - before, 3 * 200 * 1000U);
}

TEST(Pauses, EndForLittleRoomIfNoMoreComes) {
  for (const uint32_t features : {wire::kOfferedFeatures, 0U}) {
    Lab lab;
    Node& sender = lab.Add({.features = features});
    Node& receiver = lab.Add({.settings = {.unexpected_messages = 900}});
    for (uint64_t tag = 0; tag < 1000; ++tag) lab.Send(sender, receiver, 8, {.tag = tag});
    for (uint64_t tag = 0; tag < 20; ++tag) {
      lab.RunFor(1ms);
      ASSERT_EQ(lab.Await(lab.Receive(receiver, 8, {.tag = 2 * tag})), Error::kNone);
      ASSERT_EQ(lab.Await(lab.Receive(receiver, 8, {.tag = 901 + 2 * tag})), Error::kNone);
    }
    for (size_t i = 0; i < 960; ++i) lab.Receive(receiver, 8, {.tag = 0, .ignore = UINT64_MAX});
  }
}

TEST(Pauses, AReceiveReachesTheNextMessageWhenTheRefusedOneIsCanceled) {
  for (const uint32_t features : {wire::kOfferedFeatures, 0U}) {
    Lab lab;
    Node& sender = lab.Add({.features = features});
    Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}});
    lab.Send(sender, receiver, 8, {.tag = 0});
    Transfer& refused = lab.Send(sender, receiver, 8, {.tag = 1});
    lab.Send(sender, receiver, 8, {.tag = 2});
    lab.RunFor(10ms);
    const Transfer& wanted = lab.Receive(receiver, 8, {.tag = 2});
    lab.RunFor(10ms);
    ASSERT_TRUE(sender.endpoint().Cancel(sender.target(), &refused));
    EXPECT_EQ(lab.Await(wanted), Error::kNone);
    lab.Receive(receiver, 8, {.tag = 0});
  }
}

TEST(Pauses, AReceiveReachesTheNextMessageWhenTheRefusedOneWasReleased) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.settings = {.unexpected_messages = 1}});
  ASSERT_EQ(lab.Await(lab.Send(sender, receiver, 8, {.tag = 0})), Error::kNone);
  lab.Send(sender, receiver, kMiB, {.tag = 1});
  lab.RunFor(1us);
  sender.engine().Release(sender.target());
  lab.RunFor(1ms);
  lab.Send(sender, receiver, 8, {.tag = 2});
  EXPECT_EQ(lab.Await(lab.Receive(receiver, 8, {.tag = 2})), Error::kNone);
  lab.Receive(receiver, 8, {.tag = 0});
}

TEST(Shares, PeersThatStopAfterAnnouncingHoldTheGrantsOnlyBriefly) {
  Lab lab;
  const NodeOptions options = {.link = {.bits_per_second = 10'000'000'000}};
  Node& receiver = lab.Add(options);
  for (size_t i = 0; i < 200; ++i) lab.Send(lab.Add(options), receiver, 256 * kKiB, {.tag = 0});
  lab.RunFor(1ms);
  for (size_t i = 1; i <= 200; ++i) {
    lab.nodes()[i].Freeze(true);
    lab.Receive(receiver, 256 * kKiB, {.tag = 0});
  }
  const base::Time start = lab.now();
  EXPECT_TRUE(lab.Exchange(lab.Add(options), receiver, 256 * kKiB));
  EXPECT_LT(lab.now() - start, 3ms) << "alone it takes 250 us";
  for (Node& node : lab.nodes()) node.Freeze(false);
}

TEST(Shares, AThousandHoardersLeaveRoomInTheStore) {
  Lab lab;
  lab.set_checks_invariants(false);
  const Settings caps = {.unexpected_bytes = 8 * kMiB, .unexpected_messages = 8192};
  Node& receiver = lab.Add({.settings = caps});
  for (size_t i = 0; i < 1000; ++i) {
    Node& hoarder = lab.Add();
    for (size_t j = 0; j < 30; ++j) lab.Send(hoarder, receiver, 500, {.tag = 0});
    lab.RunFor(100us);
  }
  EXPECT_LE(receiver.usage().unexpected_messages, 2 * caps.unexpected_messages);
  EXPECT_LE(receiver.usage().unexpected_bytes, caps.unexpected_bytes);
  Node& polite = lab.Add();
  for (size_t i = 0; i < 20; ++i) {
    ASSERT_EQ(lab.Await(lab.Send(polite, receiver, 500, {.tag = 1})), Error::kNone);
    ASSERT_EQ(lab.Await(lab.Receive(receiver, 500, {.tag = 1})), Error::kNone);
  }
  EXPECT_EQ(polite.count(Count::kNotReadyReceived), 0U);
  for (size_t i = 0; i < 30'000; ++i) lab.Receive(receiver, 500, {.tag = 0});
}

TEST(Shares, PeersThatNeverReceiveLeaveTheSenderRoomForOthers) {
  // The first size runs into the cap on copies, and the second into that on operations.
  for (const size_t bytes : {kMaxInjectBytes, 64 * kKiB}) {
    Cluster cluster(1);
    cluster.set_checks_invariants(false);
    Flows flows(cluster);
    Node& hub = cluster.Add();
    const FlowPlan hoarded = {
        .bytes = bytes, .in_flight = bytes > kMaxInjectBytes ? SIZE_MAX : 0, .posted = 0};
    for (size_t i = 0; i < 5; ++i)
      flows.Start(hub, cluster.Add({.settings = {.unexpected_bytes = 0}}), hoarded);
    flows.RunFor(20ms);
    const message::Usage held = hub.usage();
    ASSERT_TRUE(held.copied_bytes >= message::kMaxCopiedBytes ||
                held.outbound >= message::kMaxOperations);
    EXPECT_LT(held.copied_bytes, message::kMaxCopiedBytes / 10 * 11);
    const Flows::Flow& healthy = flows.Start(hub, cluster.Add(), {.bytes = bytes, .in_flight = 32});
    EXPECT_EQ(healthy.sent, 32U);
    flows.RunFor(1ms);
    EXPECT_GT(healthy.received, 64U);
  }
}

TEST(Shares, UnpulledRepliesHoldUpOnlyTheirOwnPriority) {
  Lab lab;
  Node& client = lab.Add();
  Node& server = lab.Add();
  std::vector<uint64_t> pending;
  client.endpoint().SetHandler(
      1, [&](const ActiveMessage& reply) { pending.push_back(reply.pending); });
  server.endpoint().SetHandler(2, [](const ActiveMessage&) {});
  server.endpoint().SetHandler(1, [&](const ActiveMessage& request) {
    lab.SendActive(server, client.address(), {.handler = 1, .reply_to = request.from.connection},
                   2000);
  });
  for (size_t i = 0; i < message::kMaxDebts + 500; ++i) {
    ASSERT_FALSE(lab.SendActive(client, server.address(), {.handler = 1}, 0).refused);
    if (i % 100 == 0) lab.RunFor(1ms);
  }
  lab.RunFor(10ms);
  ASSERT_TRUE(client.peers().at(0).paused);
  for (size_t i = 0; i < 1000; ++i) {
    ASSERT_EQ(lab.Await(lab.SendActive(client, server.address(), {.handler = 2}, 0,
                                       {.priority = Priority::kUrgent})),
              Error::kNone);
  }
  for (size_t i = 0; i < message::kMaxDebts + 500; ++i) {
    ASSERT_TRUE(lab.RunUntil([&] { return i < pending.size(); }));
    lab.Pull(client, pending[i], 0);
  }
}

TEST(Shares, AConnectionWithManyTransfersGetsNoMoreGrantsThanOneWithFew) {
  Cluster cluster(1);
  Flows flows(cluster);
  const NodeOptions options = {.link = {.bits_per_second = 25'000'000'000}};
  Node& sender = cluster.Add(options);
  Node& receiver = cluster.Add(options);
  receiver.endpoint().OpenChannel(1, receiver.channel());
  flows.Start(sender, receiver, {.bytes = 256 * kKiB, .in_flight = 100, .posted = 200});
  const Flows::Flow& modest =
      flows.Start(sender, receiver, {.bytes = 256 * kKiB, .in_flight = 2, .channel = 1});
  flows.RunFor(10ms);
  EXPECT_GE(modest.received, 45U) << "the link carries 112";
}

class Neighbours : public testing::TestWithParam<NeighbourPlan::Kind> {};

TEST_P(Neighbours, LeaveAHealthySenderMostOfItsBandwidth) {
  for (const size_t neighbours : {1, 50}) {
    EXPECT_GE(RunNeighbours({.kind = GetParam(), .neighbours = neighbours}), 0.7) << neighbours;
  }
}

INSTANTIATE_TEST_SUITE_P(Shares, Neighbours,
                         testing::Values(NeighbourPlan::kSlowLink, NeighbourPlan::kRarePoller,
                                         NeighbourPlan::kDead));

}  // namespace

}  // namespace skua::test
