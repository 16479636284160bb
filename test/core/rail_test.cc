// Several rails to one peer: striping, and failing over.

#include <algorithm>
#include <deque>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "core/lab.h"

namespace skua::test {
namespace {

constexpr uint64_t kGigabit = 1'000'000'000;

NodeOptions WithRails(std::vector<sim::LinkOptions> links) {
  return {.link = links.front(), .rails = {links.begin() + 1, links.end()}};
}

NodeOptions TwoRails() {
  return WithRails({{.bits_per_second = 10 * kGigabit}, {.bits_per_second = 10 * kGigabit}});
}

std::vector<packet::PathStatus> RailsOf(const Node& node) {
  std::vector<packet::PathStatus> rails = node.peers().at(0).paths;
  std::ranges::sort(rails, {}, &packet::PathStatus::rail);
  return rails;
}

size_t LinesAboutRails(const Node& node, const char* text) {
  return std::ranges::count_if(node.log(), [&](const std::string& line) {
    return absl::StartsWith(line, "the rail") && absl::StrContains(line, text);
  });
}

double GigabitsOf(Lab& lab, Node& from, Node& to, size_t bytes = 16 * kMiB) {
  const base::Time start = lab.now();
  EXPECT_TRUE(lab.Exchange(from, to, bytes));
  return 8.0 * static_cast<double>(bytes) / static_cast<double>((lab.now() - start).count());
}

// Keeps messages on their way, checks their order, and notes the longest wait for one.
class Load {
 public:
  Load(Lab& lab, Node& from, Node& to, size_t bytes, size_t depth)
      : lab_(lab), from_(from), to_(to), bytes_(bytes), depth_(depth) {}
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load() {
    depth_ = 0;
    while (!open_.empty() && Step()) {
    }
  }

  base::Duration Run(base::Duration time) {
    longest_gap_ = {};
    for (const base::Time end = lab_.now() + time; lab_.now() < end && Step();) {
    }
    return longest_gap_;
  }

 private:
  bool Step() {
    while (open_.size() < depth_) {
      const Transfer& received = lab_.Receive(to_, bytes_);
      open_.emplace_back(&lab_.Send(from_, to_, bytes_), &received);
    }
    const base::Time start = lab_.now();
    const auto [sent, received] = open_.front();
    open_.pop_front();
    lab_.RunUntil([s = sent, r = received] { return s->ended && r->ended; });
    longest_gap_ = std::max(longest_gap_, lab_.now() - start);
    EXPECT_TRUE(Delivered(*sent, *received));
    if (depth_ == 1) lab_.RunFor(200us);
    return !testing::Test::HasFailure();
  }

  Lab& lab_;
  Node& from_;
  Node& to_;
  const size_t bytes_;
  size_t depth_;
  std::deque<std::pair<const Transfer*, const Transfer*>> open_;
  base::Duration longest_gap_{};
};

TEST(Rails, EachMarksAPriorityAsItWasTold) {
  Lab lab(1, {.loss = 0.02});
  NodeOptions options = TwoRails();
  options.rails[0].marks[3] = link::Mark(48);
  Node& sender = lab.Add(options);
  Node& receiver = lab.Add(TwoRails());
  ASSERT_TRUE(lab.Exchange(sender, receiver, kMiB));
  std::set<std::pair<bool, int>> seen;
  lab.network().SetFilter([&](const sim::Frame& frame) {
    if (frame.payload.size() > 500 &&
        base::Load<wire::Header>(frame.payload.data()).type() == wire::PacketType::kData)
      seen.emplace(frame.source == sender.address(), frame.dscp);
    return sim::Verdict();
  });
  lab.Receive(receiver, 4 * kMiB);
  lab.Send(sender, receiver, 4 * kMiB, {.priority = Priority::kUrgent});
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_EQ(seen, (std::set<std::pair<bool, int>>{{true, 46}, {false, 48}}));
  lab.network().SetFilter(nullptr);
}

TEST(Rails, CarryBulkDataAsFastAsTheirSum) {
  for (const auto& [first, second] : {std::pair(10, 10), std::pair(10, 2), std::pair(1, 10)}) {
    Lab lab;
    const NodeOptions options =
        WithRails({{.bits_per_second = first * kGigabit}, {.bits_per_second = second * kGigabit}});
    Node& a = lab.Add(options);
    Node& b = lab.Add(options);
    lab.Connect(a, b);
    EXPECT_GT(GigabitsOf(lab, a, b), 0.88 * (first + second)) << first << '+' << second;
    EXPECT_GT(GigabitsOf(lab, b, a), 0.88 * (first + second)) << first << '+' << second;
    EXPECT_LT(lab.Total(Count::kPacketsResent), lab.Total(Count::kPacketsSent) / 100);
  }
}

TEST(Rails, HaveEachItsOwnFrameSize) {
  Lab lab;
  NodeOptions options = TwoRails();
  options.rails[0].max_datagram_bytes = 8972;
  Node& a = lab.Add(options);
  Node& b = lab.Add(options);
  lab.Connect(a, b);
  EXPECT_GT(GigabitsOf(lab, a, b), 17.5);
  EXPECT_EQ(RailsOf(a)[0].frame_bytes, options.link.max_datagram_bytes);
  EXPECT_EQ(RailsOf(a)[1].frame_bytes, 8972U);

  // What was built for the wide rail is resent in pieces on the other.
  const Transfer& received = lab.Receive(b, 4 * kMiB);
  const Transfer& sent = lab.Send(a, b, 4 * kMiB);
  lab.RunFor(500us);
  lab.network().Partition(a.HostOfRail(1), b.HostOfRail(1));
  ASSERT_TRUE(lab.AwaitAll());
  EXPECT_TRUE(Delivered(sent, received));
  EXPECT_GT(a.count(Count::kPacketsSplit), 0U);
}

TEST(Rails, FindThatOneHasBecomeNarrow) {
  Lab lab;
  Node& a = lab.Add(TwoRails());
  Node& b = lab.Add(TwoRails());
  lab.Connect(a, b);
  GigabitsOf(lab, a, b, kMiB);
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool is_lost = frame.source.WithPort(0) == a.HostOfRail(1) && frame.payload.size() > 1300;
    return sim::Verdict{.copies = is_lost ? 0U : 1U};
  });
  GigabitsOf(lab, a, b);
  EXPECT_GT(GigabitsOf(lab, a, b), 17.0);
  EXPECT_LE(RailsOf(a)[1].frame_bytes, 1300U);
}

TEST(Rails, GiveSmallMessagesTheQuickest) {
  for (const size_t slow : {0, 1}) {
    Lab lab;
    Node& a = lab.Add(TwoRails());
    Node& b = lab.Add(TwoRails());
    lab.network().SetFilter([&](const sim::Frame& frame) {
      const Address host = frame.source.WithPort(0);
      const bool is_slow = host == a.HostOfRail(slow) || host == b.HostOfRail(slow);
      return sim::Verdict{.delay = is_slow ? 100us : 0us};
    });
    lab.Connect(a, b);
    EXPECT_LT(Load(lab, a, b, 64, 1).Run(20ms), 25us);
    EXPECT_LT(Load(lab, b, a, 64, 1).Run(20ms), 25us);
  }
}

TEST(Rails, ThatAreFarSlowerOnlyStandBy) {
  Lab lab;
  Node& a = lab.Add(TwoRails());
  Node& b = lab.Add(TwoRails());
  lab.network().SetFilter([&](const sim::Frame& frame) {
    const Address host = frame.source.WithPort(0);
    return sim::Verdict{.delay = host == a.HostOfRail(1) || host == b.HostOfRail(1) ? 5ms : 0ms};
  });
  lab.Connect(a, b);
  lab.RunFor(100ms);
  EXPECT_LT(Load(lab, a, b, 1000, 256).Run(5ms), 1ms);
  EXPECT_GT(GigabitsOf(lab, a, b, kMiB), 8.0);
  lab.network().Partition(a.address(), b.address());
  EXPECT_TRUE(lab.Exchange(a, b, kMiB));
}

TEST(Rails, AreThoseThatBothSidesHave) {
  NodeOptions old = TwoRails();
  old.features = 0;
  const NodeOptions three = WithRails({{}, {}, {}});
  for (const auto& [options, rails] : {std::pair(NodeOptions(), 0U), std::pair(old, 0U),
                                       std::pair(TwoRails(), 2U), std::pair(three, 3U)}) {
    for (const bool calls : {false, true}) {
      Lab lab;
      Node& a = lab.Add(three);
      Node& b = lab.Add(options);
      calls ? lab.Connect(b, a) : lab.Connect(a, b);
      EXPECT_TRUE(lab.Exchange(a, b, kMiB));
      EXPECT_TRUE(lab.Exchange(b, a, kMiB));
      EXPECT_EQ(RailsOf(a).size(), rails);
      EXPECT_EQ(RailsOf(b).size(), rails);
    }
  }
}

struct Outage {
  size_t rail;
  bool forward;
  bool back;
  size_t bytes;
  size_t depth;
  bool is_keyed_on_ipv6;
};

class Failover : public testing::TestWithParam<Outage> {};

TEST_P(Failover, LosesNothingSaysSoOnceAndComesBack) {
  const Outage outage = GetParam();
  Lab lab;
  lab.set_checks_invariants(outage.depth == 1);
  NodeOptions options = WithRails({{.bits_per_second = kGigabit}, {.bits_per_second = kGigabit}});
  if (outage.is_keyed_on_ipv6) lab.UseKeys({TestKey(1)});
  options.ipv6 = outage.is_keyed_on_ipv6;
  Node& a = lab.Add(options);
  Node& b = lab.Add(options);
  lab.Connect(a, b);
  {
    Load load(lab, a, b, outage.bytes, outage.depth);
    load.Run(10ms);
    if (outage.forward) lab.network().Block(a.HostOfRail(outage.rail), b.HostOfRail(outage.rail));
    if (outage.back) lab.network().Block(b.HostOfRail(outage.rail), a.HostOfRail(outage.rail));
    EXPECT_LT(load.Run(60ms), 6ms);
  }
  EXPECT_LT(Load(lab, a, b, 64, 1).Run(3s), 2ms);
  EXPECT_EQ(LinesAboutRails(a, "does not answer"), 1U);
  EXPECT_FALSE(RailsOf(a)[outage.rail].in_use);

  lab.network().Heal();
  Load(lab, a, b, 64, 1).Run(3s);
  EXPECT_GT(GigabitsOf(lab, a, b, 4 * kMiB), 1.7);
  EXPECT_EQ(LinesAboutRails(a, ""), 2U);
  EXPECT_EQ(lab.Total(Count::kPeersFailed), 0U);
}

INSTANTIATE_TEST_SUITE_P(
    Rails, Failover,
    testing::Values(Outage{0, true, true, 100'000, 8}, Outage{1, true, true, 100'000, 8, true},
                    Outage{0, true, false, 4000, 64}, Outage{1, false, true, 100'000, 8},
                    Outage{0, false, true, 64, 1, true}, Outage{0, true, true, 64, 1}));

TEST(Rails, ThatFlapAreNoWorseThanDeadOnes) {
  for (const base::Duration period :
       {base::Duration(4ms), base::Duration(60ms), base::Duration(400ms)}) {
    Lab lab;
    Node& a = lab.Add(TwoRails());
    Node& b = lab.Add(TwoRails());
    // The one that flaps is the quicker, and so is always wanted.
    lab.network().SetFilter([&](const sim::Frame& frame) {
      const Address host = frame.source.WithPort(0);
      if (host == a.HostOfRail(1) || host == b.HostOfRail(1)) return sim::Verdict{.delay = 20us};
      const bool is_down =
          lab.now().time_since_epoch() > 50ms && lab.now().time_since_epoch() / period % 2 != 0;
      return sim::Verdict{.copies = is_down ? 0U : 1U};
    });
    lab.Connect(a, b);
    Load(lab, a, b, 64, 1).Run(6s);
    EXPECT_LE(a.count(Count::kPacketsResent), 8U) << period.count();
    EXPECT_EQ(LinesAboutRails(a, ""), 1U) << period.count();
  }
}

// As when switches are restarted one after the other.
TEST(Rails, TakeOneBackAtOnceIfTheOtherDiesBehindIt) {
  Lab lab;
  lab.set_checks_invariants(false);
  const NodeOptions options = WithRails({{}, {}});
  Node& a = lab.Add(options);
  Node& b = lab.Add(options);
  lab.Connect(a, b);
  Load load(lab, a, b, 64, 1);
  lab.network().Partition(a.HostOfRail(1), b.HostOfRail(1));
  load.Run(4s);
  lab.network().Heal();
  lab.network().Partition(a.address(), b.address());
  load.Run(60ms);
  const uint64_t resent = a.count(Count::kPacketsResent);
  EXPECT_LT(load.Run(200ms), 1ms);
  EXPECT_EQ(a.count(Count::kPacketsResent), resent);
}

TEST(Rails, ThatNeverAnsweredHideNoLaterFailureFromTheLog) {
  Lab lab;
  Node& a = lab.Add(TwoRails());
  Node& hidden = lab.Add(TwoRails());
  Node& b = lab.Add(TwoRails());
  lab.network().Partition(a.HostOfRail(1), hidden.HostOfRail(1));
  lab.Connect(a, b);
  Load(lab, a, hidden, 64, 1).Run(3s);
  EXPECT_EQ(LinesAboutRails(a, "does not answer"), 1U);
  lab.network().Partition(a.HostOfRail(1), b.HostOfRail(1));
  Load(lab, a, b, 64, 1).Run(4s);
  EXPECT_EQ(LinesAboutRails(a, "does not answer"), 2U);
}

TEST(Rails, ShowNoOwnAddressOfAnotherFamilyThanThePeers) {
  Lab lab;
  NodeOptions options = TwoRails();
  Node& plain = lab.Add(options);
  options.ipv6 = options.any_host = true;
  Node& both = lab.Add(options);
  lab.Receive(plain, 8);
  EXPECT_EQ(lab.Await(lab.Send(both, plain, 8)), Error::kNone);
  lab.RunFor(10ms);
  ASSERT_TRUE(both.address().is_ipv6());
  ASSERT_EQ(RailsOf(both).size(), 2U);
  for (const packet::PathStatus& rail : RailsOf(both)) EXPECT_FALSE(rail.local.is_ipv6());
}

TEST(Rails, StayUpForAPeerThatIsOnlySlow) {
  Lab lab;
  Node& a = lab.Add(TwoRails());
  Node& b = lab.Add(TwoRails());
  lab.Connect(a, b);
  for (const base::Duration pause :
       {base::Duration(1ms), base::Duration(50ms), base::Duration(5s)}) {
    const Transfer& received = lab.Receive(b, 4 * kMiB);
    const Transfer& sent = lab.Send(a, b, 4 * kMiB);
    lab.RunFor(500us);
    b.Freeze(true);
    lab.RunFor(pause);
    b.Freeze(false);
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_TRUE(Delivered(sent, received));
  }
  EXPECT_EQ(lab.Total(Count::kRailFailures), 0U);
  EXPECT_LT(a.count(Count::kPacketsLost), 10U);
}

TEST(Rails, StayUpForAPeerThatKeepsLosingItsCore) {
  Lab lab;
  lab.set_checks_invariants(false);
  const NodeOptions options =
      WithRails({{.bits_per_second = kGigabit}, {.bits_per_second = kGigabit}});
  Node& a = lab.Add(options);
  Node& b = lab.Add(options);
  lab.Connect(a, b);
  Load load(lab, a, b, 100'000, 8);
  for (int i = 0; i < 20; ++i) {
    load.Run(2ms);
    b.Freeze(true);
    lab.RunFor(4ms);
    b.Freeze(false);
  }
  EXPECT_EQ(lab.Total(Count::kRailFailures), 0U);
}

TEST(Rails, StayUpUnderRandomLoss) {
  Lab lab;
  lab.set_checks_invariants(false);
  const NodeOptions options =
      WithRails({{.bits_per_second = kGigabit}, {.bits_per_second = kGigabit}});
  Node& a = lab.Add(options);
  Node& b = lab.Add(options);
  lab.Connect(a, b);
  lab.network().conditions().loss = 0.02;
  Load(lab, a, b, 64, 1).Run(3s);
  EXPECT_EQ(lab.Total(Count::kRailFailures), 0U);
  Load load(lab, a, b, 20'000, 4);
  for (int i = 0; i < 300; ++i) {
    load.Run(1ms);
    b.Freeze(true);
    lab.RunFor(4ms);
    b.Freeze(false);
  }
  EXPECT_EQ(lab.Total(Count::kRailFailures), 0U);
}

TEST(Rails, DoNotKeepADeadPeerAlive) {
  Lab lab;
  Node& a = lab.Add(TwoRails());
  Node& b = lab.Add(TwoRails());
  lab.Connect(a, b);
  b.Kill();
  EXPECT_EQ(lab.Await(lab.Send(a, b, 8)), Error::kPeerTimeout);
  EXPECT_EQ(LinesAboutRails(a, ""), 0U);
}

TEST(Rails, PartOnlyWhileTheFirstCouldConnectAgain) {
  Lab lab;
  Node& a = lab.Add(TwoRails());
  Node& b = lab.Add(TwoRails());
  lab.Connect(a, b);
  lab.RunFor(5s);
  lab.network().Partition(a.address(), b.address());
  lab.RunFor(5 * Settings().idle_timeout);
  EXPECT_TRUE(lab.Exchange(b, a));
  lab.network().Heal();
  lab.RunFor(5 * Settings().idle_timeout);
  EXPECT_TRUE(a.peers().empty() && b.peers().empty());
  EXPECT_EQ(lab.Total(Count::kPeersFailed), 0U);
}

TEST(Rails, FailForAThousandPeersWithOneLineInTheLog) {
  Lab lab;
  lab.set_checks_invariants(false);
  Node& server = lab.Add(TwoRails());
  for (int i = 0; i < 1000; ++i) lab.Add(TwoRails());
  const auto serve_all = [&] {
    for (size_t i = 1; i < lab.nodes().size(); ++i) {
      lab.Receive(lab.nodes()[i], 8);
      lab.Send(server, lab.nodes()[i], 8).on_end = [](Transfer& sent) { EXPECT_TRUE(sent.ok()); };
    }
    EXPECT_TRUE(lab.AwaitAll());
    lab.RunFor(300ms);
  };
  serve_all();
  for (Node& node : lab.nodes()) lab.network().Partition(server.address(), node.address());
  serve_all();
  serve_all();
  EXPECT_GE(server.count(Count::kRailFailures), 900U);
  EXPECT_EQ(LinesAboutRails(server, ""), 1U);
}

}  // namespace
}  // namespace skua::test
