// One link's part in what a host must speak besides UDP: ARP and neighbour discovery, answers to
// ping, and ICMP errors in both directions. It answers only for addresses that the device owns.
//
// Every call needs its queue locked.

#ifndef SKUA_DRIVERS_DPDK_CONTROL_PLANE_H_
#define SKUA_DRIVERS_DPDK_CONTROL_PLANE_H_

#include "base/clock_time.h"
#include "base/counters.h"
#include "dpdk/device.h"
#include "dpdk/queue.h"
#include "net/frame.h"
#include "net/interface.h"

namespace skua::dpdk {

class ControlPlane {
 public:
  // `interface` is the link's copy, and outlives this.
  ControlPlane(Device& device, const net::Interface& interface, base::Counters& counters)
      : device_(device), interface_(interface), counters_(counters) {}

  // Takes any packet that is not a datagram.
  void Handle(Queue& queue, const net::Packet& packet, base::Time now);

  // Takes a datagram for a port that nobody has.
  void Refuse(Queue& queue, const net::Packet& datagram, base::Time now);

  void AskFor(Queue& queue, const base::IpHost& source, const base::IpHost& neighbour,
              base::Time now);
  void Announce(Queue& queue, base::Time now);

  // Keeps switches that snoop on multicast sending us the solicitations for our IPv6 hosts.
  void ReportGroups(Queue& queue, base::Time now);

 private:
  void HandleNeighbour(Queue& queue, const net::Packet& packet, base::Time now);
  void HandleIcmp(Queue& queue, const net::Packet& packet, base::Time now);

  // `write` is given room for a frame, and returns its size. False if that is zero.
  template <typename Writer>
  bool Transmit(Queue& queue, rte_mbuf* mbuf, base::Time now, const Writer& write);

  Device& device_;
  const net::Interface& interface_;
  base::Counters& counters_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_CONTROL_PLANE_H_
