// The socket filter of a packet link's tap.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_TAP_FILTER_H_
#define SKUA_DRIVERS_DPDK_KERNEL_TAP_FILTER_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "base/hash_table.h"
#include "base/ip_host.h"
#include "dpdk/device.h"

namespace skua::dpdk {

using HostsAndPorts = base::HashSet<std::pair<base::IpHost, uint16_t>>;

// Lets through all that is for addresses which the device owns. Otherwise it lets through the
// datagrams that raw links send to `reserved`. It may pass a few more, which the receiver drops.
absl::Status AttachTapFilter(int tap, const Traits& traits, const HostsAndPorts& reserved);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_TAP_FILTER_H_
