// Runs a transport on each of the chosen cores, through Skua's launcher.

#ifndef SKUA_APPS_PERF_CORES_H_
#define SKUA_APPS_PERF_CORES_H_

#include <skua/launcher.h>

#include <functional>
#include <memory>

#include "perf/fabric_transport.h"
#include "perf/plan.h"

namespace skua::perf {

// A provider gets the device through the environment, which no other thread may be reading.
absl::Status OnEachCore(const Placement& placement,
                        const std::function<absl::Status(const Lcore&)>& body);

// `choice` matters only if it names a provider.
absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(const Lcore& core,
                                                         const FabricChoice& choice);

// Fails on a device with a key. `what` is the command or option that needs them.
absl::Status CheckAllowsDatagrams(const Placement& placement, const std::string& what);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_CORES_H_
