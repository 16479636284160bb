// A NIC whose kernel driver stays in charge beside DPDK's, as a ConnectX's does.

#ifndef SKUA_DRIVERS_DPDK_NIC_SHARING_H_
#define SKUA_DRIVERS_DPDK_NIC_SHARING_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/kernel/kernel_interface.h"

namespace skua::dpdk {

// If the kernel has an address on the interface, gives `traits` that address and the kernel's MTU,
// and returns the interface: the port must then take only the frames of our UDP ports. Returns null
// if the kernel has no use for the interface. Refuses whatever would cut the kernel off.
absl::StatusOr<std::unique_ptr<KernelInterface>> ShareWithKernel(
    unsigned interface_index, Traits& traits, std::vector<std::string>& fallbacks);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_SHARING_H_
