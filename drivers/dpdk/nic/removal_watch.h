// Hears when the kernel wants a device back from VFIO: it is being unplugged, detached or unbound.
// That is no event of the port, and the kernel waits until the device is closed.

#ifndef SKUA_DRIVERS_DPDK_NIC_REMOVAL_WATCH_H_
#define SKUA_DRIVERS_DPDK_NIC_REMOVAL_WATCH_H_

#include <rte_dev.h>

#include <functional>
#include <string>

namespace skua::dpdk {

class RemovalWatch {
 public:
  // `on_removal` runs on DPDK's interrupt thread, and never after the watch is destroyed.
  RemovalWatch(std::string device_name, std::function<void()> on_removal);
  RemovalWatch(const RemovalWatch&) = delete;
  RemovalWatch& operator=(const RemovalWatch&) = delete;
  ~RemovalWatch();

 private:
  static void OnDeviceEvent(const char* device_name, rte_dev_event_type event, void* unused);

  const std::string device_name_;
  const std::function<void()> on_removal_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_REMOVAL_WATCH_H_
