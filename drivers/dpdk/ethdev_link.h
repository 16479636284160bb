// One worker's link on any ethdev port. It ties a sender and a receiver to the device, and sees to
// ports, chores and sleep.

#ifndef SKUA_DRIVERS_DPDK_ETHDEV_LINK_H_
#define SKUA_DRIVERS_DPDK_ETHDEV_LINK_H_

#include <memory>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "link/link.h"

namespace skua::dpdk {

absl::StatusOr<std::unique_ptr<link::Link>> OpenEthdevLink(std::shared_ptr<Device> device,
                                                           size_t paths,
                                                           const link::Environment& environment);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_ETHDEV_LINK_H_
