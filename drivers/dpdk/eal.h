// DPDK's Environment Abstraction Layer: started at most once, or adopted from the host.
//
// Our own EAL is started on a short-lived thread, so that no thread of the host is pinned or given
// an lcore. It takes no device but those named, prints nothing, and is never stopped.

#ifndef SKUA_DRIVERS_DPDK_EAL_H_
#define SKUA_DRIVERS_DPDK_EAL_H_

#include <string>

#include "absl/status/status.h"

namespace skua::dpdk {

bool EalIsRunning();

// Makes sure of an EAL. Given a PCI address, that is one with hugepages which can reach the device.
// Calls must not overlap.
absl::Status EnsureEal(const std::string& pci_address = "");

// Has an EAL that is yet to be started serve telemetry under the file prefix `name`; empty means
// none. Fails if ours has started without. Under the same rule as EnsureEal.
absl::Status WantTelemetry(const std::string& name);

// "cannot ACTION: reason", with what DPDK has logged since the last call of this or of EnsureEal.
// `error` is an errno of either sign.
absl::Status DpdkError(const std::string& action, int error);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_EAL_H_
