// Sharing a bottleneck. Time is virtual, so the figures here are the same on every machine.

#include "cluster/traffic.h"
#include "core/lab.h"

namespace skua::test {
namespace {

TEST(Congestion, ThirtyOneSendersIntoAQueueOfSixtyFourPacketsAllFinish) {
  Lab lab(1, {.switch_queue_bytes = size_t{64} * 1500});
  const NodeOptions options = {.link = {.bits_per_second = 25'000'000'000}};
  Node& receiver = lab.Add(options);
  std::vector<std::pair<Transfer*, Transfer*>> pairs;
  for (uint64_t tag = 0; tag < 31; ++tag) {
    pairs.emplace_back(&lab.Send(lab.Add(options), receiver, 4 * kMiB, {.tag = tag}),
                       &lab.Receive(receiver, 4 * kMiB, {.tag = tag}));
  }
  ASSERT_TRUE(lab.AwaitAll());
  for (const auto& [sent, received] : pairs) EXPECT_TRUE(Delivered(*sent, *received));
  EXPECT_LT(lab.now().time_since_epoch(), 55ms) << "the link needs 45 ms";
}

TEST(Congestion, AnIncastFillsTheLinkFairlyAndLetsSmallMessagesThrough) {
  const TrafficResult result = RunTraffic({.senders = 100});
  EXPECT_GE(result.utilisation, 0.9);
  EXPECT_LT(result.resent, 0.01);
  EXPECT_GE(result.fairness, 0.95);
  EXPECT_LE(result.p99_latency, 5 * result.idle_latency);
  EXPECT_EQ(result.failures, 0U);
}

// No grant holds these back, and the path has room for less than a packet from each.
TEST(Congestion, AnIncastOfEagerMessagesIsPacedWithOrWithoutMarks) {
  for (const size_t mark_at : {SIZE_MAX, 80 * kKiB}) {
    const TrafficResult result = RunTraffic({.senders = 100,
                                             .message_bytes = 16 * kKiB,
                                             .messages_in_flight = 64,
                                             .conditions = {.ecn_threshold_bytes = mark_at}});
    EXPECT_GE(result.utilisation, 0.9);
    EXPECT_LT(result.resent, 0.01);
    EXPECT_GE(result.fairness, 0.9);
    EXPECT_LE(result.median_latency, (mark_at == SIZE_MAX ? 4 : 2) * result.idle_latency);
  }
}

// The resends are those of the first windows, which together are fifty times the queue.
TEST(Congestion, TwoHundredEagerSendersShareTheLinkEvenly) {
  const TrafficResult result = RunTraffic({.senders = 200,
                                           .message_bytes = 16 * kKiB,
                                           .messages_in_flight = 64,
                                           .checks_invariants = false});
  EXPECT_GE(result.utilisation, 0.89);
  EXPECT_LT(result.resent, 0.08);
  EXPECT_GE(result.fairness, 0.9);
}

// 200 Mbit/s, so a queue of 30 KiB is 1.2 ms long.
TrafficPlan BesideTcp(const sim::LinkOptions& link, size_t queue_bytes, base::Duration tcp_start) {
  return {.bits_per_second = 200'000'000,
          .sender_speedup = 20,
          .mtu = 1500,
          .message_bytes = kMiB,
          .messages_in_flight = 4,
          .link = link,
          .conditions = {.delay = 15us, .switch_queue_bytes = queue_bytes},
          .tcp_start = tcp_start,
          .warm_up = 3s,
          .measured = 2s,
          .checks_invariants = false};
}

constexpr sim::LinkOptions kSocket = {.receive_capacity_bytes = 8 * kMiB / 3,
                                      .delay_allowance = 300us};

void ExpectNeitherStarves(const TrafficPlan& plan) {
  const TrafficResult result = RunTraffic(plan);
  SCOPED_TRACE(testing::Message() << "queue " << plan.conditions.switch_queue_bytes
                                  << ", allowance " << plan.link.delay_allowance.count()
                                  << ", TCP starts at " << plan.tcp_start->count());
  EXPECT_GE(result.utilisation, result.tcp_utilisation / 4);
  EXPECT_GE(result.tcp_utilisation, result.utilisation / 4);
  EXPECT_GE(result.utilisation + result.tcp_utilisation, 0.9);
  EXPECT_LT(result.resent, 0.03) << "steered by loss alone, a small window loses 2%";
}

TEST(Congestion, NeitherTcpNorSkuaStarvesWhicheverComesFirst) {
  for (const sim::LinkOptions& link : {sim::LinkOptions(), kSocket}) {
    for (const size_t queue_bytes : {30 * kKiB, 100 * kKiB, 300 * kKiB}) {
      ExpectNeitherStarves(BesideTcp(link, queue_bytes, 500ms));
      ExpectNeitherStarves(BesideTcp(link, queue_bytes, -500ms));
    }
  }
}

TEST(Congestion, EagerMessagesRegainAShareOfAQueueThatTcpKeepsATenthOfASecondLong) {
  TrafficPlan plan = BesideTcp({}, 3000 * kKiB, 500ms);
  plan.message_bytes = 16 * kKiB;
  plan.messages_in_flight = 256;
  plan.warm_up = 8s;
  ExpectNeitherStarves(plan);
}

TEST(Congestion, TheQueueDrainsWhenTcpHasLeft) {
  TrafficPlan plan = BesideTcp({}, 100 * kKiB, 500ms);
  plan.tcp_leaves = true;
  const TrafficResult result = RunTraffic(plan);
  EXPECT_GE(result.utilisation, 0.9);
  EXPECT_LT(result.p99_latency, 1500us) << "the queue holds 4 ms";
}

TEST(Congestion, SendersAloneDoNotTakeEachOtherForTcpAndFillADeepQueue) {
  TrafficPlan plan = BesideTcp({}, 3000 * kKiB, {});
  plan.senders = 3;
  plan.message_bytes = 16 * kKiB;
  plan.messages_in_flight = 256;
  plan.tcp_start.reset();
  const TrafficResult result = RunTraffic(plan);
  EXPECT_GE(result.utilisation, 0.9);
  EXPECT_LT(result.p99_latency, 5ms) << "the queue holds 120 ms";
}

TEST(Congestion, ReorderingAndJitterCostLittleBandwidthAndFewResends) {
  for (const size_t message_bytes : {size_t{256}, kMiB}) {
    TrafficPlan plan = {.bits_per_second = 25'000'000'000,
                        .mtu = 1500,
                        .message_bytes = message_bytes,
                        .messages_in_flight = message_bytes == kMiB ? 8U : 1024U,
                        .warm_up = 10ms,
                        .measured = 10ms,
                        .checks_invariants = false};
    const double plain = RunTraffic(plan).utilisation;
    for (const sim::Conditions& conditions :
         {sim::Conditions{.reordering = 0.25}, sim::Conditions{.reordering = 0.5},
          sim::Conditions{.reordering = 0.05, .reorder_delay = 100us},
          sim::Conditions{.reordering = 0.01, .reorder_delay = 1ms},
          sim::Conditions{.loss = 0.01, .reordering = 0.25}, sim::Conditions{.jitter = 10us},
          sim::Conditions{.jitter = 50us}}) {
      plan.conditions = conditions;
      SCOPED_TRACE(testing::Message() << message_bytes << " B, reordering " << conditions.reordering
                                      << ", jitter " << conditions.jitter.count());
      const TrafficResult result = RunTraffic(plan);
      EXPECT_GE(result.utilisation, plain / 2);
      EXPECT_LT(result.resent, conditions.loss + 0.015);
    }
  }
}

TEST(Congestion, ASlowLinkBehindAFastOneIsFilledWithoutOverflowingAShortQueue) {
  const TrafficResult result = RunTraffic({.bits_per_second = 1'000'000'000,
                                           .sender_speedup = 40,
                                           .mtu = 1500,
                                           .conditions = {.switch_queue_bytes = 16 * kKiB},
                                           .warm_up = 20ms});
  EXPECT_GE(result.utilisation, 0.85);
  EXPECT_LT(result.resent, 0.02);
}

TEST(Congestion, TheTimeThatAFrameTakesOnASlowLinkDoesNotStarveALossyFlow) {
  const TrafficPlan plan = {.bits_per_second = 100'000'000,
                            .mtu = 1500,
                            .conditions = {.loss = 0.01},
                            .warm_up = 100ms,
                            .measured = 300ms};
  EXPECT_GE(RunTraffic(plan).utilisation, 0.85);
}

TEST(Congestion, PacingNeverOutlastsThePeerDeadline) {
  Lab lab(1, {.delay = 10ms, .ecn_threshold_bytes = 0});
  const NodeOptions options = {
      .settings = {.peer_timeout = 120ms},
      .link = {.max_datagram_bytes = 8972, .bits_per_second = 1'000'000'000}};
  Node& sender = lab.Add(options);
  Node& receiver = lab.Add(options);
  while (sender.peers().empty() || sender.peers().at(0).window_bytes > 1500) {
    ASSERT_TRUE(lab.Exchange(sender, receiver, 30 * kKiB));
    ASSERT_LT(lab.now().time_since_epoch(), 60s) << "the marks do not shrink the window";
  }
  bool lost_one = false;
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool drop = frame.payload.size() > 8000 && !std::exchange(lost_one, true);
    return sim::Verdict{.copies = drop ? 0U : 1U};
  });
  EXPECT_TRUE(lab.Exchange(sender, receiver, 30 * kKiB));
  EXPECT_TRUE(lost_one);
}

TEST(Congestion, AQueueThatNeverEmptiesIsNotTakenForALongerPath) {
  const TrafficResult result = RunTraffic({.senders = 10,
                                           .bits_per_second = 100'000'000,
                                           .message_bytes = 16 * kKiB,
                                           .messages_in_flight = 64,
                                           .conditions = {.delay = 5ms},
                                           .warm_up = 50s,
                                           .measured = 5s});
  EXPECT_GE(result.utilisation, 0.9);
  EXPECT_LT(result.resent, 0.01);
  EXPECT_GE(result.fairness, 0.9);
}

TEST(Congestion, ALongerPathIsLearntAndFilled) {
  Lab lab;
  const NodeOptions options = {.link = {.bits_per_second = 1'000'000'000}};
  Node& sender = lab.Add(options);
  Node& receiver = lab.Add(options);
  ASSERT_TRUE(lab.Exchange(sender, receiver, kMiB));
  lab.network().conditions().delay = 2ms;
  while (lab.now().time_since_epoch() < 10s) {
    ASSERT_TRUE(lab.Exchange(sender, receiver, 100 * kKiB));
    lab.RunFor(100ms);
  }
  const base::Time start = lab.now();
  ASSERT_TRUE(lab.Exchange(sender, receiver, 8 * kMiB));
  EXPECT_LT(lab.now() - start, 140ms) << "the link needs 70 ms";
}

TEST(Congestion, ACutForLossesThatWereOnlyLateIsUndone) {
  Lab lab;
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  ASSERT_TRUE(lab.Exchange(sender, receiver, 30 * kKiB));
  const size_t window = sender.peers().at(0).window_bytes;
  size_t frames = 0;
  lab.network().SetFilter([&](const sim::Frame& frame) {
    return sim::Verdict{.delay = frame.source == sender.address() && ++frames < 20 ? 60us : 0us};
  });
  ASSERT_TRUE(lab.Exchange(sender, receiver, 30 * kKiB));
  lab.RunFor(1ms);
  EXPECT_EQ(sender.count(Count::kCongestionCuts), 1U);
  EXPECT_EQ(sender.count(Count::kCongestionUndos), 1U);
  EXPECT_GE(sender.peers().at(0).window_bytes, window);
}

TEST(Congestion, AMarkIsForgottenUnderLightTraffic) {
  packet::RoundTrip round_trip;
  const link::Properties link;
  base::Counters counters;
  const auto at = [&](base::Duration time) {
    return packet::Congestion::Conditions{round_trip, link, counters, 1200, base::Time() + time};
  };
  round_trip.Add(10us, link.delay_allowance, at(1s).now);
  packet::Congestion congestion;
  congestion.OnCongestionMark(at(1s));
  EXPECT_FALSE(congestion.is_settled());
  congestion.OnAcknowledged(at(2s), 100, 1, 10us);
  EXPECT_TRUE(congestion.is_settled());
}

TEST(Congestion, MoreGapsThanOneAckCanListAreAllRepaired) {
  Lab lab(1, {.delay = 1ms});
  Node& sender = lab.Add();
  Node& receiver = lab.Add({.link = {.receive_capacity_bytes = 8 * kMiB}});
  ASSERT_TRUE(lab.Exchange(sender, receiver, 8 * kMiB));
  size_t frames = 0;
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool drop = frame.source == sender.address() && ++frames < 1200 && frames % 2 == 0;
    return sim::Verdict{.copies = drop ? 0U : 1U};
  });
  ASSERT_TRUE(lab.Exchange(sender, receiver, 2 * kMiB));
  EXPECT_LE(sender.count(Count::kPacketsResent), lab.network().statistics().filtered + 10);
}

TEST(Congestion, PacketsBehindAGapDoNotEachDrawAnAck) {
  Lab lab(1, {.loss = 0.01, .delay = 50us});
  Node& sender = lab.Add();
  Node& receiver = lab.Add();
  ASSERT_TRUE(lab.Exchange(sender, receiver, 8 * kMiB));
  const uint64_t acks = receiver.count(Count::kAcksSent);
  const uint64_t packets = sender.count(Count::kPacketsSent);
  ASSERT_TRUE(lab.Exchange(sender, receiver, 8 * kMiB));
  EXPECT_LT(receiver.count(Count::kAcksSent) - acks,
            (sender.count(Count::kPacketsSent) - packets) / 2);
}

TEST(Congestion, RandomLossDoesNotCollapseTheWindow) {
  EXPECT_GE(RunTraffic({.conditions = {.loss = 0.01}, .measured = 5ms}).utilisation, 0.9);
}

TEST(Congestion, OneFlowFillsALongPath) {
  const TrafficPlan plan = {
      .messages_in_flight = 32, .conditions = {.delay = 500us}, .warm_up = 20ms, .measured = 10ms};
  EXPECT_GE(RunTraffic(plan).utilisation, 0.9);
}

}  // namespace
}  // namespace skua::test
