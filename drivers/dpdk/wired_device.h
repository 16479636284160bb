// A device on a real Ethernet: its carrier comes and goes, and its rings can overflow.
//
// Asking about either can take many milliseconds, so each kind does it on a thread that runs no
// worker, and reports here.

#ifndef SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_
#define SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_

#include <cstdint>
#include <memory>

#include "dpdk/device.h"
#include "dpdk/port.h"

namespace skua::dpdk {

class WiredDevice : public Device {
 public:
  // Gives each link a queue of its own to send on, while they last, and has it poll all.
  Assignment Assign(Seat seat) override;

 protected:
  Port& port() const { return *port_; }
  void set_port(std::unique_ptr<Port> port) { port_ = std::move(port); }

  Queue& HomeOf(Seat seat) const;

  // These two are for one thread. The first returns the time until the next look.
  base::Duration ReportCarrier(bool carrier);
  void ReportMissed(uint64_t so_far);

 private:
  std::unique_ptr<Port> port_;
  bool carrier_ = true;
  uint64_t missed_ = 0;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_
