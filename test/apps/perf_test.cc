#include <gtest/gtest.h>

#include <cstring>

#include "perf/member.h"
#include "perf/search.h"

namespace skua::perf {
namespace {

// A member's transport with a responder at its other end, and a wire that can spoil a payload.
class Loopback final : public Transport, private Listener {
 public:
  enum class Spoil { kNothing, kData, kEcho, kRegion };

  explicit Loopback(Spoil spoil) : spoil_(spoil) { EXPECT_TRUE(responder_.Open("").ok()); }

  absl::StatusOr<uint32_t> OpenEndpoint(const std::string&) override { return 0; }
  absl::StatusOr<uint32_t> OpenDatagramEndpoint() override { return 0; }
  std::string Name(uint32_t) override { return "name"; }
  absl::StatusOr<std::string> Resolve(const std::string& text) override { return text; }
  absl::StatusOr<uint64_t> AddPeer(uint32_t, const std::string&) override { return 0; }
  absl::StatusOr<Exposed> Expose(Mapping memory) override {
    region_ = std::move(memory);
    return Exposed();
  }
  void Conceal(uint64_t) override {}
  void Doze() override {}
  Counters ReadCounters() const override { return {}; }
  size_t on_the_wire() const { return wire_.size(); }

  bool Send(Traffic, Route route, Header header, Bytes payload, bool) override {
    if (++calls_ % 7 == 0) return false;
    std::string copy(reinterpret_cast<const char*>(payload.data()), payload.size());
    if (Spoils(header.is_answer() ? Spoil::kEcho : Spoil::kData, header)) copy.back() ^= 1;
    return SendCopy(route, header, copy);
  }
  bool SendCopy(Route, Header header, const std::string& payload) override {
    wire_.emplace_back(header, payload);
    return true;
  }
  bool Write(Route, Header header, RemoteAddress to, Bytes payload) override {
    std::memcpy(&region_.bytes()[to.address], payload.data(), payload.size());
    transferred_.push_back(header);
    return true;
  }
  bool Read(Route, Header header, RemoteAddress from, std::span<std::byte> into) override {
    std::memcpy(into.data(), &region_.bytes()[from.address], into.size());
    if (Spoils(Spoil::kRegion, header)) into.back() ^= std::byte{1};
    transferred_.push_back(header);
    return true;
  }
  absl::Status ServeCalls(uint32_t) override { return absl::OkStatus(); }
  bool Call(Route, const OutgoingCall& call) override {
    std::string copy(reinterpret_cast<const char*>(call.payload.data()), call.payload.size());
    if (Spoils(Spoil::kData, call.header)) copy.back() ^= 1;
    echo_ = call.echo;
    responder_.OnMessage({.header = call.header, .payload = AsBytes(copy), .is_call = true});
    return true;
  }
  void Answer(Bytes payload, bool corrupt) override {
    if (corrupt) SendCopy({}, {Kind::kCorrupt}, "");
    while (!Send(Traffic::kCall, {}, echo_, payload, false)) continue;
  }

 private:
  bool Spoils(Spoil where, Header header) const { return spoil_ == where && header.sequence == 3; }

  bool PostReceive(Task&) override { return true; }
  bool Progress(Listener& member) override {
    for (const auto& [header, payload] : std::exchange(wire_, {})) {
      (header.is_answer() ? member : *this).OnMessage({header, std::as_bytes(std::span(payload))});
    }
    for (const Header header : std::exchange(transferred_, {})) member.OnTransferred(header);
    responder_.AfterPoll();
    return true;
  }

  void OnMessage(const Message& message) override { responder_.OnMessage(message); }
  void OnTransferred(Header) override {}
  void OnFailure(const std::string&) override {}

  Spoil spoil_;
  unsigned calls_ = 0;
  Header echo_;
  Mapping region_;
  std::vector<std::pair<Header, std::string>> wire_;
  std::vector<Header> transferred_;
  Responder responder_{*this};
};

// A hundred messages are due at once, so the count does not depend on the machine's speed.
Tally RunBurst(Traffic traffic, Reply reply, Loopback::Spoil spoil) {
  const Plan plan = {.servers = {"server:1"},
                     .traffic = traffic,
                     .reply = reply,
                     .pacing = {Arrival::kBurst, 100},
                     .mixes = {{{1}, {100}, {20'000}}},
                     .rates = {1},
                     .depth = 8,
                     .duration = std::chrono::milliseconds(1),
                     .warm_up = {},
                     .verify = true};
  Monitor monitor;
  Member member(plan, {}, std::make_unique<Loopback>(spoil), monitor);
  Step step = {plan.mixes[0], plan.rates[0]};
  EXPECT_TRUE(member.Connect().ok());
  EXPECT_TRUE(member.Run(step).ok());
  EXPECT_EQ(step.tally.round_trip_ns.count(), 100U);
  EXPECT_EQ(step.tally.verified, 100U);
  return step.tally;
}

TEST(Verification, PassesWhatIsIntact) {
  for (const Traffic traffic :
       {Traffic::kTagged, Traffic::kCall, Traffic::kWrite, Traffic::kRead}) {
    EXPECT_EQ(RunBurst(traffic, Reply::kEcho, Loopback::Spoil::kNothing).corrupt, 0U);
  }
}

TEST(Verification, CatchesOneFlippedBitOnEveryPath) {
  EXPECT_EQ(RunBurst(Traffic::kTagged, Reply::kEcho, Loopback::Spoil::kData).corrupt, 1U);
  EXPECT_EQ(RunBurst(Traffic::kTagged, Reply::kAcknowledge, Loopback::Spoil::kData).corrupt, 1U);
  EXPECT_EQ(RunBurst(Traffic::kTagged, Reply::kEcho, Loopback::Spoil::kEcho).corrupt, 1U);
  EXPECT_EQ(RunBurst(Traffic::kCall, Reply::kAcknowledge, Loopback::Spoil::kData).corrupt, 1U);
  EXPECT_EQ(RunBurst(Traffic::kCall, Reply::kEcho, Loopback::Spoil::kEcho).corrupt, 1U);
  EXPECT_EQ(RunBurst(Traffic::kWrite, Reply::kEcho, Loopback::Spoil::kRegion).corrupt, 1U);
  EXPECT_EQ(RunBurst(Traffic::kRead, Reply::kEcho, Loopback::Spoil::kRegion).corrupt, 1U);
}

TEST(Verification, CatchesThePayloadOfAnotherMessage) {
  const Pattern pattern(64);
  EXPECT_TRUE(pattern.Matches(5, pattern.Payload(5, 64)));
  EXPECT_FALSE(pattern.Matches(6, pattern.Payload(5, 64)));
}

TEST(Responder, HearsOfATrialOnlyFromTheSessionsPeer) {
  Loopback transport(Loopback::Spoil::kNothing);
  Responder responder(transport);
  const auto count_answers = [&](Kind kind, uint64_t peer, const std::string& payload) {
    const size_t before = transport.on_the_wire();
    responder.OnMessage({{kind}, std::as_bytes(std::span(payload)), {.peer = peer}, true});
    responder.AfterPoll();
    return transport.on_the_wire() - before;
  };
  ASSERT_EQ(count_answers(Kind::kHello, 1, Hello{.name = "name"}.Encode()), 1U);
  for (const Kind kind : {Kind::kStartTrial, Kind::kStopTrial}) {
    EXPECT_EQ(count_answers(kind, 2, ""), 0U);
    EXPECT_EQ(count_answers(kind, 1, ""), 1U);
  }
}

TEST(Protocol, AHelloCutShortIsRefused) {
  const std::string whole = Hello{.name = "name"}.Encode();
  for (size_t size = 0; size <= whole.size(); ++size) {
    EXPECT_EQ(Hello().Decode(std::as_bytes(std::span(whole).first(size))), size == whole.size());
  }
}

struct Arrivals {
  int count = 0;
  int at_once = 0;    // Due at the same time as the one before.
  int long_gaps = 0;  // Longer than twice the mean.
  int large = 0;
};

Arrivals InOneSecond(Arrival arrival) {
  Schedule schedule({.arrival = arrival, .burst = 10}, {{64, 3}, {4096, 1}}, 100e3, 0, 1);
  Arrivals seen;
  while (schedule.due_ns() < 1'000'000'000) {
    const int64_t before = schedule.due_ns();
    seen.large += schedule.size() == 4096 ? 1 : 0;
    schedule.Advance();
    ++seen.count;
    seen.at_once += schedule.due_ns() == before ? 1 : 0;
    seen.long_gaps += schedule.due_ns() - before > 20'000 ? 1 : 0;
  }
  return seen;
}

TEST(Schedule, EachKindOfArrivalKeepsTheRateInItsOwnWay) {
  const Arrivals fixed = InOneSecond(Arrival::kFixed);
  EXPECT_EQ(fixed.count, 100'000);
  EXPECT_EQ(fixed.at_once + fixed.long_gaps, 0);
  EXPECT_NEAR(fixed.large, 25'000, 1000);

  const Arrivals poisson = InOneSecond(Arrival::kPoisson);
  EXPECT_NEAR(poisson.count, 100'000, 1500);
  EXPECT_NEAR(poisson.long_gaps, 100'000 * std::exp(-2), 500);

  const Arrivals bursts = InOneSecond(Arrival::kBurst);
  EXPECT_EQ(bursts.count, 100'000);
  EXPECT_EQ(bursts.at_once, 90'000);
}

double HighestFound(double capacity) {
  RateSearch search(10e3);
  double best = 0;
  while (const std::optional<double> rate = search.next()) {
    search.Report(*rate, *rate <= capacity);
    if (*rate <= capacity) best = *rate;
  }
  return best;
}

TEST(RateSearch, ClosesInFromBelowOrAbove) {
  for (const double capacity : {1500.0, 10e3, 777e3, 40e6}) {
    EXPECT_LE(HighestFound(capacity), capacity);
    EXPECT_GE(HighestFound(capacity), capacity / 1.03);
  }
  EXPECT_EQ(HighestFound(1), 0);
}

// 1000 were answered in 1 us and 5 in 1 ms.
std::vector<std::string> JudgeWith(const Thresholds& thresholds, uint64_t lost, uint64_t unsent) {
  Tally tally = {
      .sent = 1005 + lost, .unsent = unsent, .completed = 1005, .measured_ns = 1'000'000'000};
  for (int index = 0; index < 1005; ++index)
    tally.round_trip_ns.Record(index < 5 ? 1'000'000 : 1000);
  return tally.Judge(thresholds);
}

TEST(Thresholds, WhatWasLostOrNeverSentRanksAsSlowest) {
  const Thresholds latency = {.max_p99 = std::chrono::microseconds(2)};
  EXPECT_EQ(JudgeWith(latency, 5, 0).size(), 0U);
  EXPECT_EQ(JudgeWith(latency, 6, 0).size(), 1U);
  EXPECT_EQ(JudgeWith(latency, 0, 6).size(), 1U);
  EXPECT_EQ(JudgeWith({.max_p99 = std::chrono::hours(1)}, 11, 0).size(), 1U);
}

TEST(Thresholds, LossCountsWhatWasNeverSentAndHoldsAtTheLimit) {
  EXPECT_EQ(JudgeWith({.max_loss = 0}, 0, 0).size(), 0U);
  EXPECT_EQ(JudgeWith({.max_loss = 0}, 0, 1).size(), 1U);
  EXPECT_EQ(JudgeWith({.max_loss = 0.5}, 1000, 5).size(), 0U);
  EXPECT_EQ(JudgeWith({.max_loss = 0.5}, 1000, 6).size(), 1U);
}

TEST(Thresholds, NoneHoldsWithNoSample) {
  const Thresholds loosest = {std::chrono::hours(1), 0, 1};
  EXPECT_EQ(Tally().Judge(loosest).size(), 3U);
  EXPECT_EQ(Tally{.sent = 10}.Judge(loosest).size(), 3U);
}

TEST(Timeline, KeepsItsSumsInBoundedMemory) {
  Timeline fine;
  Timeline coarse;
  fine.At(15'000'000).Add({.sent = 1, .round_trip_max_ns = 7});
  for (int64_t second = 0; second < 3600; ++second) {
    coarse.At(second * 1'000'000'000).Add({.sent = 1, .round_trip_max_ns = 5});
  }
  fine.Merge(coarse);
  EXPECT_LE(fine.intervals().size(), Timeline::kMostIntervals);
  Timeline::Interval sum;
  for (const Timeline::Interval& interval : fine.intervals()) sum.Add(interval);
  EXPECT_EQ(sum.sent, 3601);
  EXPECT_EQ(fine.intervals().front().round_trip_max_ns, 7);
}

}  // namespace
}  // namespace skua::perf
