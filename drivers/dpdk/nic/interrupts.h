// The receive interrupts of a port's queues. Arm and Disarm need their queue locked, and the other
// calls need all of them suspended, or no link open.
//
// Each queue has a descriptor that stays the same when the port restarts. It follows the edges of
// the driver's own, which is never read here: what reading does differs from driver to driver.

#ifndef SKUA_DRIVERS_DPDK_NIC_INTERRUPTS_H_
#define SKUA_DRIVERS_DPDK_NIC_INTERRUPTS_H_

#include <cstdint>
#include <mutex>
#include <vector>

#include "base/clock_time.h"
#include "dpdk/fork.h"

namespace skua::dpdk {

class Interrupts {
 public:
  Interrupts(uint16_t port_id, size_t queues);

  // After each start of a port that was configured with interrupts. False if it has none to use.
  [[nodiscard]] bool Connect();

  int descriptor(uint16_t queue) const { return edges_[queue].get(); }

  // As in Device.
  base::Duration Arm(uint16_t queue);
  void Disarm(uint16_t queue);

 private:
  uint16_t port_id_;
  bool connected_ = false;
  std::vector<Descriptor> edges_;
  std::mutex mask_mutex_;  // A NIC may have one mask register for all its queues.
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_INTERRUPTS_H_
