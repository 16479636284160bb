// An Ethernet interface of the kernel: its state, and its routes and neighbours by netlink.
// It stays in the network namespace in which it was opened. Thread-safe.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_KERNEL_INTERFACE_H_
#define SKUA_DRIVERS_DPDK_KERNEL_KERNEL_INTERFACE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "dpdk/device.h"
#include "dpdk/fork.h"
#include "net/headers.h"

struct ifreq;
struct mnl_socket;
struct nlmsghdr;

namespace skua::dpdk {

class KernelInterface {
 public:
  struct ReceiveQueues {
    uint32_t combined = 1;  // Paired with transmit queues.
    uint32_t total = 1;
    uint32_t most_combined = 0;  // Zero if the driver does not tell.
  };

  static absl::StatusOr<std::unique_ptr<KernelInterface>> Open(const std::string& name);

  KernelInterface(const KernelInterface&) = delete;
  KernelInterface& operator=(const KernelInterface&) = delete;
  ~KernelInterface();

  const std::string& name() const { return name_; }
  int index() const { return index_; }
  const net::Mac& mac() const { return mac_; }
  uint32_t mtu() const { return mtu_; }

  // Sets the traits that follow from the interface. A host or an MTU of zero takes the kernel's.
  absl::Status Describe(Traits& traits) const;

  // A number in the interface's folder in /sys. Nothing if /sys is of another namespace.
  std::optional<uint64_t> ReadSetting(const std::string& file) const;

  bool HasCarrier() const;
  std::string DriverName() const;
  ReceiveQueues CountReceiveQueues() const;

  // By the wire if the kernel would use this interface and is sure of the neighbour. Otherwise by
  // the kernel, whose sending also makes it look for the neighbour.
  Route FindRoute(uint32_t source, uint32_t destination);

 private:
  explicit KernelInterface(std::string name) : name_(std::move(name)) {}

  bool Control(uint64_t request, ifreq& argument) const;
  bool Ethtool(void* command) const;

  // Calls `read` with the answer, unless that is an error.
  void Ask(nlmsghdr& request, const std::function<void(const nlmsghdr&)>& read);
  uint32_t FindNextHop(uint32_t source, uint32_t destination);
  Route FindNeighbour(uint32_t neighbour);

  std::string name_;
  int index_ = 0;
  net::Mac mac_{};
  uint32_t mtu_ = 0;
  Descriptor control_;

  std::mutex netlink_mutex_;
  mnl_socket* netlink_ = nullptr;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_KERNEL_INTERFACE_H_
