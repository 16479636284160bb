// A port that is ours alone, with whatever its driver offers: checksums, receive interrupts, a
// steered queue for each worker, and sending without a copy.

#ifndef SKUA_DRIVERS_DPDK_NIC_NIC_DEVICE_H_
#define SKUA_DRIVERS_DPDK_NIC_NIC_DEVICE_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/port.h"
#include "link/device_spec.h"

namespace skua::dpdk {

// Gives a fresh port. It is called again if a feature shows itself unusable only once started.
using ProbeFunction = std::function<absl::StatusOr<std::unique_ptr<Port>>()>;

absl::StatusOr<std::unique_ptr<Device>> OpenNic(const link::DeviceSpec& spec,
                                                const ProbeFunction& probe);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_NIC_DEVICE_H_
