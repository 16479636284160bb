// What the parts of the random workload share: the nodes, the record of their faults, and the
// choice of sizes and flags.

#ifndef SKUA_CORE_WORKLOAD_WORLD_H_
#define SKUA_CORE_WORKLOAD_WORLD_H_

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/lab.h"
#include "message/completion/counter.h"

namespace skua::test {

// An outgoing operation, and what may excuse its failure.
struct Attempt {
  Transfer* transfer = nullptr;
  Node* from = nullptr;
  Node* to = nullptr;
  bool never_sent = false;  // Refused, or canceled in time.
  bool withdrawn = false;   // Open when its target was released or its node killed.
  bool ends_early = false;  // Level::kInject: its success promises nothing if a peer fails.
  bool quiet = false;
  std::pair<uint32_t, Priority> stream;  // Order holds only within one.
  message::CompletionTarget* target = nullptr;
};

// What most nodes of a run have.
struct Extras {
  bool neighbours = false;  // They are on one host.
  bool paths = false;       // Further rails, and spraying.
};

class World {
 public:
  // The seed also picks the network's faults and each node's settings. With every third, all
  // nodes have the test keys 1 and 2.
  World(uint64_t seed, bool kills, Extras extras = {});

  Lab& lab() { return lab_; }
  uint64_t Below(uint64_t bound) { return lab_.random().Below(bound); }
  bool Chance(double probability) { return lab_.random().Chance(probability); }

  bool kills() const { return kills_; }

  // Adds a node to the lab, which may be a neighbour or have rails if this run has those.
  Node& AddWithExtras(NodeOptions options);

  // The nodes that the models judge. The lab may have more.
  const std::vector<std::reference_wrapper<Node>>& nodes() const { return nodes_; }
  Node& AnyNode() { return lab_.nodes()[Below(nodes_.size())]; }
  Node& AnyPeerOf(Node& node);
  Node& NodeAt(Address address);
  size_t AnySize();
  bool ipv6() const { return ipv6_; }
  // Well above any size that AnySize gives.
  size_t room_for_any() const { return largest_size_ + 1000; }
  How AnyFlags(Node& from, size_t size);

  // Records an operation that was just started, and sometimes cancels it on the spot.
  Attempt& Track(Node& from, Node& to, const How& how, Transfer& transfer);
  static bool Cancel(Attempt& attempt);

  // Ends the open operations of one of the node's targets.
  void Release(Node& node);

  // Runs `action` when one of the node's counters has risen a little further, if it ever does.
  void Trigger(Node& node, std::function<void()> action);
  void CancelTriggers(Node& node);

  // Call just before the node is killed, closed or cut off.
  void Disturb(Node& node) { disturbed_[node.index()] = true; }
  bool Disturbed(const Node& one, const Node& other) const {
    return disturbed_[one.index()] || disturbed_[other.index()];
  }

  // Whether what was done to these two explains that their connection ended with this error.
  bool Excuses(Error error, const Node& one, const Node& other) const;

  // Follow the start of a node's engine, and precede its end.
  void OnStart(Node& node);
  void OnExit(Node& node);

  bool HasOpenOperations() const;

  // Ends the quiet operations of every target that has none open.
  void CollectQuietEnds();

  // Whether it ended with `expected`, or with an error that its circumstances explain.
  testing::AssertionResult EndedAs(const Attempt& attempt, Error expected) const;

  // Whether its success proves that the peer got it.
  bool Confirmed(const Attempt& attempt) const;

  // Each target's counter agrees with the completions seen.
  void CheckCounters(const Node& node) const;

 private:
  struct Group {
    std::unique_ptr<message::Counter> counter;
    message::CompletionTarget target;
    std::vector<Attempt*> attempts;
    std::multiset<uint64_t> thresholds;  // Of triggers that have not fired.
  };

  static constexpr size_t kMaxNodes = 4;
  static constexpr uint32_t kChannels = 3;  // All lead to the node's one queue.

  void UseKeys();
  void AddPaths(NodeOptions& options);
  void ChooseLocalRules(Node& node);
  NodeOptions AnyOptions();
  Group& GroupOf(const Attempt& attempt);

  const bool kills_;
  const Extras extras_;
  // Before the lab, whose nodes report into them to the last.
  std::array<std::array<Group, 2>, kMaxNodes> groups_;
  std::deque<Attempt> attempts_;
  std::array<bool, kMaxNodes> disturbed_{};
  std::vector<std::reference_wrapper<Node>> nodes_;
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> nonces_;  // With the start of their key.
  bool ipv6_ = false;
  size_t largest_size_ = 0;
  double further_streams_ = 0;  // The chance that an operation has a channel, and a priority.
  Lab lab_;
};

// Its connections may fail on a path that shrinks.
inline bool IsOld(const Node& node) { return node.options().features == 0; }

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_WORLD_H_
