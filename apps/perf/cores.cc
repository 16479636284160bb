#include "perf/cores.h"

#include <sys/resource.h>

#include <cstdlib>

#include "common/device.h"
#include "perf/native_transport.h"

namespace skua::perf {

absl::Status OnEachCore(const Placement& placement,
                        const std::function<absl::Status(const Lcore&)>& body) {
  // Each of thousands of peers may need a socket.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  if (placement.provider.empty()) {
    return Launch({.device = placement.device}, placement.cores, body);
  }

  setenv(apps::kDeviceVariable, placement.device.c_str(), 1);

  // The launcher only places the threads. Its workers must not take the provider's device, nor
  // stay for skua-info to show.
  return Launch({.device = "udp:lo"}, placement.cores, [&](const Lcore& core) {
    { const Worker unused = std::move(core.worker); }
    return body(core);
  });
}

absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(const Lcore& core,
                                                         const FabricChoice& choice) {
  if (choice.provider.empty()) return OpenNativeTransport(core.worker);
  return OpenFabricTransport(choice);
}

}  // namespace skua::perf
