// A device on a real Ethernet: its carrier comes and goes, and its rings can overflow.

#ifndef SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_
#define SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "dpdk/device.h"
#include "dpdk/port.h"

namespace skua::dpdk {

class WiredDevice : public Device {
 public:
  // Gives each link a queue of its own to send on, while they last, and has it poll all.
  Assignment Assign(Seat seat) override;

  void Tend(base::Time now, const link::Environment& environment) final;
  base::Duration Arm(Queue& queue) final;

 protected:
  Port& port() const { return *port_; }
  void set_port(std::unique_ptr<Port> port) { port_ = std::move(port); }

  // Once links are open, this must be held for any call on the port that is not on one queue:
  // ethdev leaves that locking to us. It is taken before the lock of any queue.
  std::unique_lock<std::mutex> LockControl() { return std::unique_lock(control_mutex_); }

 private:
  virtual bool HasCarrier() { return port_->LinkIsUp(); }

  // How many frames the port has had no room for, so far.
  virtual uint64_t CountMissed();

  // As Arm, whatever the state of the carrier.
  virtual base::Duration ArmInterrupt(Queue& queue) = 0;

  std::unique_ptr<Port> port_;

  std::atomic<base::Time> check_at_ = base::Time::min();
  std::mutex control_mutex_;
  bool carrier_ = true;
  uint64_t missed_ = 0;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_WIRED_DEVICE_H_
