// Simulated processes on a simulated network, run in virtual time from one seed.

#ifndef SKUA_CLUSTER_CLUSTER_H_
#define SKUA_CLUSTER_CLUSTER_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <queue>
#include <utility>
#include <vector>

#include "base/clock_time.h"
#include "base/random.h"
#include "cluster/node.h"
#include "sim/network.h"

namespace skua::test {

class Cluster {
 public:
  // An engine that asks to be polled again at once waits this long, so that time always moves.
  static constexpr base::Duration kPollTime = std::chrono::nanoseconds(200);

  explicit Cluster(uint64_t seed, const sim::Conditions& conditions = {});

  Node& Add(const NodeOptions& options = {});

  // For the nodes that are added from now on with no keys of their own. The count is as in
  // packet::KeyOptions.
  void UseKeys(std::vector<SecretKey> keys, uint64_t first_count = 0) {
    keys_ = std::move(keys);
    first_count_ = first_count;
  }
  bool is_keyed() const { return !keys_.empty(); }

  // The same for the nodes that have no machine.
  void UseMachine(uint64_t number) { machine_ = number; }
  std::deque<Node>& nodes() { return nodes_; }

  sim::Network& network() { return network_; }
  sim::Machine& machine(uint64_t number) { return machines_[number]; }
  base::HostCache& hosts() { return hosts_; }

  // The IPv4 host with this number, or the IPv6 host that ends in it, with port zero.
  Address Host(uint32_t number, bool ipv6);

  base::Random& random() { return random_; }
  base::Time now() const { return network_.now(); }

  // False if `limit` passes first.
  bool RunUntil(const std::function<bool()>& done, base::Duration limit = std::chrono::seconds(30));
  void RunFor(base::Duration duration);

  // Of one counter over all nodes.
  uint64_t Total(base::Count count) const;

  uint64_t polls() const { return polls_; }

  // A benchmark of processor time turns the checks off.
  bool checks_invariants() const { return checks_invariants_; }
  void set_checks_invariants(bool checks) { checks_invariants_ = checks; }

  // For nodes that start from now on; see packet::KeyOptions.
  std::function<void(const SecretKey& key, uint64_t count)> on_seal;

 private:
  friend class Node;
  using Wakeup = std::pair<base::Time, size_t>;

  void Schedule(Node& node, base::Time time);
  bool Step(base::Time end);
  void Poll(Node& node);

  base::HostTable host_table_{base::Secret()};
  base::HostCache hosts_{host_table_};
  sim::Network network_;
  base::Random random_;
  std::priority_queue<Wakeup, std::vector<Wakeup>, std::greater<>> wakeups_;
  std::map<uint64_t, sim::Machine> machines_;
  std::deque<Node> nodes_;
  std::vector<SecretKey> keys_;
  uint64_t first_count_ = 0;
  uint64_t machine_ = 0;
  uint64_t polls_ = 0;
  bool checks_invariants_ = true;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_CLUSTER_H_
