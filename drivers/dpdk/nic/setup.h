// Brings a NIC up with the best that its driver and the machine allow, and says what was given up.

#ifndef SKUA_DRIVERS_DPDK_NIC_SETUP_H_
#define SKUA_DRIVERS_DPDK_NIC_SETUP_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/kernel/kernel_interface.h"
#include "dpdk/nic/profile.h"
#include "dpdk/nic/steering.h"
#include "dpdk/port.h"
#include "link/device_spec.h"

namespace skua::dpdk {

// Gives a fresh port. It is called again if a feature shows itself unusable only once it is tried.
using ProbeFunction = std::function<absl::StatusOr<std::unique_ptr<Port>>()>;

struct StartedNic {
  std::unique_ptr<Port> port;
  const Profile* profile = nullptr;
  Traits traits;
  std::unique_ptr<Steering> steering;       // Null unless each worker can have a queue to itself.
  std::unique_ptr<KernelInterface> kernel;  // Null unless the address is the kernel's.
  bool interrupts = false;
  bool runs_timers = false;  // The calling thread now has an lcore, for the driver's timers.

  std::string summary;
  std::vector<std::string> fallbacks;  // Each with its cause and its cure.
};

absl::StatusOr<StartedNic> StartNic(const link::DeviceSpec& spec, const ProbeFunction& probe);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_SETUP_H_
