// DPDK's Environment Abstraction Layer: started at most once, or adopted from the host.
//
// Our own EAL is started on a short-lived thread, so that no thread of the host is pinned or given
// an lcore. It takes no device but those named, prints nothing, and is never stopped.

#ifndef SKUA_DRIVERS_DPDK_EAL_H_
#define SKUA_DRIVERS_DPDK_EAL_H_

#include <csignal>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "link/device_spec.h"

namespace skua::dpdk {

bool EalIsRunning();

// Makes sure of an EAL. Given the arguments that name a NIC, that is one with hugepages which takes
// the NIC. Calls must not overlap.
absl::Status EnsureEal(const std::vector<std::string>& nic_arguments = {});

// Takes telemetry= and eal= out of `spec`, for an EAL that is yet to be started. Fails if one has
// started without them. Under the same rule as EnsureEal.
absl::Status TakeEalOptions(link::DeviceSpec& spec);

// An option's value with each | made a comma, which a device string cannot hold.
std::string WithCommas(const std::string& value);

// Whether our EAL has logged these words since the last call of EnsureEal or DpdkError.
bool EalHasLogged(std::string_view words);

// Threads that are started while this lives never run the host's signal handlers.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t saved_{};
};

// Fails unless the process can open `count` more descriptors. DPDK takes a lack of them for
// anything from a missing permission to a reason to abort, so this is asked before a step that
// needs some.
absl::Status RequireDescriptors(const std::string& action, size_t count);

// "cannot ACTION: reason", with what DPDK has logged since the last call of this or of EnsureEal.
// `error` is an errno of either sign, or zero if DPDK gives none.
absl::Status DpdkError(const std::string& action, int error);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_EAL_H_
