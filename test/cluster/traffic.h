// Steady traffic between nodes, for tests and benchmarks of congestion control.

#ifndef SKUA_CLUSTER_TRAFFIC_H_
#define SKUA_CLUSTER_TRAFFIC_H_

#include <chrono>
#include <cstdint>
#include <optional>

#include "base/clock_time.h"
#include "sim/network.h"

namespace skua::test {

// Senders stream large messages to one receiver through a switch. One more node times small
// messages to that receiver, one at a time, first on the idle network and then under the load.
struct TrafficPlan {
  size_t senders = 1;
  uint64_t bits_per_second = 100'000'000'000;
  uint64_t sender_speedup = 1;  // Of their links over the receiver's.
  size_t mtu = 4096;
  size_t message_bytes = size_t{4} << 20U;
  size_t messages_in_flight = 2;  // From each sender.
  sim::LinkOptions link;          // Of every node, apart from its rate and MTU.
  sim::Conditions conditions;

  // If set, a TCP flow to the receiver's host starts this long after the senders, or before them.
  std::optional<base::Duration> tcp_start;
  bool tcp_leaves = false;  // After the warm-up, which is then repeated.

  base::Duration warm_up = std::chrono::milliseconds(1);
  base::Duration measured = std::chrono::milliseconds(20);
  uint64_t seed = 1;
  bool checks_invariants = true;  // They take most of the time of a run with large windows.
};

struct TrafficResult {
  // Payload in packets sent for the first time, as a share of the receiver's link.
  double utilisation = 0;
  double tcp_utilisation = 0;
  double resent = 0;    // Of the senders' packets.
  double fairness = 0;  // Jain's index of the senders' payload.

  // From the send call to the completion of the receive.
  base::Duration idle_latency{};
  base::Duration median_latency{};
  base::Duration p99_latency{};

  uint64_t failures = 0;
};

TrafficResult RunTraffic(const TrafficPlan& plan);

}  // namespace skua::test

#endif  // SKUA_CLUSTER_TRAFFIC_H_
