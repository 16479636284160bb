// A NIC whose kernel driver stays in charge beside DPDK's, as a ConnectX's does.

#ifndef SKUA_DRIVERS_DPDK_NIC_SHARING_H_
#define SKUA_DRIVERS_DPDK_NIC_SHARING_H_

#include <memory>
#include <optional>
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

// ethdev does not know it: mlx5_dev_spawn keeps it to itself. Nothing, if there is no interface.
std::optional<uint32_t> KernelMtu(unsigned interface_index);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_SHARING_H_
