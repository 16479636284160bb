// Peers that are slow, stuck or dead beside the random workload's own nodes, which must go on as if
// they were not there.
//
// They flood those nodes, on a channel with a queue of its own, and are flooded by them. The models
// judge only the traffic among the healthy nodes.

#ifndef SKUA_CORE_WORKLOAD_NUISANCES_H_
#define SKUA_CORE_WORKLOAD_NUISANCES_H_

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "core/workload/world.h"

namespace skua::test {

class Nuisances {
 public:
  // It adds nodes to the lab.
  explicit Nuisances(World& world);

  bool empty() const { return nuisances_.empty(); }

  // Follow the start of a healthy node's engine, and precede its end.
  void OnStart(Node& node);
  void OnExit(Node& node);

  // Sends some more, and lets the slow consumers take a little.
  void Act();

  // Call when the healthy nodes have nothing left open. Each pair of them must get its messages
  // through promptly, also those that have to be stored.
  void CheckHealthyPairsProgress();

  // Takes all that they and the healthy nodes have stored of these floods.
  void Drain();

 private:
  enum class Kind : uint8_t { kSlowConsumer, kHoarder, kRarePoller, kDying };

  // Where one node receives the floods, and reports its own.
  struct Inbox {
    std::unique_ptr<message::ReceiveQueue> queue;
    message::Channel channel;
    message::CompletionTarget target;
  };

  static constexpr uint32_t kChannel = 100;

  void Send(Node& from, Node& to);
  void Consume(Node& node, size_t messages);

  World& world_;
  std::vector<std::pair<Node*, Kind>> nuisances_;
  std::deque<Inbox> inboxes_;  // By the node's index.
  std::vector<std::byte> bytes_ = std::vector<std::byte>(100 * kKiB);
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_NUISANCES_H_
