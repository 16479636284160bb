// A simulated network in virtual time. The same seed and the same calls give the same run.
//
// Every host hangs on one switch, or on a FatTree. A frame leaves at its host's rate, passes the
// filter, the partitions, the hop MTU and the random faults, queues at the switch port of its
// destination or at each hop of the tree, and arrives. Time moves when AdvanceTo, or a link, is
// given a later one. A harness loops:
//
//   network.AdvanceTo(std::min(network.next_event(), earliest timer));
//   while (SimLink* link = network.PopReady()) poll the owner of link;
//
// The network outlives its links. Not thread-safe.

#ifndef SKUA_SIM_NETWORK_H_
#define SKUA_SIM_NETWORK_H_

#include <skua/address.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <queue>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/intrusive_list.h"
#include "base/random.h"
#include "link/link.h"
#include "sim/fat_tree.h"
#include "sim/packet_store.h"
#include "sim/pipe.h"
#include "sim/sim_link.h"

namespace skua::sim {

// What the network does to every frame. May be changed at any time.
struct Conditions {
  // Probabilities.
  double loss = 0;
  double duplication = 0;
  double reordering = 0;
  double corruption = 0;  // Flips one bit.

  // One way.
  base::Duration delay = std::chrono::microseconds(5);
  // Every frame waits up to this much longer.
  base::Duration jitter{};
  // A reordered frame, or a duplicate, waits up to this much longer.
  base::Duration reorder_delay = std::chrono::microseconds(50);

  // Larger datagrams vanish between hosts, as at a hop with a small MTU.
  size_t hop_datagram_bytes = std::numeric_limits<size_t>::max();

  // Whether a sender hears of a datagram that was too large, or that no host or port took.
  bool icmp = false;

  // The queue of each switch port that has a rate, and the depth from which it marks frames.
  size_t switch_queue_bytes = size_t{256} * 1024;
  size_t ecn_threshold_bytes = std::numeric_limits<size_t>::max();

  // Frames with this DSCP or a higher one have a queue of their own at the switch, which is served
  // first. By default there is none.
  uint8_t expedited_dscp = 64;
};

// A frame as the filter sees it. The filter may change the payload.
struct Frame {
  Address source;
  Address destination;
  base::MutableBytes payload;
  uint8_t dscp = 0;
};

struct Verdict {
  unsigned copies = 1;  // Zero drops the frame.
  base::Duration delay{};
  bool congestion_mark = false;

  // If not empty, these replace the frame's own, as a NAT would.
  Address source;
  Address destination;
};

// Sees each frame that a link sends. It may call Inject.
using Filter = std::function<Verdict(const Frame&)>;

struct Statistics {
  uint64_t sent = 0;
  uint64_t delivered = 0;
  uint64_t filtered = 0;
  uint64_t partitioned = 0;
  uint64_t too_large = 0;
  uint64_t lost = 0;
  uint64_t duplicated = 0;
  uint64_t reordered = 0;
  uint64_t corrupted = 0;
  uint64_t switch_drops = 0;
  uint64_t ecn_marks = 0;

  // Tails that changed while a link held them: always a bug of the sender.
  uint64_t held_tails_changed = 0;

  // Digests the time, addresses, size and first bytes of every delivery, to compare two runs.
  uint64_t fingerprint = 0;
};

class Network {
 public:
  static constexpr size_t kOverheadBytes = Pipe::kOverheadBytes;

  explicit Network(uint64_t seed, const Conditions& conditions = {});
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // Comes before the first link is opened. The tree's delays and queues then take the place of
  // those in the Conditions, and it has no queue for expedited frames.
  FatTree& UseFatTree(const FatTreeOptions& options = {});

  // A host may have several links, and may be opened again after they are gone.
  std::unique_ptr<SimLink> OpenLink(const link::Environment& environment,
                                    const LinkOptions& options = {});

  base::Time now() const { return now_; }

  // kNever when nothing is under way.
  base::Time next_event() const { return events_.empty() ? base::kNever : events_.top().time; }

  // Does nothing for a time in the past.
  void AdvanceTo(base::Time time) {
    if (next_event() <= time) RunEvents(time);
    if (now_ < time) now_ = time;
  }

  // Removes and returns a link that has arrivals, holds to release, or buffers again after it
  // refused some. Null if none. A link that Receive leaves with arrivals is ready again.
  SimLink* PopReady() { return ready_.PopFront(); }

  Conditions& conditions() { return conditions_; }
  void SetFilter(Filter filter) { filter_ = std::move(filter); }

  // These take machines, and ignore ports. Block cuts one direction and Partition both.
  void Block(Address from, Address to) { blocked_.emplace(MachineOf(from), MachineOf(to)); }
  void Partition(Address one, Address other);

  // Ends all partitions and random faults, and heals the links of a tree.
  void Heal();

  // Delivers `payload` after `delay`, past the filter and every fault.
  void Inject(Address source, Address destination, base::Bytes payload, base::Duration delay = {});

  // Allocated on any link, and neither sent nor freed.
  size_t buffers_in_use() const { return buffers_in_use_; }

  const Statistics& statistics() const { return statistics_; }

 private:
  friend class SimLink;

  struct Host {
    uint64_t bits_per_second = 0;
    Pipe up;
    Pipe down;
    Pipe expedited;  // Its frames also take their time out of `down`.
    uint32_t newest_link = 0;
  };

  enum class Step : uint8_t { kSwitch, kEnterQueue, kLeaveQueue, kArrive, kWake };

  struct Event {
    bool operator<(const Event& other) const {
      return time != other.time ? time > other.time : order > other.order;
    }

    base::Time time;
    uint64_t order;
    Packet* packet;
    uint32_t link;  // A SimLink to wake, or a link of the tree.
    Step step;
  };

  void Schedule(base::Time time, Step step, Packet* packet, uint32_t link = 0) {
    events_.push({time, next_order_++, packet, link, step});
  }
  void MarkReady(SimLink& link);
  void RunEvents(base::Time until);

  bool IsTaken(Address port) const { return ports_.contains(port) || spray_ports_.contains(port); }
  uint32_t MachineOf(Address address) const;
  void Transmit(Packet& packet, SimLink& sender);
  link::Trouble::Kind FindTrouble(const Packet& packet) const;
  bool PathCarries(const Packet& packet);
  void Disturb(Packet& packet, base::Time departure);
  void Launch(Packet& packet, base::Time departure);
  void Switch(Packet& packet);
  void EnterQueue(uint32_t link, Packet& packet);
  void LeaveQueue(uint32_t link);
  void Arrive(Packet& packet);
  bool Happens(double probability) { return probability > 0 && random_.Chance(probability); }
  base::Duration UpTo(base::Duration limit);

  base::Random random_;
  Conditions conditions_;
  Filter filter_;
  Statistics statistics_;
  base::Time now_;
  uint64_t next_order_ = 0;
  uint32_t next_host_ = 0x0a000001;
  size_t buffers_in_use_ = 0;
  bool has_rates_ = false;

  PacketStore store_;
  std::unique_ptr<FatTree> tree_;
  std::priority_queue<Event> events_;
  std::vector<SimLink*> links_;  // By number; null once destroyed.
  base::List<SimLink> ready_;

  // Never iterated, since their order differs between runs.
  absl::flat_hash_map<uint32_t, Host> hosts_;
  absl::flat_hash_map<Address, uint32_t> machines_;  // Those of further hosts.
  absl::flat_hash_map<Address, SimLink*> ports_;     // By the machine's first host.
  absl::flat_hash_set<Address> spray_ports_;         // Likewise. They only send.
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> blocked_;
};

}  // namespace skua::sim

#endif  // SKUA_SIM_NETWORK_H_
