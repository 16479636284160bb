// Every operation at random on a bad network, judged by the models beside this file. A run ends by
// healing the network and demanding that everything finishes.
//
// SKUA_SEEDS=FIRST:COUNT chooses the seeds, to repeat a failure or to run more of them.

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "cluster/frames.h"
#include "core/workload/active_model.h"
#include "core/workload/call_model.h"
#include "core/workload/memory_model.h"
#include "core/workload/message_model.h"
#include "core/workload/nuisances.h"
#include "core/workload/upheavals.h"

namespace skua::test {
namespace {

size_t CountRecords(base::Bytes frame) {
  size_t count = 0;
  for (base::Bytes rest = RecordsOf(frame); !rest.empty(); ++count) {
    wire::ParsedRecord record;
    if (!wire::ParseRecord(rest, record)) {
      ADD_FAILURE() << "a malformed record was sent";
      break;
    }
  }
  return count;
}

class Workload {
 public:
  Workload(uint64_t seed, bool kills, Extras extras = {}) : world_(seed, kills, extras) {
    lab_.network().SetFilter([this](const sim::Frame& frame) {
      if (!lab_.is_keyed()) fullest_frame_ = std::max(fullest_frame_, CountRecords(frame.payload));
      if (lab_.is_keyed()) CheckCountIsNew(frame);
      return upheavals_.Translate(frame);
    });
    for (Node& node : world_.nodes()) {
      OnStart(node);
      node.on_exit = [this, &node] {
        messages_.OnExit(node);
        memory_.OnExit(node);
        active_.OnExit(node);
        nuisances_.OnExit(node);
        world_.OnExit(node);
      };
    }
  }

  // The most records that any frame has carried.
  size_t fullest_frame() const { return fullest_frame_; }

  // Returns the network's fingerprint.
  uint64_t Run() {
    for (size_t step = 0; step < 150 && !testing::Test::HasFailure(); ++step) {
      Node& node = world_.AnyNode();
      if (node.alive()) Act(node);
      nuisances_.Act();
      upheavals_.Act();
      if (world_.kills() && world_.Chance(node.alive() ? 0.015 : 0.3)) Upset(node);
      if (world_.Chance(0.4)) Pause();
    }
    upheavals_.End();
    Finish();
    if (!testing::Test::HasFailure()) {
      messages_.Check();
      memory_.Check();
      active_.Check();
      calls_.Check();
      CheckEveryPairWorks();
      nuisances_.CheckHealthyPairsProgress();
      RunRounds([this] { return Busy(); }, [this] { nuisances_.Drain(); });
    }
    for (Node& node : lab_.nodes()) node.Kill();
    return lab_.network().statistics().fingerprint;
  }

 private:
  void CheckCountIsNew(const sim::Frame& frame) {
    const wire::HeaderView header(frame.payload.data());
    // A knock is not sealed.
    if (!wire::IsSealed(header) || header.connection() == 0) return;
    EXPECT_TRUE(counts_
                    .emplace(frame.source.key(), header.connection(),
                             base::Load<uint32_t>(frame.payload.data()))
                    .second);
  }

  void OnStart(Node& node) {
    world_.OnStart(node);
    active_.OnStart(node);
    calls_.OnStart(node);
    nuisances_.OnStart(node);
  }

  void Act(Node& node) {
    uint64_t dice = world_.Below(116);
    const auto share = [&](uint64_t size) { return std::exchange(dice, dice - size) < size; };
    if (share(25)) messages_.Send(node);
    if (share(2)) messages_.SendBurst(node);
    if (share(2)) world_.Trigger(node, [this, &node] { messages_.Send(node); });
    if (share(1)) Stall(node);
    if (share(20)) messages_.Receive(node);
    if (share(6)) messages_.Peek(node);
    if (share(3)) messages_.ResolveClaim(node);
    if (share(5)) messages_.Cancel(node);
    if (share(15)) memory_.Access(node);
    if (share(2)) memory_.Trespass(node);
    if (share(4)) memory_.Increment(node);
    if (share(2)) memory_.Revoke(node);
    if (share(10)) active_.Request(node);
    if (share(2)) active_.PullAll(node);
    if (share(1)) world_.Release(node);
    if (share(10)) calls_.Call(node);
    if (share(2)) calls_.CallGroup(node);
    if (share(2)) calls_.Cancel(node);
    if (share(2)) calls_.AnswerAll(node);
  }

  void Pause() {
    const base::Duration longest = world_.Chance(0.9) ? 40us : world_.Chance(0.9) ? 2ms : 200ms;
    lab_.RunFor(base::Duration(world_.Below(longest.count())));
  }

  void Stall(Node& node) {
    node.Freeze(true);
    lab_.RunFor(world_.Below(world_.Chance(0.9) ? 2'000 : 2'000'000) * 1us);
    node.Freeze(false);
  }

  void Upset(Node& node) {
    if (!node.alive()) {
      node.Start();
      OnStart(node);
      return;
    }
    world_.Disturb(node);
    const uint64_t dice = world_.Below(10);
    if (dice < 6) {
      node.Kill();
    } else if (dice < 8) {
      node.Close();
      lab_.RunUntil([&] { return !node.alive(); });
    } else {
      const sim::Conditions faults = lab_.network().conditions();
      lab_.network().Block(node.address(), world_.AnyPeerOf(node).address());
      lab_.RunFor(world_.Below(15'000) * 1ms);
      lab_.network().Heal();
      lab_.network().conditions() = faults;
    }
  }

  bool Busy() {
    return std::ranges::any_of(lab_.nodes(), [](const Node& node) {
      const message::Usage usage = node.alive() ? node.usage() : message::Usage();
      return usage.outbound + usage.inbound + usage.notices + usage.unexpected_messages +
                 usage.unexpected_bytes + usage.streams !=
             0;
    });
  }

  void RunRounds(const std::function<bool()>& busy, const std::function<void()>& round) {
    const base::Time deadline = lab_.now() + 60s;
    for (base::Duration pause = 100us; busy() && lab_.now() < deadline;) {
      round();
      // A node that stores one message takes one a round, so only idle rounds lengthen the pause.
      const uint64_t received = lab_.Total(Count::kMessagesReceived);
      lab_.RunFor(pause);
      if (lab_.Total(Count::kMessagesReceived) == received) pause += pause / 8;
    }
    EXPECT_FALSE(busy()) << "no progress on a healed network" << lab_.Holdings();
  }

  // All of this happens while the nuisances still hold what they hold.
  void Finish() {
    for (Node& node : world_.nodes()) {
      if (!node.alive()) Upset(node);
    }
    lab_.RunFor(1us);
    const base::Time heal_at = lab_.now() + world_.Below(20'000) * 1us;
    // What was injected, or is on its way from a node that has died, is in no target's count.
    const base::Time settled_at = heal_at + 3 * Settings().peer_timeout;
    const auto busy = [&] {
      return calls_.HasOpenCalls() ||
             (nuisances_.empty() ? Busy() : world_.HasOpenOperations() || lab_.now() < settled_at);
    };
    RunRounds(busy, [&] {
      if (lab_.now() >= heal_at) lab_.network().Heal();
      for (Node& node : world_.nodes()) {
        messages_.Drain(node);
        active_.PullAll(node);
        calls_.AnswerAll(node);
      }
    });
    lab_.network().Heal();
    for (Node& node : world_.nodes()) messages_.CancelReceives(node);
    lab_.RunFor(1us);
    for (Node& node : world_.nodes()) world_.CancelTriggers(node);
    world_.CollectQuietEnds();
    EXPECT_EQ(lab_.open(), 0U);
  }

  // A message may be what finds out that a connection is stale. The next one must arrive.
  void CheckEveryPairWorks() {
    for (Node& from : world_.nodes()) {
      Node& to = world_.AnyPeerOf(from);
      const Error first = lab_.Await(lab_.Write(from, to, {}, 1));
      EXPECT_TRUE(first == Error::kBadKey || world_.Excuses(first, from, to)) << Describe(first);
      EXPECT_TRUE(lab_.Exchange(from, to));
    }
  }

  World world_;
  Lab& lab_ = world_.lab();
  size_t fullest_frame_ = 0;
  absl::flat_hash_set<std::tuple<uint64_t, uint32_t, uint32_t>> counts_;
  MessageModel messages_{world_};
  MemoryModel memory_{world_};
  ActiveModel active_{world_};
  CallModel calls_{world_};
  Nuisances nuisances_{world_};
  Upheavals upheavals_{world_};
};

// The same random nodes and network, under streams long enough to fill every window and queue.
void Flood(uint64_t seed) {
  World world(seed, /*kills=*/false, {.neighbours = seed % 4 == 0, .paths = seed % 4 == 1});
  Lab& lab = world.lab();
  Node& to = lab.nodes()[0];
  std::vector<std::pair<Node*, const Transfer*>> sends;
  for (size_t i = 0; i < 1000; ++i) {
    Node& from = world.AnyPeerOf(to);
    sends.emplace_back(&from, &lab.Send(from, to, world.Below(world.Chance(0.9) ? 2000 : 20'000)));
  }
  std::vector<const Transfer*> receives;
  const double pauses = world.Chance(0.5) ? 0 : 0.1;
  for (const auto& [from, sent] : sends) {
    if (world.Chance(pauses)) lab.RunFor(world.Below(2000) * 1us);
    receives.push_back(&lab.Receive(to, sent->content.size(), {.source = from->address()}));
  }
  ASSERT_TRUE(lab.AwaitAll()) << lab.Holdings();
  for (size_t i = 0; i < sends.size(); ++i) ASSERT_TRUE(Delivered(*sends[i].second, *receives[i]));
}

void RunSeeds(uint64_t count, void (*run)(uint64_t seed)) {
  uint64_t first = 1;
  if (const char* seeds = std::getenv("SKUA_SEEDS")) {
    ASSERT_EQ(std::sscanf(seeds, "%" SCNu64 ":%" SCNu64, &first, &count), 2) << "FIRST:COUNT";
  }
  for (uint64_t seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    run(seed);
  }
}

TEST(RandomWorkload, FollowsTheModelUnderFaults) {
  RunSeeds(250, [](uint64_t seed) { Workload(seed, false).Run(); });
}

TEST(RandomWorkload, FollowsTheModelUnderFaultsKillsAndRestarts) {
  RunSeeds(250, [](uint64_t seed) { Workload(seed, true).Run(); });
}

TEST(RandomWorkload, FollowsTheModelAmongNeighboursWithKills) {
  RunSeeds(150, [](uint64_t seed) { Workload(seed, seed % 4 != 0, {.neighbours = true}).Run(); });
}

TEST(RandomWorkload, FollowsTheModelOnManyPathsWithKills) {
  RunSeeds(150, [](uint64_t seed) { Workload(seed, seed % 4 != 0, {.paths = true}).Run(); });
}

TEST(RandomWorkload, FollowsTheModelWithEverythingAndKills) {
  RunSeeds(80,
           [](uint64_t seed) { Workload(seed, true, {.neighbours = true, .paths = true}).Run(); });
}

TEST(RandomWorkload, FollowsTheModelInAFlood) { RunSeeds(24, Flood); }

TEST(RandomWorkload, HasSmallMessagesShareFrames) {
  size_t with_full_frames = 0;
  for (uint64_t seed = 1; seed <= 45; ++seed) {
    if (seed % 3 == 0) continue;  // Its frames cannot be read.
    Workload workload(seed, true);
    workload.Run();
    with_full_frames += workload.fullest_frame() >= 8 ? 1 : 0;
  }
  EXPECT_GE(with_full_frames, 15U);
}

TEST(RandomWorkload, ReplaysIdentically) {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    const Extras extras = {.neighbours = seed % 2 == 0, .paths = seed % 4 < 2};
    const uint64_t fingerprint = Workload(seed, true, extras).Run();
    EXPECT_EQ(Workload(seed, true, extras).Run(), fingerprint) << "seed " << seed;
  }
}

}  // namespace
}  // namespace skua::test
