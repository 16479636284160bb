// The table of open devices. A device lives while it has a link.

#include "dpdk/dpdk_driver.h"

#include <sys/stat.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/ethdev_link.h"
#include "dpdk/fork.h"
#include "dpdk/kinds.h"
#include "dpdk/telemetry.h"

namespace skua::dpdk {
namespace {

struct OpenDevice {
  std::unique_ptr<Device> device;
  size_t links = 0;
};

struct DeviceTable {
  std::mutex mutex;  // Held while a device is opened or closed.
  std::map<std::string, OpenDevice> devices;
};

DeviceTable& Devices() {
  static auto* const table = new DeviceTable;
  return *table;
}

// An interface's name means another interface in each network namespace.
std::string DeviceKey(const link::DeviceSpec& spec) {
  struct stat network {};
  if (spec.kind == "packet" || spec.kind == "xdp") stat("/proc/thread-self/ns/net", &network);
  return absl::StrCat(network.st_ino, " ", spec.ToString());
}

absl::StatusOr<std::unique_ptr<Device>> OpenKind(const link::DeviceSpec& spec) {
  if (spec.kind == "memif") return OpenMemif(spec);
  if (spec.kind == "pci" || spec.kind == "dpdk") return OpenNamedNic(spec);
  if (spec.kind == "ethdev") return OpenHostPort(spec);
#ifdef SKUA_HAVE_KERNEL_INTERFACES
  if (spec.kind == "packet") return OpenPacket(spec);
  if (spec.kind == "xdp") return OpenXdp(spec);
#endif
  return absl::UnimplementedError(
      "this build lacks packet and xdp; install clang and libbpf-dev, and build again");
}

absl::StatusOr<std::shared_ptr<Device>> ShareDevice(link::DeviceSpec spec) {
  if (in_forked_child) {
    return absl::FailedPreconditionError(
        "DPDK does not survive fork; open the device after exec, or fork before the first open");
  }
  WatchForFork();
  std::unique_lock lock(Devices().mutex);
  if (absl::Status status = TakeEalOptions(spec); !status.ok()) return status;
  const std::string key = DeviceKey(spec);
  auto entry = Devices().devices.find(key);
  if (entry == Devices().devices.end()) {
    absl::StatusOr<std::unique_ptr<Device>> device = OpenKind(spec);
    if (!device.ok()) return device.status();
    entry = Devices().devices.emplace(key, OpenDevice{*std::move(device)}).first;
  }
  ++entry->second.links;
  lock.unlock();  // If the pointer cannot be made, its deleter runs at once.
  return std::shared_ptr<Device>(entry->second.device.get(), [entry](Device* /*device*/) {
    const std::lock_guard closing(Devices().mutex);
    if (--entry->second.links == 0) Devices().devices.erase(entry);
  });
}

absl::StatusOr<std::unique_ptr<link::Link>> OpenDpdkLink(const link::DeviceSpec& spec,
                                                         const link::Environment& environment) {
  uint32_t paths = 1;
  if (absl::Status read = spec.ReadNumber(link::DeviceSpec::kPaths, 1, link::kMaxPaths, paths);
      !read.ok())
    return read;
  // Links that differ only in their paths share a device.
  link::DeviceSpec of_device = spec;
  of_device.options.erase(link::DeviceSpec::kPaths);
  absl::StatusOr<std::shared_ptr<Device>> device = ShareDevice(std::move(of_device));
  if (!device.ok()) return device.status();
  OfferTelemetry(environment.statistics);
  return OpenEthdevLink(*std::move(device), paths, environment);
}

}  // namespace
}  // namespace skua::dpdk

SKUA_DRIVER_ENTRY skua_dpdk_driver() {
  static constexpr skua::link::Driver kDriver{SKUA_VERSION, skua::dpdk::OpenDpdkLink};
  return &kDriver;
}
