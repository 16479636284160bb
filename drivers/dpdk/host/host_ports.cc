// The functions of <skua/dpdk.h>: the table of ports that the host has lent.

#include <skua/dpdk.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <string>

#include "absl/strings/str_cat.h"
#include "dpdk/host/host_device.h"
#include "dpdk/kinds.h"
#include "os/biased_lock.h"

struct skua_dpdk_port {
  using Lock = skua::os::BiasedLock;
  static constexpr Lock::User kFeeder{1};

  void SetDevice(skua::dpdk::HostDevice* next) {
    const Lock::Guard guard(lock, Lock::User::kVisitor);
    device = next;
  }

  std::string name;
  skua_dpdk_port_options options{};

  Lock lock;
  skua::dpdk::HostDevice* device = nullptr;  // Changed under this lock and the table's.
};

namespace skua::dpdk {
namespace {

struct HostPortTable {
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<skua_dpdk_port>> ports;
};

HostPortTable& HostPorts() {
  static auto* const table = new HostPortTable;
  return *table;
}

bool AreValid(const skua_dpdk_port_options* options) {
  if (options == nullptr || options->size < sizeof *options) return false;
  // A caller built against a later header may only use what this one has.
  const auto* bytes = reinterpret_cast<const char*>(options);
  return std::all_of(bytes + sizeof *options, bytes + options->size,
                     [](char c) { return c == 0; }) &&
         options->name != nullptr && options->name[0] != '\0' && options->pool != nullptr &&
         (options->flags == 0 || (options->flags & ~SKUA_DPDK_SHARED_ADDRESS) == SKUA_DPDK_FED);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenHostPort(const link::DeviceSpec& spec) {
  const std::lock_guard lock(HostPorts().mutex);
  const auto found = HostPorts().ports.find(spec.name);
  if (found == HostPorts().ports.end()) {
    return absl::NotFoundError(
        absl::StrCat("the program has added no port \"", spec.name, "\" with skua_dpdk_add_port"));
  }
  skua_dpdk_port& port = *found->second;
  if (port.device != nullptr) {
    return absl::FailedPreconditionError(
        "the port is open with other options; give the same device string for a further worker");
  }
  auto device = std::make_unique<HostDevice>(port.options);
  if (absl::Status status = device->Open(spec); !status.ok()) return status;
  device->set_on_close([&port] {
    const std::lock_guard closing(HostPorts().mutex);
    port.SetDevice(nullptr);
  });
  port.SetDevice(device.get());
  return device;
}

}  // namespace skua::dpdk

int skua_dpdk_add_port(const skua_dpdk_port_options* options, skua_dpdk_port** port) try {
  if (!skua::dpdk::AreValid(options) || port == nullptr) return -EINVAL;
  auto added = std::make_unique<skua_dpdk_port>();
  added->name = options->name;
  added->options = *options;
  added->lock.AllowBias();
  skua::dpdk::HostPortTable& table = skua::dpdk::HostPorts();
  const std::lock_guard lock(table.mutex);
  const auto [entry, is_new] = table.ports.try_emplace(options->name, std::move(added));
  if (!is_new) return -EEXIST;
  *port = entry->second.get();
  return 0;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

int skua_dpdk_remove_port(skua_dpdk_port* port) {
  if (port == nullptr) return 0;
  skua::dpdk::HostPortTable& table = skua::dpdk::HostPorts();
  const std::lock_guard lock(table.mutex);
  if (port->device != nullptr) return -EBUSY;
  table.ports.erase(table.ports.find(port->name));
  return 0;
}

uint16_t skua_dpdk_feed(skua_dpdk_port* port, rte_mbuf** packets, uint16_t count) {
  const skua::os::BiasedLock::Guard guard(port->lock, skua_dpdk_port::kFeeder);
  return port->device == nullptr ? count : port->device->Feed({packets, count});
}
