// The simulator's fat tree, and the source ports that spread a flow over it.

#include "sim/fat_tree.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>

#include "drivers/links.h"
#include "sim/network.h"

namespace skua::test {
namespace {

using namespace std::chrono_literals;
using sim::Direction;
using sim::Tier;

// With this payload a frame takes 80 ns on a link.
constexpr size_t kWireBytes = 1000;
constexpr size_t kPayloadBytes = kWireBytes - sim::Network::kOverheadBytes;

class Tree {
 public:
  struct Host {
    Host(sim::Network& network, const sim::LinkOptions& options)
        : link(network.OpenLink(owner.environment(), options)), address(MustBind(*link)) {}

    Owner owner;
    std::unique_ptr<sim::SimLink> link;
    Address address;
  };

  explicit Tree(const sim::FatTreeOptions& options = {}, uint64_t seed = 1)
      : network_(seed), tree_(network_.UseFatTree(options)) {}

  sim::Network& network() { return network_; }
  sim::FatTree* operator->() { return &tree_; }

  // Its own rate is infinite, so what it sends at once queues at its edge switch.
  Host& Add(std::optional<size_t> place = {}) {
    return hosts_.emplace_back(network_,
                               sim::LinkOptions{.paths = link::kMaxPaths, .place = place});
  }

  void Send(Host& from, const Host& to, size_t entropy = 0, bool ecn_capable = true) {
    const std::string text(kPayloadBytes, 'x');
    link::Outgoing frame{.destination = to.address,
                         .source_port = from.address.port(),
                         .ecn_capable = ecn_capable,
                         .tail = AsBytes(text),
                         .entropy = static_cast<uint8_t>(entropy)};
    ASSERT_EQ(from.link->Allocate({&frame.buffer, 1}), 1);
    from.link->Send(network_.now(), {&frame, 1});
  }

  std::vector<Datagram> Settle(Host& to) {
    while (network_.next_event() != base::kNever) network_.AdvanceTo(network_.next_event());
    std::vector<Datagram> arrived;
    while (ReceiveInto(arrived, *to.link, network_.now()) != 0) {
    }
    return arrived;
  }

  std::vector<Datagram> Spray(Host& from, Host& to) {
    for (size_t entropy = 0; entropy < link::kMaxPaths; ++entropy) Send(from, to, entropy);
    return Settle(to);
  }

  base::Duration TimeOf(Host& from, Host& to, size_t frames = 1) {
    const base::Time start = network_.now();
    for (size_t i = 0; i < frames; ++i) Send(from, to);
    EXPECT_EQ(Settle(to).size(), frames);
    return network_.now() - start;
  }

  size_t LinksUsed(Tier tier, Direction direction) const {
    size_t used = 0;
    for (size_t cable = 0; cable < tree_.places(); ++cable) {
      used += tree_.statistics({tier, cable, direction}).frames != 0 ? 1 : 0;
    }
    return used;
  }

 private:
  sim::Network network_;
  sim::FatTree& tree_;
  std::deque<Host> hosts_;
};

std::set<uint16_t> SourcePorts(const std::vector<Datagram>& datagrams) {
  std::set<uint16_t> ports;
  for (const Datagram& datagram : datagrams) ports.insert(datagram.source.port());
  return ports;
}

TEST(FatTree, EachEntropyKeepsAPortThatNobodyCanBind) {
  Tree tree;
  Tree::Host& a = tree.Add();
  Tree::Host& b = tree.Add();
  const std::vector<Datagram> first = tree.Spray(a, b);
  const std::vector<Datagram> second = tree.Spray(a, b);
  ASSERT_EQ(SourcePorts(first).size(), link::kMaxPaths);
  EXPECT_EQ(first[0].source, a.address);
  EXPECT_TRUE(std::ranges::equal(first, second, {}, &Datagram::source, &Datagram::source));
  for (const Datagram& datagram : first) EXPECT_FALSE(a.link->Bind(datagram.source).ok());
  a.link.reset();
  Owner owner;
  EXPECT_TRUE(tree.network()
                  .OpenLink(owner.environment(), {.host = a.address.ipv4()})
                  ->Bind(first[1].source)
                  .ok());
}

TEST(FatTree, SprayingPassesOverAPortThatIsBound) {
  Tree tree;
  Owner owner;
  const auto earlier = tree.network().OpenLink(owner.environment());
  const Address bound = MustBind(*earlier, Address().WithPort(UINT16_MAX));
  Tree::Host a(tree.network(), {.host = bound.ipv4(), .paths = link::kMaxPaths});
  const std::set<uint16_t> ports = SourcePorts(tree.Spray(a, tree.Add()));
  EXPECT_EQ(ports.size(), link::kMaxPaths);
  EXPECT_FALSE(ports.contains(bound.port()));
}

TEST(FatTree, AFrameClimbsNoHigherThanItMust) {
  Tree tree;
  Tree::Host& a = tree.Add(0);
  EXPECT_EQ(tree.TimeOf(a, tree.Add(3)), 2us + 80ns);
  EXPECT_EQ(tree.TimeOf(a, tree.Add(15)), 4us + 3 * 80ns);
  EXPECT_EQ(tree.TimeOf(a, tree.Add(16)), 6us + 5 * 80ns);
}

TEST(FatTree, EveryHostReachesEveryOther) {
  Tree tree({.switch_ports = 4});
  std::vector<Tree::Host*> hosts(tree->places());
  for (Tree::Host*& host : hosts) host = &tree.Add();
  ASSERT_EQ(hosts.size(), 16);
  for (Tree::Host* to : hosts) {
    for (Tree::Host* from : hosts) ASSERT_EQ(tree.Spray(*from, *to).size(), link::kMaxPaths);
  }
  for (const Tier tier : {Tier::kHost, Tier::kEdge, Tier::kAggregation}) {
    EXPECT_EQ(tree.LinksUsed(tier, Direction::kUp), 16);
    EXPECT_EQ(tree.LinksUsed(tier, Direction::kDown), 16);
  }
}

TEST(FatTree, OnePortTakesOnePathAndManyTakeAll) {
  Tree tree;
  Tree::Host& a = tree.Add(0);
  Tree::Host& b = tree.Add(127);
  tree.TimeOf(a, b, 100);
  EXPECT_EQ(tree.LinksUsed(Tier::kAggregation, Direction::kUp), 1);
  tree.Spray(a, b);
  EXPECT_EQ(tree.LinksUsed(Tier::kEdge, Direction::kUp), 4);
  EXPECT_EQ(tree.LinksUsed(Tier::kAggregation, Direction::kUp), 16);
  EXPECT_EQ(tree.LinksUsed(Tier::kAggregation, Direction::kDown), 16);
  EXPECT_EQ(tree.LinksUsed(Tier::kEdge, Direction::kDown), 4);
}

TEST(FatTree, AQueueMarksMoreAsItFillsAndDropsWhenFull) {
  Tree tree({.queue_bytes = 600 * kWireBytes,
             .ecn_low_bytes = 100 * kWireBytes,
             .ecn_high_bytes = 500 * kWireBytes});
  Tree::Host& a = tree.Add();
  Tree::Host& other = tree.Add();
  Tree::Host& b = tree.Add();
  for (int i = 0; i < 700; ++i) tree.Send(i % 2 == 0 ? a : other, b);
  const std::vector<Datagram> arrived = tree.Settle(b);
  ASSERT_EQ(arrived.size(), 600);
  // A frame is marked for the queue that it leaves behind.
  const auto marks = [&](ptrdiff_t from, ptrdiff_t to) {
    return std::ranges::count(arrived.begin() + from, arrived.begin() + to, true,
                              &Datagram::congestion_mark);
  };
  EXPECT_EQ(marks(0, 100), 100);
  EXPECT_NEAR(marks(100, 300), 150, 20);
  EXPECT_NEAR(marks(300, 500), 50, 20);
  EXPECT_EQ(marks(500, 600), 0);
  const sim::TreeLinkStatistics& last = tree->statistics({Tier::kHost, 2, Direction::kDown});
  EXPECT_EQ(last.marks, marks(0, 600));
  EXPECT_EQ(last.overflows, 100);
  EXPECT_EQ(last.wire_bytes, 600 * kWireBytes);
  EXPECT_EQ(last.most_queued_bytes, 600 * kWireBytes);
  EXPECT_EQ(tree.network().statistics().switch_drops, 100);

  for (int i = 0; i < 600; ++i) tree.Send(a, b, 0, /*ecn_capable=*/false);
  EXPECT_TRUE(std::ranges::none_of(tree.Settle(b), &Datagram::congestion_mark));
}

TEST(FatTree, ASlowedLinkTakesLongerUntilItIsHealed) {
  Tree tree;
  Tree::Host& a = tree.Add();
  Tree::Host& b = tree.Add();
  const sim::TreeLink last = {Tier::kHost, 1, Direction::kDown};
  tree->Slow(last, 0.25);
  EXPECT_EQ(tree.TimeOf(a, b, 100), 2us + 100 * 320ns);
  tree->Heal(last);
  EXPECT_EQ(tree.TimeOf(a, b, 100), 2us + 100 * 80ns);
}

TEST(FatTree, ADeadLinkLosesOnlyItsOwnPathsInOneDirection) {
  Tree tree;
  Tree::Host& a = tree.Add(0);
  Tree::Host& b = tree.Add(127);
  const sim::TreeLink uplink = {Tier::kEdge, 2, Direction::kUp};
  tree->Kill(uplink);
  const std::set<uint16_t> living = SourcePorts(tree.Spray(a, b));
  EXPECT_NEAR(living.size(), 96, 15);
  EXPECT_EQ(tree->statistics(uplink).lost, link::kMaxPaths - living.size());
  EXPECT_EQ(SourcePorts(tree.Spray(a, b)), living);
  EXPECT_EQ(tree.Spray(b, a).size(), link::kMaxPaths);
  tree.network().Heal();
  EXPECT_EQ(tree.Spray(a, b).size(), link::kMaxPaths);
}

TEST(FatTree, ASeedReplaysAndAnotherHashesDifferently) {
  const auto fingerprint = [](uint64_t seed) {
    Tree tree({}, seed);
    Tree::Host& a = tree.Add(0);
    Tree::Host& b = tree.Add(127);
    tree.Spray(a, b);
    // These are still in a queue when the network ends.
    for (int i = 0; i < 50; ++i) tree.Send(a, b);
    tree.network().AdvanceTo(tree.network().now() + 2us);
    return tree.network().statistics().fingerprint;
  };
  EXPECT_EQ(fingerprint(1), fingerprint(1));
  EXPECT_NE(fingerprint(1), fingerprint(2));
}

}  // namespace
}  // namespace skua::test
