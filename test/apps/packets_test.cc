// The packet generator's counting and searching, on frames and paths that are made up here.

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "perf/packets/checker.h"
#include "perf/packets/departures.h"
#include "perf/packets/stream.h"
#include "perf/packets/values.h"

namespace skua::perf {
namespace {

constexpr uint64_t kKey = 0x0123456789abcdef;

std::vector<std::byte> FrameOf(const FrameHeader& header, size_t length = 18, uint64_t key = kKey) {
  std::vector<std::byte> payload(length);
  FrameFormat(key).Write(header, payload.data(), length);
  return payload;
}

TEST(Frame, EveryFlippedBitAndCutIsCorruptAndAnotherTrialIsForeign) {
  const FrameFormat format(kKey);
  FrameHeader read;
  std::vector<std::byte> frame = FrameOf({7, 86'400'000'000'000, 65535, true}, 100);
  ASSERT_EQ(format.Read(frame, read), FrameFormat::Reading::kIntact);
  EXPECT_EQ(std::tuple(read.sequence, read.sent_ns, read.flow, read.sampled),
            std::tuple(7, 86'400'000'000'000, 65535, true));
  for (size_t bit = 0; bit < frame.size() * 8; ++bit) {
    frame[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_EQ(format.Read(frame, read), FrameFormat::Reading::kCorrupt) << bit;
    frame[bit / 8] ^= std::byte{1} << bit % 8;
  }
  EXPECT_EQ(format.Read(std::span(frame).first(99), read), FrameFormat::Reading::kCorrupt);
  EXPECT_EQ(format.Read(std::span(frame).first(17), read), FrameFormat::Reading::kForeign);
  EXPECT_EQ(format.Read(FrameOf({}, 18, kKey + 1), read), FrameFormat::Reading::kForeign);
}

// Frame N is sent at N microseconds, on flow N modulo `flows`, and takes 5 microseconds.
Reception Receive(const std::vector<uint64_t>& arrivals, size_t flows, uint64_t sent) {
  Checker checker(FrameFormat(kKey), flows);
  int64_t now_ns = 0;
  for (const uint64_t number : arrivals) {
    FrameHeader header = {static_cast<uint32_t>(number), static_cast<int64_t>(number) * 1000,
                          static_cast<uint16_t>(number % flows), true};
    now_ns = std::max(now_ns, header.sent_ns + 5000);
    checker.Take(FrameOf(header), now_ns, header);
  }
  return checker.Finish(sent, static_cast<int64_t>(sent - 1) * 1000);
}

TEST(Checker, AgreesWithASetOnRandomLossRepeatsAndDisorder) {
  std::mt19937 random(1);
  std::vector<uint64_t> arrivals;
  // With leaps, so that the window goes round many times.
  for (uint64_t number = 0; arrivals.size() < 50'000; number += random() % 500 == 0 ? 300'000 : 1) {
    arrivals.insert(arrivals.end(), std::array{0, 1, 1, 1, 1, 2}[random() % 6], number);
  }
  for (size_t at = 0; at + 8 < arrivals.size(); at += 11) {
    std::swap(arrivals[at], arrivals[at + random() % 8]);
  }
  std::set<uint64_t> seen;
  std::array<uint64_t, 3> highest{};
  uint64_t reordered = 0;
  for (const uint64_t number : arrivals) {
    if (seen.insert(number).second && number < highest[number % 3]) ++reordered;
    highest[number % 3] = std::max(highest[number % 3], number);
  }
  const Reception reception = Receive(arrivals, 3, *seen.rbegin() + 1);
  EXPECT_EQ(reception.received, seen.size());
  EXPECT_EQ(reception.duplicated, arrivals.size() - seen.size());
  EXPECT_EQ(reception.reordered, reordered);
}

TEST(Checker, FollowsAnOutageOfBillionsOfFramesAndTheWrap) {
  const Reception reception =
      Receive({0, 3'000'000'000, 0xffffffff, 0x100000001, 0x100000000, 0xffffffff}, 1, 0x100000002);
  EXPECT_EQ(std::tuple(reception.received, reception.duplicated, reception.reordered),
            std::tuple(5, 1, 1));
}

TEST(Checker, TheLongestGapIsThatOfOneFlowEvenIfItNeverEnds) {
  EXPECT_EQ(Receive({0, 1, 2, 3, 4, 5}, 1, 6).longest_gap_ns, 1000U);
  EXPECT_EQ(Receive({0, 1, 2, 4, 6, 7}, 2, 8).longest_gap_ns, 6000U);
  EXPECT_EQ(Receive({0, 1}, 1, 100).longest_gap_ns, 98'000U);
  EXPECT_EQ(Receive({98, 99}, 1, 100).longest_gap_ns, 98'000U);
}

TEST(Checker, JitterIsTheChangeInTransitTime) {
  EXPECT_EQ(Receive({0, 1, 2}, 1, 3).jitter_sum_ns, 0U);
  EXPECT_EQ(Receive({0, 2, 1, 3}, 1, 4).jitter_sum_ns, 2000U);
}

TEST(Checker, PollsAgainAfterAStallThatOutlastsTheWait) {
  Checker checker(FrameFormat(kKey), 1);
  for (int poll = 0; poll < 1000; ++poll) ASSERT_FALSE(checker.HasSettled(1, 0, 5000, poll));
  for (int round = 0; round < 2; ++round) {
    int polls = 0;
    while (polls < 1000 && !checker.HasSettled(1, 0, 5000, 9000)) ++polls;
    EXPECT_GT(polls, 100);
    EXPECT_LT(polls, 1000);
  }
}

TEST(FrameRates, CountThePreambleAndTheGap) {
  const PacketPlan plan = {.line_bits_per_s = 10e9};
  const auto frames = [&](const char* text, const Mix& sizes) {
    return plan.FramesPerSecond(*ParseFrameRate(text), sizes);
  };
  EXPECT_NEAR(frames("100%", {{64}}), 14'880'952, 1);
  EXPECT_NEAR(frames("1Gbps", {{1518}}), 81'274, 1);
  EXPECT_NEAR(frames("50%", Imix()), 5e9 / (8 * (4342 / 12.0 + 20)), 1);
  EXPECT_EQ(frames("1.5Mpps", Imix()), 1.5e6);
  EXPECT_FALSE(ParseFrameRate("10G").ok());
}

TEST(Stream, SamplesFallOnEveryFlowAndEveryPlaceInABurst) {
  const PacketPlan plan = {.pacing = {.arrival = Arrival::kBurst, .burst = 35}};
  for (const double rate : {0.0, 1e3, 100e3, 150e3, 250e3, 350e3, 14.88e6}) {
    for (const size_t flows : {1, 2, 6, 256, 300}) {
      const uint64_t period = SamplePeriod(plan, rate, flows);
      for (const uint64_t cycle : {flows, plan.pacing.burst}) {
        std::set<uint64_t> places;
        for (uint64_t sample = 0; sample < cycle; ++sample) places.insert(sample * period % cycle);
        EXPECT_EQ(places.size(), cycle) << rate << " a second, " << flows << " flows";
      }
    }
  }
}

TEST(Trial, LossThatMissesEverySampleStillCountsAgainstTheP99) {
  const auto judge = [](uint64_t received) {
    Trial trial = {.out = {.sent = 1000, .samples = 100}, .near = Reception{.received = received}};
    for (int sample = 0; sample < 100; ++sample) trial.round_trip_ns.Record(1000);
    return trial.Judge({.max_p99 = std::chrono::seconds(1)});
  };
  EXPECT_EQ(judge(995).size(), 0U);
  EXPECT_EQ(judge(980).size(), 1U);
}

TEST(Trial, ABurstIsCreditedWithNoMoreThanTheRateAskedFor) {
  const auto judge = [](uint64_t received, const Thresholds& thresholds) {
    const Trial trial = {.spec = {.rate = 100},
                         .out = {.sent = 1000, .duration_ns = 2'000'000'000},
                         .near = Reception{.received = received}};
    return trial.Judge(thresholds);
  };
  EXPECT_EQ(judge(1000, {.min_rate = 100}).size(), 0U);
  EXPECT_EQ(judge(1000, {.min_rate = 101}).size(), 1U);
  EXPECT_EQ(judge(500, {.min_rate = 51}).size(), 1U);
  EXPECT_TRUE(judge(0, {.max_loss = 1}).at(0).starts_with("nothing arrived"));
}

// A device that forwards so many frames a second from a queue, and a generator with a top speed.
struct ModelPath {
  Trial operator()(const TrialSpec& spec) {
    ++trials;
    const double rate = spec.rate == 0 ? generator_per_s : std::min(spec.rate, generator_per_s);
    const double seconds = spec.count ? static_cast<double>(*spec.count) / rate
                                      : std::chrono::duration<double>(spec.duration).count();
    Trial trial = {.spec = spec, .far = TrialReport()};
    trial.out.duration_ns = std::llround(seconds * 1e9);
    trial.out.sent = std::llround(rate * seconds);
    if (spec.rate > rate && !spec.count)
      trial.out.unsent = std::llround((spec.rate - rate) * seconds);
    Reception& reception = trial.far->reception;
    reception.received =
        std::min<uint64_t>(trial.out.sent, std::llround(device_per_s * seconds) + queue);
    reception.last_arrival_ns =
        std::llround(static_cast<double>(reception.received) / device_per_s * 1e9);
    if (drops_are_ours) trial.far->drops.receiving = trial.out.sent - reception.received;
    trial.round_trip_ns.Record(1000);
    return trial;
  }

  double device_per_s;
  double generator_per_s = 1e9;
  uint64_t queue = 1000;
  bool drops_are_ours = false;
  int trials = 0;
};

PacketPlan PlanAt10G(std::vector<Benchmark> benchmarks) {
  return {.sizes = {{{64}}},
          .line_bits_per_s = 10e9,
          .benchmarks = std::move(benchmarks),
          .repeats = 2};
}

SizeResult RunSuite(ModelPath& path, Benchmark benchmark) {
  const PacketPlan plan = PlanAt10G({benchmark});
  const auto watch = [](const Progress& progress) { EXPECT_GT(progress.left_s, 0); };
  return Rfc2544Suite(plan, std::ref(path), watch).Run().sizes.at(0);
}

TEST(Rfc2544, FindsTheThroughputInFewTrialsAndAQueueDoesNotInflateIt) {
  for (const double capacity : {5e3, 74'404.0, 3.3e6, 14.5e6}) {
    ModelPath path = {capacity};
    const Throughput found = *RunSuite(path, Benchmark::kThroughput).throughput;
    EXPECT_NEAR(found.per_s, capacity, capacity * 0.005);
    EXPECT_EQ(found.limit, Limit::kNetwork);
    EXPECT_LE(path.trials, 12);
  }
}

// Ten frames pass at once, and then one each millisecond for 110 ms.
TEST(Trial, AShapersBurstIsNotPartOfTheSustainedRate) {
  Trial trial = {.out = {.sent = 120, .duration_ns = 100'000'000}, .far = TrialReport()};
  Reception& reception = trial.far->reception;
  reception.received = 120;
  reception.last_arrival_ns = 110'000'000;
  for (int64_t frame = -10; frame < 110; ++frame)
    ++reception.timeline.At(frame * 1'000'000).arrived;
  EXPECT_GT(trial.AchievedPerSecond(), 1090);
  EXPECT_DOUBLE_EQ(trial.SustainedPerSecond(), 1000);
}

TEST(Trial, AnOverrunBelongsToTheDirectionThatLostFrames) {
  Trial trial = {.out = {.sent = 100},
                 .far = TrialReport{{.received = 90}},
                 .near = Reception{.received = 87},
                 .near_drops = {.receiving = 7}};
  EXPECT_EQ(trial.Return()->lost_in_tester, 3U);
  EXPECT_EQ(trial.Forward()->lost_in_tester, 4U);
  EXPECT_EQ(trial.Whole()->lost_in_network(), 6U);
}

TEST(Rfc2544, SaysWhoseLimitItFound) {
  ModelPath fast = {20e6};
  ModelPath slow_generator = {20e6, 2e6};
  ModelPath slow_receiver = {.device_per_s = 1e6, .drops_are_ours = true};
  EXPECT_EQ(RunSuite(fast, Benchmark::kThroughput).throughput->limit, Limit::kLineRate);
  EXPECT_EQ(RunSuite(slow_receiver, Benchmark::kThroughput).throughput->limit, Limit::kTester);
  const SizeResult size = RunSuite(slow_generator, Benchmark::kThroughput);
  EXPECT_EQ(size.throughput->limit, Limit::kTester);
  EXPECT_NEAR(size.throughput->per_s, 2e6, 2e6 * 0.01);
  EXPECT_TRUE(
      ListDepartures(PlanAt10G({}), {{size}})[0].starts_with("The generator could not fill"));
}

TEST(Rfc2544, ADeepQueueDoesNotPassForTheLineRate) {
  PacketPlan plan = PlanAt10G({Benchmark::kThroughput});
  plan.min_rate = *ParseFrameRate("100%");
  const auto run = [&](ModelPath path) {
    return Rfc2544Suite(plan, path, [](const Progress&) {}).Run().sizes.at(0);
  };
  const SizeResult slow = run({.device_per_s = 12e6, .queue = 100'000'000});
  EXPECT_NEAR(slow.throughput->per_s, 12e6, 1e3);
  EXPECT_EQ(slow.throughput->limit, Limit::kNetwork);
  EXPECT_EQ(slow.missed.size(), 1U);
  EXPECT_EQ(run({.device_per_s = 20e6}).missed.size(), 0U);
}

SizeResult RunPlan(const PacketPlan& plan, const Rfc2544Suite::Runner& path) {
  return Rfc2544Suite(plan, path, [](const Progress&) {}).Run().sizes.at(0);
}

TEST(Rfc2544, NearlyTheLineRateIsJudgedAsItIs) {
  PacketPlan plan = PlanAt10G({Benchmark::kThroughput});
  plan.min_rate = *ParseFrameRate("99.9%");
  const ModelPath path = {.device_per_s = 14'880'952 * 0.991, .queue = 100'000'000};
  EXPECT_EQ(RunPlan(plan, path).missed.size(), 1U);
}

TEST(Rfc2544, AStallAtATrialsEndIsNotAQueue) {
  const auto limit_after = [](int stalls) {
    const auto path = [&](const TrialSpec& spec) {
      Trial trial = ModelPath{20e6}(spec);
      for (int64_t sent_ns = 0; sent_ns < trial.out.duration_ns; sent_ns += 10'000'000) {
        trial.out.timeline.At(sent_ns).Add({.samples = 1, .round_trip_sum_ns = 1000});
      }
      if (stalls-- > 0) trial.far->reception.last_arrival_ns = trial.out.duration_ns / 10 * 11;
      return trial;
    };
    return RunPlan(PlanAt10G({Benchmark::kThroughput}), path).throughput->limit;
  };
  EXPECT_EQ(limit_after(4), Limit::kLineRate);
  EXPECT_EQ(limit_after(5), Limit::kTester);
}

TEST(Rfc2544, LossThatIsAllowedIsStillCalledLoss) {
  PacketPlan plan = PlanAt10G({Benchmark::kThroughput});
  plan.thresholds.max_loss = 0.05;
  const std::string remark = RunPlan(plan, ModelPath{14'880'952 * 0.98}).throughput->remark;
  EXPECT_TRUE(remark.ends_with("which --max-loss allows")) << remark;
}

TEST(Rfc2544, ALinkThatRefusesEveryFrameIsTheTesters) {
  const SizeResult size = RunPlan(PlanAt10G({Benchmark::kThroughput}), [](const TrialSpec& spec) {
    Trial trial = ModelPath{.device_per_s = 1e-3, .queue = 0}(spec);
    trial.near_drops.sending = trial.out.sent;
    return trial;
  });
  EXPECT_EQ(size.throughput->limit, Limit::kTester);
  EXPECT_TRUE(size.throughput->remark.ends_with("refused frames"));
}

TEST(Rfc2544, LatencyIsGivenAtTheRateThatWasReached) {
  const PacketPlan plan = PlanAt10G({Benchmark::kThroughput, Benchmark::kLatency});
  const SizeResult size = RunPlan(plan, [&](const TrialSpec& spec) {
    return ModelPath{20e6, spec.duration > plan.duration ? 1e6 : 1e9}(spec);
  });
  EXPECT_NEAR(size.latency->rate_per_s, 1e6, 1);
  EXPECT_TRUE(ListDepartures(plan, {{size}})[0].starts_with("The latency of 64 B was timed at"));
}

TEST(Rfc2544, ADeadPathHasNoThroughputAndFails) {
  ModelPath dead = {.device_per_s = 1e-3, .queue = 0};
  const SizeResult size = RunSuite(dead, Benchmark::kThroughput);
  EXPECT_EQ(size.throughput->per_s, 0);
  EXPECT_EQ(size.missed.size(), 1U);
  EXPECT_EQ(RunSuite(dead, Benchmark::kLoss).missed.size(), 1U);
  EXPECT_EQ(RunSuite(dead, Benchmark::kBackToBack).missed.size(), 1U);
}

TEST(Rfc2544, TheLossCurveEndsAfterTwoCleanTrials) {
  ModelPath path = {14'880'952 * 0.75};
  const std::vector<LossPoint> curve = RunSuite(path, Benchmark::kLoss).loss_curve;
  ASSERT_EQ(curve.size(), 5U);
  EXPECT_NEAR(curve[0].leg.loss(), 0.25, 0.001);
  EXPECT_EQ(curve[3].leg.lost + curve[4].leg.lost, 0U);
}

TEST(Rfc2544, TheLongestBurstJustFillsTheQueue) {
  ModelPath path = {14'880'952 * 0.5};
  const BackToBack bursts = *RunSuite(path, Benchmark::kBackToBack).back_to_back;
  EXPECT_NEAR(bursts.Mean(), 2000, 10);
  EXPECT_EQ(bursts.limit, Limit::kNetwork);
}

}  // namespace
}  // namespace skua::perf
