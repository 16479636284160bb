// A port that shards share, and its claims on the device, which last until the last shard has gone.
//
// A device that can spreads its frames over the shards' queues. Any other that steers leads them
// all to the queue of one shard. Each shard's poll passes the others theirs. Each has a copy of the
// port's kernel sockets, and passes on what it reads there too.

#ifndef SKUA_DRIVERS_DPDK_SHARED_PORT_H_
#define SKUA_DRIVERS_DPDK_SHARED_PORT_H_

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "dpdk/device.h"
#include "dpdk/fork.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/seat.h"

namespace skua::dpdk {

// Thread-safe.
class SharedPort {
 public:
  // Takes over a port that has been claimed for Seat::kShards.
  SharedPort(Device& device, uint16_t port, size_t count)
      : device_(device), port_(port), seats_(count) {}
  SharedPort(const SharedPort&) = delete;
  SharedPort& operator=(const SharedPort&) = delete;
  ~SharedPort() { device_.demux().Release(port_); }

  void Join(size_t index, Seat seat);
  void Leave(Seat seat);

  // As in Device, and opens the link's kernel socket if `kernel` is not null.
  absl::Status Reserve(const base::IpHost& host, Seat seat, KernelPorts* kernel);
  void Unreserve(const base::IpHost& host, Seat seat);

 private:
  struct Reservation {
    base::IpHost host;
    Descriptor socket;
    std::vector<Seat> seats;  // Unless they are spread, the frames come to the first one's queue.
    bool spread = false;
  };

  // With the mutex held. For each shard: its seat, or if it is not open, that of the next that is.
  std::vector<Seat> Takers() const;
  void Announce();

  Device& device_;
  const uint16_t port_;

  std::mutex mutex_;
  std::vector<Seat> seats_;  // By shard.
  std::vector<Reservation> reservations_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_SHARED_PORT_H_
