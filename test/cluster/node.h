// A simulated process: an engine with one link, one endpoint and one receive queue.
//
// It is polled as a sleeping process would be: on an arrival, at the deadline that its engine
// names, and after a call from outside. So a timer that the engine forgets to report is a hang.
// The engine's invariants are checked after each poll, and each call that goes through Submit.

#ifndef SKUA_CLUSTER_NODE_H_
#define SKUA_CLUSTER_NODE_H_

#include <skua/log.h>
#include <skua/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/counters.h"
#include "message/endpoint.h"
#include "message/engine.h"
#include "message/match/receive_queue.h"
#include "sim/machine.h"
#include "sim/sim_link.h"

namespace skua::test {

class Cluster;

// The same for the same number.
SecretKey TestKey(uint64_t number);
KeyId IdOfTestKey(uint64_t number);

struct NodeOptions {
  Settings settings;
  sim::LinkOptions link;
  std::vector<sim::LinkOptions> rails;  // Its further ones. Each is a host of its own.
  std::optional<uint32_t> first_sequence;
  bool always_general = false;
  uint32_t features = wire::kOfferedFeatures;
  bool ipv6 = false;      // Its address is IPv6, and its link has both families.
  bool any_host = false;  // It binds the wildcard.
  std::vector<SecretKey> keys;
  uint64_t machine = 0;      // Nodes on the same one are neighbours. Zero: it takes none.
  uint64_t first_count = 0;  // Its cluster sets this.
};

// What a test puts between a node's endpoint and itself, for one run.
class Layer {
 public:
  // Returns when it needs the next one.
  virtual base::Time AfterPoll(message::Engine& engine, base::Time now) = 0;

  // The endpoint is about to close or be destroyed. No call follows.
  virtual void Stop() = 0;

 protected:
  ~Layer() = default;
};

class Node {
 public:
  static constexpr uint16_t kPort = 7000;

  Node(Cluster& cluster, size_t index, const NodeOptions& options);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  // Starts a new run on the same address, with a new secret.
  void Start();

  // Ends the run without a word to its peers. Open operations and receives end with kCanceled.
  void Kill();

  // Closes gracefully during the polls that follow, for at most the linger, and then exits.
  void Close();

  // For its next run.
  void set_features(uint32_t features) { options_.features = features; }

  // For its present run, if that has keys, and for the next.
  void SetKeys(const std::vector<SecretKey>& keys);

  // From now on it is polled at most this often, like a program that is mostly busy elsewhere.
  void PollEvery(base::Duration gap) { poll_gap_ = gap; }

  bool is_rare_poller() const { return poll_gap_ != base::Duration(); }

  void set_layer(Layer* layer) { layer_ = layer; }

  // For a handler: it takes this long. No other node is polled meanwhile.
  void Spend(base::Duration time);

  // A frozen node is not polled, like a process that is stopped.
  void Freeze(bool frozen);

  bool alive() const { return engine_ != nullptr; }
  size_t index() const { return index_; }
  Address address() const { return address_; }
  Address HostOfRail(size_t rail) const;
  const NodeOptions& options() const { return options_; }

  // These arrange a poll, since the caller may start something.
  message::Engine& engine() { return Wake(), *engine_; }
  message::Endpoint& endpoint() { return Wake(), *endpoint_; }
  message::ReceiveQueue& queue() { return Wake(), *queue_; }

  // Starts an operation as both APIs do: on the small-message path if it can.
  bool TryBegin(const message::Draft& draft);
  Error Begin(const message::Draft& draft) {
    return TryBegin(draft) ? Error::kNone : endpoint().Start(draft);
  }

  // Follows a call that starts an operation, and returns its result.
  Error Submit(Error result);

  message::Device& device() { return *device_; }
  sim::SimLink& link() { return *link_; }
  sim::LocalRules& local_rules() { return local_rules_; }
  message::Channel& channel() { return channel_; }
  message::CompletionTarget& target() { return target_; }
  message::CompletionQueue& completions() { return completions_; }

  message::Usage usage() const { return engine_->usage(); }
  std::vector<message::PeerStatus> peers() const { return endpoint_->Peers(); }

  // These span all runs of the node.
  uint64_t count(base::Count count) const { return counters_[count]; }
  const std::vector<std::string>& log() const { return log_; }
  const std::vector<PeerEvent>& peer_events() const { return peer_events_; }

  // Whether an engine still held something after its endpoint and queue were gone.
  bool leaked() const { return leaked_; }

  // Takes each completion after a poll. While it is empty, completions stay in the queue.
  std::function<void(const Completion&)> on_completion;
  // Runs when the endpoint is gone and the engine is not yet.
  std::function<void()> on_exit;

 private:
  friend class Cluster;

  void Wake();
  void Poll();
  void TakeCompletions();
  void CheckInvariants();

  Cluster& cluster_;
  const size_t index_;
  NodeOptions options_;
  const Address address_;

  base::Counters counters_;
  std::vector<std::string> log_;
  const LogHook log_hook_;
  const link::Environment environment_;
  std::vector<PeerEvent> peer_events_;

  message::CompletionQueue completions_{8};
  message::CompletionTarget target_;
  message::Channel channel_;
  sim::LocalRules local_rules_;
  std::unique_ptr<link::LocalHost> local_host_;
  std::unique_ptr<message::Engine> engine_;
  std::unique_ptr<message::ReceiveQueue> queue_;
  std::unique_ptr<message::Endpoint> endpoint_;
  message::Device* device_ = nullptr;
  sim::SimLink* link_ = nullptr;
  Layer* layer_ = nullptr;

  base::Time next_poll_ = base::kNever;
  base::Time last_poll_;
  base::Duration poll_gap_{};
  base::Time close_by_ = base::kNever;
  size_t checks_to_skip_ = 0;
  bool frozen_ = false;
  bool polling_ = false;
  bool leaked_ = false;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_NODE_H_
