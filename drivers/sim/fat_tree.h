// A three-tier fat tree, which a Network may have in place of its one switch.
//
// With switches of k ports there are k pods. A pod has k/2 edge switches with k/2 hosts each, and
// k/2 aggregation switches, each of which reaches k/2 of the core switches. On the way up, a switch
// picks an uplink by its own hash of a frame's addresses and ports. The way down is then fixed.
//
// Switches store and forward. Each link has one output queue, which drops at its tail and marks a
// frame as it leaves. Routing never learns of a slow or dead link, so only senders can avoid one.
//
// The tree owns the frames in its queues. The Network keeps the time, and those on the cables.

#ifndef SKUA_SIM_FAT_TREE_H_
#define SKUA_SIM_FAT_TREE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock_time.h"
#include "base/random.h"
#include "sim/packet_store.h"
#include "sim/pipe.h"

namespace skua::sim {

// The defaults are those of htsim, Ultra Ethernet's simulator, when it does not trim packets.
struct FatTreeOptions {
  size_t switch_ports = 8;  // Even. The tree has room for a quarter of its cube in hosts.

  // Of each link that leaves a switch. A host sends at the rate in its LinkOptions.
  uint64_t bits_per_second = 100'000'000'000;
  base::Duration hop_delay = std::chrono::microseconds(1);

  // In bytes on the wire. Between the last two, the chance of a mark rises from none to certain.
  size_t queue_bytes = size_t{215} * 4150;
  size_t ecn_low_bytes = size_t{9} * 4150;
  size_t ecn_high_bytes = size_t{35} * 4150;
};

enum class Tier : uint8_t { kHost, kEdge, kAggregation };
enum class Direction : uint8_t { kUp, kDown };

// One direction of a cable. `tier` is that of its lower end. Each tier has as many cables as the
// tree has places for hosts, numbered pod by pod and switch by switch.
struct TreeLink {
  Tier tier = Tier::kHost;
  size_t cable = 0;
  Direction direction = Direction::kUp;
};

struct TreeLinkStatistics {
  uint64_t frames = 0;  // These two count what reached the far end.
  uint64_t wire_bytes = 0;
  uint64_t marks = 0;
  uint64_t overflows = 0;
  uint64_t lost = 0;  // While the link was dead.
  size_t most_queued_bytes = 0;
};

class FatTree {
 public:
  FatTree(const FatTreeOptions& options, uint64_t seed, PacketStore& store);
  FatTree(const FatTree&) = delete;
  FatTree& operator=(const FatTree&) = delete;
  ~FatTree();

  size_t places() const { return fan_ * fan_ * fan_ * 2; }
  size_t places_in_pod() const { return fan_ * fan_; }

  // Leaves the link this part of the tree's rate. Its queue and its thresholds shrink alike, so
  // they stand for the same delays as before.
  void Slow(TreeLink link, double part) { queues_[Number(link)].part = part; }

  // What the link sends from now on vanishes.
  void Kill(TreeLink link) { queues_[Number(link)].dead = true; }

  void Heal(TreeLink link);
  void HealAll();

  const TreeLinkStatistics& statistics(TreeLink link) const {
    return queues_[Number(link)].statistics;
  }

 private:
  friend class Network;

  // As the number of a link: the frame has reached its host.
  static constexpr uint32_t kArrived = UINT32_MAX;

  struct Queue {
    Packet* first = nullptr;  // It is being sent.
    Packet* last = nullptr;
    size_t bytes = 0;
    Pipe pipe;
    double part = 1;
    bool dead = false;
    TreeLinkStatistics statistics;
  };

  struct Departure {
    Packet* packet;  // Null if the link is dead.
    uint32_t next_link;
    bool marked;
  };

  // A host keeps the place that it was first given.
  void Attach(uint32_t host, std::optional<size_t> place);
  bool Has(uint32_t host) const { return place_of_.contains(host); }
  uint32_t FirstLink(const Packet& packet) const;
  base::Duration hop_delay() const { return options_.hop_delay; }

  bool IsIdle(uint32_t link) const { return queues_[link].first == nullptr; }
  // False if the queue is full. The frame is then still the caller's.
  bool Enqueue(uint32_t link, Packet& packet);
  // Starts on the first frame in the queue, and returns when to call FinishSending.
  base::Time StartSending(uint32_t link, base::Time now);
  Departure FinishSending(uint32_t link);

  uint32_t Number(TreeLink link) const;
  TreeLink LinkOf(uint32_t number) const;
  uint32_t NextLink(TreeLink link, const Packet& packet) const;
  size_t Uplink(Tier tier, size_t switch_number, const Packet& packet) const;
  bool Marks(const Queue& queue);

  const FatTreeOptions options_;
  const size_t fan_;  // A switch's ports in one direction.
  PacketStore& store_;
  base::Random random_;
  const uint64_t salt_;
  std::vector<Queue> queues_;
  std::vector<bool> taken_;
  absl::flat_hash_map<uint32_t, size_t> place_of_;
};

}  // namespace skua::sim

#endif  // SKUA_SIM_FAT_TREE_H_
