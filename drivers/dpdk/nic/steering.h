// The rte_flow rules that lead each UDP port to its worker's queue. Not thread-safe.
//
// A port whose rule the NIC refuses still works: its frames go to queue 0 and are handed over.

#ifndef SKUA_DRIVERS_DPDK_NIC_STEERING_H_
#define SKUA_DRIVERS_DPDK_NIC_STEERING_H_

#include <rte_flow.h>

#include <cstdint>
#include <map>

#include "net/interface.h"

namespace skua::dpdk {

class Steering {
 public:
  // The port is started, has more than one queue, and outlives this.
  Steering(uint16_t port_id, const net::Interface& interface)
      : port_id_(port_id), interface_(interface) {}
  Steering(const Steering&) = delete;
  Steering& operator=(const Steering&) = delete;
  ~Steering() { Suspend(); }

  // Whether the NIC takes our kind of rule.
  bool Works();

  void Add(uint16_t udp_port, uint16_t queue);
  void Remove(uint16_t udp_port);

  // Rules need not survive a stop of the port, so they are taken down around one.
  void Suspend();
  void Resume();

 private:
  struct Rule {
    uint16_t queue;
    rte_flow* flow;  // Null if it is not in force.
  };

  rte_flow* Create(uint16_t udp_port, uint16_t queue) const;
  void Destroy(rte_flow*& flow) const;

  uint16_t port_id_;
  net::Interface interface_;
  std::map<uint16_t, Rule> rules_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_STEERING_H_
