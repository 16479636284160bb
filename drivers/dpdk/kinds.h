// The kinds of device. Each function checks its options, makes sure of an EAL and opens the port.
// Calls must not overlap each other, or the destruction of a device.

#ifndef SKUA_DRIVERS_DPDK_KINDS_H_
#define SKUA_DRIVERS_DPDK_KINDS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "link/device_spec.h"

namespace skua::dpdk {

absl::StatusOr<std::unique_ptr<Device>> OpenMemif(const link::DeviceSpec& spec);
absl::StatusOr<std::unique_ptr<Device>> OpenPacket(const link::DeviceSpec& spec);
absl::StatusOr<std::unique_ptr<Device>> OpenXdp(const link::DeviceSpec& spec);
absl::StatusOr<std::unique_ptr<Device>> OpenNamedNic(const link::DeviceSpec& spec);
absl::StatusOr<std::unique_ptr<Device>> OpenHostPort(const link::DeviceSpec& spec);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KINDS_H_
