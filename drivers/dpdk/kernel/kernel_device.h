// What packet and xdp have in common: a port on an interface that the kernel goes on using.
//
// Without ip=, or with one that the interface has, the addresses, routes and neighbours are the
// kernel's. With any other, the addresses are ours alone, as on a NIC bound to DPDK.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_KERNEL_DEVICE_H_
#define SKUA_DRIVERS_DPDK_KERNEL_KERNEL_DEVICE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "dpdk/kernel/kernel_interface.h"
#include "dpdk/kernel/library_sockets.h"
#include "dpdk/wired_device.h"
#include "link/device_spec.h"

namespace skua::dpdk {

class KernelDevice : public WiredDevice {
 protected:
  // Opens the interface, and sets the traits that follow from it and from the options.
  absl::Status Describe(const link::DeviceSpec& spec);

  KernelInterface& interface() const { return *kernel(); }

  // Port::Start, with the interface left as it is.
  absl::Status StartConfiguredPort();

  // DPDK's drivers keep their sockets to themselves, and we need them to sleep on. Finds those of
  // `family` among `candidates`, and fails unless each queue has one. Fewer are adopted all the
  // same, so that ClosePort closes what a failed start has left.
  absl::Status AdoptSockets(const std::vector<int>& candidates, int family, size_t queues);
  const std::vector<LibrarySocket>& sockets() const { return sockets_; }

  // Has DPDK's interrupt thread follow the kernel's changes and the overruns, until ClosePort. The
  // last step of opening.
  absl::Status StartWatching();

  // The destructor of each kind calls this first.
  void ClosePort();

 private:
  // How many frames the sockets have had no room for, so far.
  virtual uint64_t CountMissed() = 0;

  // Called on the interrupt thread at each look that finds a carrier.
  virtual void LookAtRunningPort() {}

  absl::Status JoinGroups();
  static void OnAlarm(void* context);
  base::Duration Arm(Queue& queue) final;
  void Disarm(Queue& queue) final;
  void CollectMissed() final;

  Descriptor groups_;  // Keeps the interface in the groups of our own IPv6 hosts.
  std::vector<LibrarySocket> sockets_;
  bool watching_ = false;
  std::mutex missed_mutex_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_KERNEL_DEVICE_H_
