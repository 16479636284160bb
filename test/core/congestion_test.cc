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
