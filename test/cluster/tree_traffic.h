// Flows that start together on a fat tree, for tests and benchmarks of spraying.

#ifndef SKUA_CLUSTER_TREE_TRAFFIC_H_
#define SKUA_CLUSTER_TREE_TRAFFIC_H_

#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "sim/fat_tree.h"
#include "sim/sim_link.h"

namespace skua::test {

// Each flow is one tagged message to a receive that is already posted. Its connection is open and
// knows its frame size, and has not yet widened its window.
struct TreePlan {
  enum class Pattern : uint8_t {
    kLone,         // From the first pod to the last.
    kPermutation,  // Each host sends to one other, drawn at random, and receives from one.
    kIncast,       // All the others send to the last host.
  };

  Pattern pattern = Pattern::kLone;
  size_t flow_bytes = 2'000'000;
  size_t frame_wire_bytes = 4150;
  sim::FatTreeOptions tree;
  sim::LinkOptions link;  // Of every node, apart from its rate, frame size and place.

  // This many of the links from the core down to the first pod run at a quarter of their rate.
  size_t slowed_links = 0;

  uint64_t seed = 1;
  bool checks_invariants = true;
};

struct TreeResult {
  // A flow has finished when its sender knows that all of it has arrived.
  base::Duration median_finish{};
  base::Duration last_finish{};

  // The payload for the busiest receiver, as a share of its link until the last finish.
  double utilisation = 0;

  // Both are shares of the frames that hosts sent.
  double resent = 0;
  double marked = 0;

  uint64_t drops = 0;
  uint64_t failures = 0;  // Also flows that did not finish.
};

TreeResult RunOnTree(const TreePlan& plan);

}  // namespace skua::test

#endif  // SKUA_CLUSTER_TREE_TRAFFIC_H_
