// Leads each UDP port to its worker's receive queue. Not thread-safe.
//
// All else goes to queue 0, on most NICs. A port that cannot be steered still works: its frames are
// handed over.

#ifndef SKUA_DRIVERS_DPDK_NIC_STEERING_H_
#define SKUA_DRIVERS_DPDK_NIC_STEERING_H_

#include <cstdint>
#include <memory>
#include <span>

#include "dpdk/nic/profile.h"
#include "dpdk/port.h"
#include "net/interface.h"

namespace skua::dpdk {

class Steering {
 public:
  Steering() = default;
  Steering(const Steering&) = delete;
  Steering& operator=(const Steering&) = delete;
  virtual ~Steering() = default;

  // Whether Add would leave room for other workers. For choosing among free ports.
  virtual bool Suits(uint16_t /*udp_port*/, uint16_t /*queue*/) const { return true; }

  // False if the port's frames will land elsewhere.
  [[nodiscard]] virtual bool Add(const base::IpHost& host, uint16_t udp_port, uint16_t queue) = 0;
  virtual void Remove(const base::IpHost& host, uint16_t udp_port) = 0;

  // Has the NIC choose among `queues`, by its hash of the flow, for a port that has been added. If
  // it refuses, the port is as Add left it.
  [[nodiscard]] virtual bool Spread(const base::IpHost& host, uint16_t udp_port,
                                    std::span<const uint16_t> queues) = 0;

  // Whether that has undone the steering of some other port.
  virtual bool SpreadsOthers() const { return false; }

  // From Lose on, the NIC is taken to have forgotten all, and is not called. Restore tells it
  // again, and is false if it refuses anything.
  virtual void Lose() = 0;
  [[nodiscard]] virtual bool Restore() = 0;
};

// Each takes a started port, which outlives the result, and returns null if the NIC refuses.

// With one rte_flow rule for each host of each port. An isolated port gets no frame that lacks a
// rule. For Spreading::kByTable, the port must have RSS on.
std::unique_ptr<Steering> SteerByFlowRules(const Port& port, const net::Interface& interface,
                                           bool is_isolated, Profile::Spreading spreading);

// With an RSS key under which the hash depends on the destination port alone, except while a
// port is spread.
std::unique_ptr<Steering> SteerByRss(const Port& port, const net::Interface& interface);

// The kinds of frame, as RTE_ETH_RSS_* bits, that SteerByRss would steer. Zero if the driver does
// not claim all that it needs for any family of the interface.
uint64_t RssKinds(const rte_eth_dev_info& info, const net::Interface& interface);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_STEERING_H_
