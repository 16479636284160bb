// One flow over the many paths of a fat tree. Time is virtual, so the figures here are the same on
// every machine.

#include <array>
#include <optional>
#include <string>

#include "cluster/traffic.h"
#include "cluster/tree_traffic.h"
#include "core/lab.h"

namespace skua::test {
namespace {

using sim::Direction;
using sim::Tier;

enum class Kind : uint8_t { kPlain, kKeyed, kIpv6, kReceiverHasOnePath };

// The sender's edge switch has four uplinks, and sixteen paths lead to the receiver.
class SprayedFlow {
 public:
  static constexpr sim::TreeLink kUplink = {Tier::kEdge, 0, Direction::kUp};

  explicit SprayedFlow(Kind kind, const sim::FatTreeOptions& options = {}, uint64_t seed = 1)
      : lab(seed),
        tree(lab.network().UseFatTree(options)),
        from(Add(kind, 0, link::kMaxPaths)),
        to(Add(kind, 127, kind == Kind::kReceiverHasOnePath ? 1 : link::kMaxPaths)) {
    lab.Connect(from, to);
    Carry(kMiB);
  }

  struct Stretch {
    double of_uplink;  // The share of the sender's bytes that kUplink carried.
    double of_rate;    // The payload, as a share of the sender's link.
  };

  Stretch Carry(size_t bytes = 8 * kMiB) {
    const auto bytes_on = [this](sim::TreeLink link) {
      return static_cast<double>(tree.statistics(link).wire_bytes);
    };
    const sim::TreeLink own = {Tier::kHost, 0, Direction::kUp};
    const double own_before = bytes_on(own);
    const double uplink_before = bytes_on(kUplink);
    const base::Time start = lab.now();
    EXPECT_TRUE(lab.Exchange(from, to, bytes));
    return {(bytes_on(kUplink) - uplink_before) / (bytes_on(own) - own_before),
            0.08 * static_cast<double>(bytes) / static_cast<double>((lab.now() - start).count())};
  }

  Lab lab;
  sim::FatTree& tree;
  Node& from;
  Node& to;

 private:
  Node& Add(Kind kind, size_t place, size_t paths) {
    if (kind == Kind::kKeyed) lab.UseKeys({TestKey(1)});
    return lab.Add({.link = {.max_datagram_bytes = 4068,
                             .receive_capacity_bytes = 2 * kMiB,
                             .bits_per_second = 100'000'000'000,
                             .paths = paths,
                             .place = place},
                    .ipv6 = kind == Kind::kIpv6});
  }
};

class Spraying : public testing::TestWithParam<Kind> {};

TEST_P(Spraying, EveryPathCarriesAShareAndNothingIsResent) {
  SprayedFlow flow(GetParam());
  EXPECT_GT(flow.Carry().of_rate, 0.9);
  const uint64_t all = flow.tree.statistics({Tier::kHost, 0, Direction::kUp}).frames;
  for (size_t cable = 0; cable < flow.tree.places_in_pod(); ++cable) {
    EXPECT_GT(flow.tree.statistics({Tier::kAggregation, cable, Direction::kUp}).frames, all / 100);
  }
  EXPECT_EQ(flow.lab.Total(Count::kPacketsResent), 0U);
  EXPECT_EQ(flow.lab.Total(Count::kCongestionCuts), 0U);
}

TEST_P(Spraying, ASlowLinkIsAvoidedWithOrWithoutMarksAndTakenBack) {
  for (const sim::FatTreeOptions& options :
       {sim::FatTreeOptions(), {.ecn_low_bytes = SIZE_MAX, .ecn_high_bytes = SIZE_MAX}}) {
    SprayedFlow flow(GetParam(), options);
    flow.tree.Slow(SprayedFlow::kUplink, 0.1);
    flow.Carry(2 * kMiB);
    const SprayedFlow::Stretch slowed = flow.Carry();
    EXPECT_LT(slowed.of_uplink, 0.11);
    EXPECT_GT(slowed.of_rate, 0.85);
    flow.tree.Heal(SprayedFlow::kUplink);
    flow.Carry(16 * kMiB);
    EXPECT_GT(flow.Carry().of_uplink, 0.15);
    EXPECT_LE(flow.lab.Total(Count::kPacketsResent), flow.lab.network().statistics().switch_drops);
  }
}

TEST_P(Spraying, MarksOnSomePathsMoveTheFlowAndLeaveItsWindow) {
  SprayedFlow flow(GetParam());
  bool marks = true;
  double frames = 0;
  double on_odd_ports = 0;
  flow.lab.network().SetFilter([&](const sim::Frame& frame) {
    if (frame.destination != flow.to.address()) return sim::Verdict();
    const bool is_odd = frame.source.port() % 2 != 0;
    ++frames;
    on_odd_ports += is_odd ? 1 : 0;
    return sim::Verdict{.congestion_mark = marks && is_odd};
  });
  const auto odd_share = [&] {
    flow.Carry();
    frames = on_odd_ports = 0;
    EXPECT_GT(flow.Carry().of_rate, 0.9);
    return on_odd_ports / frames;
  };
  EXPECT_LT(odd_share(), 0.1);
  marks = false;
  EXPECT_GT(odd_share(), 0.3);
  EXPECT_EQ(flow.lab.Total(Count::kCongestionCuts), 0U);
  flow.lab.network().SetFilter(nullptr);
}

TEST_P(Spraying, ADeadLinkIsAvoidedAndTakenBack) {
  SprayedFlow flow(GetParam());
  flow.tree.Kill(SprayedFlow::kUplink);
  flow.Carry(16 * kMiB);
  const uint64_t lost_at_first = flow.tree.statistics(SprayedFlow::kUplink).lost;
  EXPECT_GT(flow.Carry().of_rate, 0.75);
  const uint64_t lost = flow.tree.statistics(SprayedFlow::kUplink).lost;
  EXPECT_LT(lost - lost_at_first, 40U) << "of 2,000 packets, a quarter would go that way blindly";
  EXPECT_LE(flow.from.count(Count::kPacketsResent), lost + 2);
  flow.tree.Heal(SprayedFlow::kUplink);
  flow.lab.RunFor(100ms);
  flow.Carry();
  EXPECT_GT(flow.Carry().of_uplink, 0.15);
}

// One of the four has the path of the ordered packets, and in the other direction that of the
// grants. A receiver with one path has no way round.
TEST_P(Spraying, AnyOneUplinkMayDieInMidTransfer) {
  for (const Direction direction : {Direction::kUp, Direction::kDown}) {
    if (direction == Direction::kDown && GetParam() == Kind::kReceiverHasOnePath) continue;
    for (size_t cable = 0; cable < 4; ++cable) {
      SCOPED_TRACE(cable);
      SprayedFlow flow(GetParam());
      const base::Time start = flow.lab.now();
      const Transfer& received = flow.lab.Receive(flow.to, 4 * kMiB);
      const Transfer& sent = flow.lab.Send(flow.from, flow.to, 4 * kMiB);
      flow.lab.RunFor(100us);
      flow.tree.Kill({Tier::kEdge, cable, direction});
      ASSERT_TRUE(flow.lab.AwaitAll());
      EXPECT_TRUE(Delivered(sent, received));
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(flow.lab.Exchange(flow.from, flow.to));
      EXPECT_LT(flow.lab.now() - start, 10ms);
      flow.tree.HealAll();
    }
  }
}

// As a firewall or a NAT does that knows only the connection's own ports.
TEST_P(Spraying, FallsBackToTheRealPortWhileOnlyThatPasses) {
  SprayedFlow flow(GetParam());
  flow.lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool is_real = frame.source == flow.from.address() || frame.source == flow.to.address();
    return sim::Verdict{.copies = is_real ? 1U : 0U};
  });
  flow.Carry();
  EXPECT_GT(flow.Carry(32 * kMiB).of_rate, 0.8);
  const base::Time start = flow.lab.now();
  for (int i = 0; i < 100; ++i) {
    EXPECT_TRUE(flow.lab.Exchange(flow.from, flow.to));
    EXPECT_TRUE(flow.lab.Exchange(flow.to, flow.from));
  }
  EXPECT_LT(flow.lab.now() - start, 10ms);

  flow.lab.network().SetFilter(nullptr);
  flow.lab.RunFor(1100ms);
  flow.Carry();
  const double share = flow.Carry().of_uplink;
  EXPECT_TRUE(share > 0.1 && share < 0.5) << share;
}

// No bulk data scouts for these, and each reply acknowledges its request.
TEST_P(Spraying, SmallMessagesLeaveADeadPathForGood) {
  for (size_t cable = 0; cable < 4; ++cable) {
    SprayedFlow flow(GetParam());
    flow.tree.Kill({Tier::kEdge, cable, Direction::kUp});
    const auto trade = [&] {
      for (int i = 0; i < 30; ++i) {
        EXPECT_TRUE(flow.lab.Exchange(flow.from, flow.to));
        EXPECT_TRUE(flow.lab.Exchange(flow.to, flow.from));
      }
    };
    trade();
    const uint64_t resent = flow.lab.Total(Count::kPacketsResent);
    trade();
    EXPECT_EQ(flow.lab.Total(Count::kPacketsResent), resent) << cable;
    flow.tree.HealAll();
  }
}

// The cable of the real ports' path is among those, and may carry the acks too.
TEST_P(Spraying, ACableMayDieInBothDirections) {
  SprayedFlow flow(GetParam());
  flow.lab.network().SetFilter([&](const sim::Frame& frame) {
    // A receiver with one path has no way round.
    if (GetParam() == Kind::kReceiverHasOnePath && frame.source == flow.to.address())
      return sim::Verdict();
    const uint16_t real =
        (frame.destination == flow.to.address() ? flow.from : flow.to).address().port();
    return sim::Verdict{.copies =
                            static_cast<uint16_t>(frame.source.port() - real) % 4 == 0 ? 0U : 1U};
  });
  const base::Time start = flow.lab.now();
  for (int i = 0; i < 10; ++i) {
    EXPECT_TRUE(flow.lab.Exchange(flow.from, flow.to, 128 * kKiB));
    EXPECT_TRUE(flow.lab.Exchange(flow.to, flow.from, 128 * kKiB));
  }
  EXPECT_LT(flow.lab.now() - start, 50ms);
  flow.lab.network().SetFilter(nullptr);
}

TEST_P(Spraying, LeavesTheRealPortIfThatDiesAfterAFirewallHasOpened) {
  SprayedFlow flow(GetParam());
  bool real_passes = true;
  flow.lab.network().SetFilter([&](const sim::Frame& frame) {
    const bool is_real = frame.source == flow.from.address() || frame.source == flow.to.address();
    const bool has_no_other =
        GetParam() == Kind::kReceiverHasOnePath && frame.source == flow.to.address();
    return sim::Verdict{.copies = is_real == real_passes || has_no_other ? 1U : 0U};
  });
  EXPECT_TRUE(flow.lab.Exchange(flow.to, flow.from, kMiB));
  flow.Carry(kMiB);
  real_passes = false;
  const base::Time start = flow.lab.now();
  flow.Carry(kMiB);
  EXPECT_LT(flow.lab.now() - start, 50ms);
  flow.lab.network().SetFilter(nullptr);
}

TEST_P(Spraying, ASteadyStreamDoesNotPutOffItsProbe) {
  SprayedFlow flow(GetParam());
  std::optional<Address> dead;
  flow.lab.network().SetFilter([&](const sim::Frame& frame) {
    if (!dead && frame.destination == flow.to.address()) dead = frame.source;
    return sim::Verdict{.copies = frame.source == dead ? 0U : 1U};
  });
  const Transfer& first = flow.lab.Receive(flow.to, 8);
  flow.lab.Send(flow.from, flow.to, 8);
  for (int i = 0; i < 100; ++i) {
    flow.lab.RunFor(10us);
    flow.lab.Receive(flow.to, 8);
    flow.lab.Send(flow.from, flow.to, 8);
  }
  EXPECT_TRUE(first.ok());
  EXPECT_TRUE(flow.lab.AwaitAll());
  flow.lab.network().SetFilter(nullptr);
}

std::string NameOf(const testing::TestParamInfo<Kind>& kind) {
  constexpr std::array kNames = {"Plain", "Keyed", "Ipv6", "ReceiverHasOnePath"};
  return kNames.at(static_cast<size_t>(kind.param));
}

INSTANTIATE_TEST_SUITE_P(Tree, Spraying,
                         testing::Values(Kind::kPlain, Kind::kKeyed, Kind::kIpv6,
                                         Kind::kReceiverHasOnePath),
                         NameOf);

TreeResult RunSprayed(TreePlan::Pattern pattern, size_t slowed_links = 0) {
  const TreeResult result =
      RunOnTree({.pattern = pattern,
                 .link = {.receive_capacity_bytes = 2 * kMiB, .paths = link::kMaxPaths},
                 .slowed_links = slowed_links,
                 .checks_invariants = false});
  EXPECT_EQ(result.failures, 0U);
  EXPECT_LT(result.resent, 0.005);
  return result;
}

// Each host both sends and receives at its link's rate, so its acks compete with its data.
TEST(SprayedCrowd, APermutationTakesLittleLongerThanALoneFlow) {
  const base::Duration lone = RunSprayed(TreePlan::Pattern::kLone).last_finish;
  EXPECT_LT(RunSprayed(TreePlan::Pattern::kPermutation).last_finish, 1.22 * lone);
  EXPECT_LT(RunSprayed(TreePlan::Pattern::kPermutation, 8).last_finish, 2.65 * lone);
}

// The long frames take a sixth longer over the empty tree than those that opened the connection.
TEST(SprayedCrowd, OnOnePathRegainsItsWindowsWhenTheMarksEnd) {
  const auto finish = [](TreePlan::Pattern pattern) {
    return RunOnTree({.pattern = pattern,
                      .link = {.receive_capacity_bytes = 2 * kMiB},
                      .checks_invariants = false})
        .last_finish;
  };
  EXPECT_LT(finish(TreePlan::Pattern::kPermutation), 5.5 * finish(TreePlan::Pattern::kLone));
}

TEST(SprayedCrowd, AnIncastKeepsTheLastLinkFullToItsEnd) {
  EXPECT_GT(RunSprayed(TreePlan::Pattern::kIncast).utilisation, 0.95);
}

// No grant holds these back, and no other path leads round the receiver's link.
TEST(SprayedCrowd, EagerSendersShareALinkWithOrWithoutMarks) {
  for (const size_t mark_at : {SIZE_MAX, 80 * kKiB}) {
    const TrafficResult result = RunTraffic({.senders = 50,
                                             .message_bytes = 16 * kKiB,
                                             .messages_in_flight = 64,
                                             .link = {.paths = link::kMaxPaths},
                                             .conditions = {.ecn_threshold_bytes = mark_at},
                                             .checks_invariants = false});
    EXPECT_GE(result.utilisation, 0.9);
    EXPECT_LT(result.resent, 0.01);
    EXPECT_GE(result.fairness, 0.9);
  }
}

}  // namespace
}  // namespace skua::test
