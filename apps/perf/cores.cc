#include "perf/cores.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "common/device.h"
#include "common/device_string.h"
#include "common/keys.h"
#include "common/output.h"
#include "perf/native_transport.h"

namespace skua::perf {

absl::Status OnEachCore(const Placement& placement,
                        const std::function<absl::Status(const Lcore&)>& body) {
  // Each of thousands of peers may need a socket.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // The library must not give up on a server before the program does.
  Settings settings;
  const auto timeout =
      std::clamp<std::chrono::milliseconds>(std::chrono::ceil<std::chrono::milliseconds>(
                                                placement.timeout.value_or(settings.peer_timeout)),
                                            std::chrono::milliseconds(1), std::chrono::days(1));
  if (placement.provider.empty()) {
    settings.peer_timeout = std::max(settings.peer_timeout, timeout);
    const auto log = [serves = placement.serves](LogLevel, std::string_view line) {
      if (apps::IsAboutLinks(line) ||
          (serves ? apps::IsNewsOfKeys(line) : apps::IsNewsOfKeyFile(line))) {
        apps::Say(line);
      }
    };
    return Launch({.device = placement.device, .settings = settings, .log = log}, placement.cores,
                  body);
  }

  // Nor much later, through the provider, which names a cause only when it gives up.
  if (placement.timeout)
    setenv("FI_SKUA_PEER_TIMEOUT_MS", std::to_string(timeout.count()).c_str(), 0);
  setenv(apps::kDeviceVariable, placement.device.c_str(), 1);

  // The launcher only places the threads. Its workers must not take the provider's device, nor
  // stay for skua-info to show.
  return Launch({.device = "udp:lo"}, placement.cores, [&](const Lcore& core) {
    { const Worker unused = std::move(core.worker); }
    return body(core);
  });
}

absl::Status CheckAllowsDatagrams(const Placement& placement, const std::string& what) {
  if (!placement.uses_skua()) return absl::OkStatus();
  if (apps::RailsOf(placement.device).size() > 1 ||
      !apps::OptionOf(placement.device, "paths").empty()) {
    return absl::FailedPreconditionError(
        what +
        " sends plain datagrams, which take one rail and one path: give one link, without paths=");
  }
  if (apps::KeyFileOf(placement.device).empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(what +
                                       " sends plain datagrams, which cannot be encrypted: give "
                                       "both ends a device without key_file=");
}

absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(const Lcore& core,
                                                         const FabricChoice& choice) {
  if (choice.provider.empty()) return OpenNativeTransport(core.worker);
  return OpenFabricTransport(choice);
}

}  // namespace skua::perf
