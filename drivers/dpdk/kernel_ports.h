// One link's kernel sockets, where the address is the kernel's.
//
// A socket reserves its port, and stops the kernel from reporting it unreachable. It also carries
// what the port cannot: datagrams within this machine or by another interface, and those for a
// neighbour that the kernel has yet to find. Reading costs a system call, so the sockets are read
// at every poll only while they are in use, and otherwise at intervals.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_PORTS_H_
#define SKUA_DRIVERS_DPDK_KERNEL_PORTS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "base/clock_time.h"
#include "base/counters.h"
#include "base/hash_table.h"
#include "dpdk/device.h"
#include "dpdk/fork.h"
#include "link/link.h"

namespace skua::dpdk {

class KernelPorts {
 public:
  KernelPorts(Device& device, Seat seat, base::Counters& counters);

  absl::Status Open(uint16_t port);
  void Close(uint16_t port);

  // Leaves the frame's buffer to the caller.
  void Send(const link::Outgoing& frame, base::Time now);

  // Moves arrivals into the link's handoff ring, if it is time to look.
  void Poll(base::Time now) {
    if (now >= poll_at_) ReadSockets(now);
  }
  void PollSoon() {
    poll_at_ = base::Time::min();
    handoff_.Alert();
  }
  base::Time poll_at() const { return poll_at_; }

 private:
  void ReadSockets(base::Time now);
  void Read(uint16_t port);

  Device& device_;
  Seat seat_;
  HandoffRing& handoff_;
  base::Counters& counters_;

  base::Time poll_at_ = base::Time::min();
  base::Time busy_until_ = base::Time::min();
  base::HashMap<uint16_t, Descriptor> sockets_;
  Descriptor epoll_;
  std::vector<std::byte> scratch_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_PORTS_H_
