// The links that a process has on one device, and which of them has each UDP port. Thread-safe.
//
// A link is known by its seat. A seat's handoff ring lives as long as the demux, so a thread may
// deliver to a link that is closing: the next link in that seat drops what is not for its ports.

#ifndef SKUA_DRIVERS_DPDK_PORT_DEMUX_H_
#define SKUA_DRIVERS_DPDK_PORT_DEMUX_H_

#include <skua/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "dpdk/handoff_ring.h"
#include "dpdk/seat.h"
#include "net/icmp.h"

namespace skua::dpdk {

class PortDemux {
 public:
  absl::StatusOr<Seat> Join();
  void Leave(Seat seat);

  HandoffRing& handoff(Seat seat) const { return *handoffs_[static_cast<size_t>(seat)]; }

  Seat owner(uint16_t port) const { return owners_[port].load(std::memory_order_acquire); }
  [[nodiscard]] bool Claim(uint16_t port, Seat seat);
  void Release(uint16_t port);

  // For a port of Seat::kShards: which link takes the datagrams of each shard now.
  void Share(uint16_t port, std::span<const Seat> seats);

  // The owner of its port, or the shard that it is for. `keeper` is that of the queue it came to.
  Seat SeatFor(const net::Datagram& datagram, Seat keeper) const {
    const Seat seat = owner(datagram.port);
    return seat != Seat::kShards ? seat : FindShard(datagram, keeper);
  }

  // Puts a datagram into the handoff ring of the link that it is for, or counts why not. `from` is
  // the caller.
  void Deliver(Seat from, const net::Datagram& datagram, base::Bytes tail, base::Counters& counters,
               Seat keeper = Seat::kNobody) const;

  // Tells each link that has the port that the datagram came from, if it has room.
  void Complain(const net::Complaint& complaint) const;

  // Makes every link's descriptor follow `descriptor`, until Unwatch. Repeats do nothing.
  void Watch(int descriptor);
  void Unwatch(int descriptor);

  void WakeAll();

 private:
  static constexpr size_t kSeats = static_cast<size_t>(Seat::kShards);

  // Read with no lock, so it is used again and never freed. A stale read only misleads a datagram.
  struct Shards {
    std::atomic<uint16_t> port = 0;  // Zero if it is free.
    std::atomic<size_t> count = 1;
    std::array<std::atomic<Seat>, kMaxShards> seats{};
    Shards* next = nullptr;
  };

  Shards* FindShards(uint16_t port) const;
  Seat FindShard(const net::Datagram& datagram, Seat keeper) const;

  std::array<std::atomic<Seat>, size_t{1} << 16U> owners_{};
  std::array<std::unique_ptr<HandoffRing>, kSeats> handoffs_;
  std::atomic<Shards*> first_shards_ = nullptr;

  std::mutex mutex_;
  std::array<bool, kSeats> occupied_{};
  std::vector<int> watched_;
  std::vector<std::unique_ptr<Shards>> all_shards_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_PORT_DEMUX_H_
