// A port that is ours alone, with whatever its driver offers: checksums, receive interrupts, a
// steered queue for each worker, and sending without a copy. Its workers pause while it is reset or
// recovers, and are told if it is gone.

#ifndef SKUA_DRIVERS_DPDK_NIC_NIC_DEVICE_H_
#define SKUA_DRIVERS_DPDK_NIC_NIC_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/nic/setup.h"
#include "link/device_spec.h"

namespace skua::dpdk {

absl::StatusOr<std::unique_ptr<Device>> OpenNic(const link::DeviceSpec& spec,
                                                const ProbeFunction& probe);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_NIC_DEVICE_H_
