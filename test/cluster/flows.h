// Endless streams of tagged messages between the nodes of a cluster, each at the pace that its
// receiver sets. It takes over the completions of the nodes that it uses.

#ifndef SKUA_CLUSTER_FLOWS_H_
#define SKUA_CLUSTER_FLOWS_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "cluster/cluster.h"

namespace skua::test {

struct FlowPlan {
  size_t bytes = 64;
  size_t in_flight = 64;  // Sends. Zero: as many as are accepted, injected.
  size_t posted = 64;     // Receives that are kept posted.
  Priority priority = Priority::kNormal;
  uint32_t channel = 0;
};

class Flows {
 public:
  struct Flow {
    Node& from;
    Node& to;
    FlowPlan plan;
    uint64_t tag = 0;
    size_t open = 0;
    uint64_t sent = 0;  // Accepted by the sender's engine.
    uint64_t received = 0;
    uint64_t failures = 0;
  };

  explicit Flows(Cluster& cluster) : cluster_(cluster) {}
  Flows(const Flows&) = delete;
  Flows& operator=(const Flows&) = delete;
  ~Flows();

  Flow& Start(Node& from, Node& to, const FlowPlan& plan);

  // Posts one receive for a message of any flow. It is not posted again.
  void ConsumeAny(Node& node);

  // Also has each sender that was refused try again now and then.
  void RunFor(base::Duration duration);

  const std::deque<Flow>& all() const { return flows_; }

 private:
  void Fill(Flow& flow);
  void Post(Node& node, Flow* flow);
  void OnCompletion(Node& node, const Completion& end);

  Cluster& cluster_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(size_t{16} << 20U);
  std::deque<Flow> flows_;
  base::Time next_retry_;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_FLOWS_H_
