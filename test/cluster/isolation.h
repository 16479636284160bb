// What slow, stuck and dead peers, and a backlog, cost the others. For tests and benchmarks.
//
// All links have 100 Gb/s and a 10 us round trip, unless a plan says otherwise.

#ifndef SKUA_CLUSTER_ISOLATION_H_
#define SKUA_CLUSTER_ISOLATION_H_

#include <skua/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/clock_time.h"
#include "wire/feature_bits.h"

namespace skua::test {

// Senders inject without end at a receiver whose store is full, and which takes a message now and
// then.
struct SlowConsumerPlan {
  size_t senders = 1;
  size_t bytes = 256;
  base::Duration gap = std::chrono::microseconds(10);
  size_t stored_messages = Settings().unexpected_messages;
  uint32_t sender_features = wire::kOfferedFeatures;
  size_t measured_messages = 4 * stored_messages;
};

struct SlowConsumerResult {
  double sent_per_taken = 0;  // Payload on the wire, over payload that the receiver took.
  double fairness = 0;        // Jain's index of the messages consumed.
  double pace = 0;            // Messages consumed, over receives posted.
};

SlowConsumerResult RunSlowConsumer(const SlowConsumerPlan& plan);

// A hub exchanges messages with a healthy peer, and then with bad ones too.
struct NeighbourPlan {
  enum Kind : uint8_t {
    kSlowLink,    // 100 Mb/s, or less, so that together they have a tenth of the link.
    kRarePoller,  // Once in 5 ms.
    kHoarder,     // What is sent finds no receive, at the peer or at the hub.
    kDead,        // Killed in mid-stream.
  };

  Kind kind = kSlowLink;
  size_t neighbours = 1;
  bool hub_sends = false;
  size_t bytes = size_t{1} << 20U;  // Of everybody's messages.
  base::Duration settling = std::chrono::milliseconds(20);
};

// The healthy peer's rate beside them, over its rate alone.
double RunNeighbours(const NeighbourPlan& plan);

// Round trips of 64-byte active messages, between two peers that are idle and then loaded with a
// full queue of 1 KiB messages and 4 MiB transfers.
struct UrgentPlan {
  Priority priority = Priority::kUrgent;
  bool switch_has_priorities = true;
  bool load_both_ways = true;
  uint64_t client_speedup = 1;  // With more, the queue is at the switch, and not at the client.
};

struct UrgentResult {
  base::Duration idle{};
  base::Duration median{};
  base::Duration p99{};
  double utilisation = 0;  // By the load's payload, one way.
  double resent = 0;       // Of all packets.
};

UrgentResult RunUrgent(const UrgentPlan& plan);

}  // namespace skua::test

#endif  // SKUA_CLUSTER_ISOLATION_H_
