// An Ethernet interface of the kernel: its state, and its addresses and MTU as they change.
// Thread-safe. Describe, Reread and the routes need a thread in the network namespace in which it
// was opened; the rest stays there whoever calls.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_KERNEL_INTERFACE_H_
#define SKUA_DRIVERS_DPDK_KERNEL_KERNEL_INTERFACE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/fork.h"
#include "dpdk/kernel/kernel_routes.h"
#include "net/interface.h"
#include "os/interfaces.h"
#include "os/network_watch.h"

struct ifreq;  // NOLINT(readability-identifier-naming)

namespace skua::dpdk {

class KernelInterface {
 public:
  struct ReceiveQueues {
    uint32_t combined = 1;  // Paired with transmit queues.
    uint32_t total = 1;
    uint32_t most_combined = 0;  // Zero if the driver does not tell.
  };

  struct Present {
    std::vector<net::OwnAddress> addresses;
    uint32_t mtu = 0;
  };

  static absl::StatusOr<std::unique_ptr<KernelInterface>> Open(const std::string& name);

  KernelInterface(const KernelInterface&) = delete;
  KernelInterface& operator=(const KernelInterface&) = delete;

  const std::string& name() const { return name_; }
  int index() const { return index_; }
  const net::Mac& mac() const { return mac_; }
  uint32_t mtu() const { return mtu_; }

  // Sets the traits that follow from the interface. With no address or an MTU of zero, they get the
  // kernel's.
  absl::Status Describe(Traits& traits);

  // Keeps the present MTU at or below this, from the next Reread on.
  void LimitMtu(uint32_t most);

  // Takes the kernel's notices, and returns whether a Reread is due.
  bool NoteChanges();

  // Calls `revise` if there has been a change, under a lock that keeps the calls in order.
  void Reread(const std::function<void(const Present&)>& revise);

  KernelRoutes& routes() { return routes_; }

  // A number in the interface's folder in /sys. Nothing if /sys is of another namespace.
  std::optional<uint64_t> ReadSetting(const std::string& file) const;

  bool HasCarrier() const;
  std::string DriverName() const;
  ReceiveQueues CountReceiveQueues() const;

 private:
  explicit KernelInterface(std::string name) : name_(std::move(name)) {}

  bool Control(uint64_t request, ifreq& argument) const;
  bool Ethtool(void* command) const;

  absl::Status ReadBasics();
  absl::Status ShareRoutes(const net::Interface& interface);
  absl::StatusOr<Present> Read(std::span<const os::Interface> all) const;

  std::string name_;
  int index_ = 0;
  net::Mac mac_{};
  uint32_t mtu_ = 0;
  Descriptor control_;

  KernelRoutes routes_;

  std::vector<net::OwnAddress> given_;  // By ip=.
  bool owned_ = false;
  uint32_t most_mtu_ = 0;

  std::mutex changes_mutex_;
  std::optional<os::NetworkWatch> interface_watch_;
  std::optional<os::NetworkWatch> route_watch_;  // Unless the addresses are ours alone.
  bool changed_ = false;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_KERNEL_INTERFACE_H_
