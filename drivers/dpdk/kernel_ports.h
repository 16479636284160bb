// One link's kernel sockets, where the addresses are the kernel's: one for each host of each port.
//
// A socket reserves its port, and stops the kernel from reporting it unreachable. It also carries
// what the port cannot: datagrams within this machine or by another interface, and those for a
// neighbour that the kernel has yet to find. It is also where the kernel puts ICMP errors. Reading
// costs a system call, so the sockets are read at every poll only while they are in use, and
// otherwise at intervals.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_PORTS_H_
#define SKUA_DRIVERS_DPDK_KERNEL_PORTS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/clock_time.h"
#include "base/counters.h"
#include "base/hash_table.h"
#include "dpdk/device.h"
#include "dpdk/fork.h"
#include "link/link.h"

namespace skua::dpdk {

class KernelPorts {
 public:
  KernelPorts(Device& device, Seat seat, link::TroubleQueue& troubles,
              const link::Environment& environment);

  absl::Status Open(const base::IpHost& host, uint16_t port);
  void Close(const base::IpHost& host, uint16_t port);

  // Open in two steps, for a socket that several links use.
  absl::StatusOr<Descriptor> Bind(const base::IpHost& host, uint16_t port) const;
  absl::Status OpenCopy(const base::IpHost& host, uint16_t port, const Descriptor& bound);

  // Leaves the frame's buffer to the caller.
  void Send(const base::IpHost& source, const link::Outgoing& frame, base::Time now);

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
  struct Socket {
    base::IpHost host;
    uint16_t port = 0;
    Descriptor descriptor;
  };

  absl::Status Add(const base::IpHost& host, uint16_t port, Descriptor bound);
  void ReadSockets(base::Time now);
  void Read(const Socket& socket);

  // Makes troubles of the socket's queued errors, and returns whether any came by ICMP.
  bool ReadErrors(const Socket& socket, Address last_destination);

  Device& device_;
  Seat seat_;
  HandoffRing& handoff_;
  link::TroubleQueue& troubles_;
  base::Counters& counters_;
  base::HostCache& hosts_;

  base::Time poll_at_ = base::Time::min();
  base::Time busy_until_ = base::Time::min();
  base::HashMap<std::pair<base::IpHost, uint16_t>, std::unique_ptr<Socket>> sockets_;
  Descriptor epoll_;
  std::vector<std::byte> scratch_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_PORTS_H_
