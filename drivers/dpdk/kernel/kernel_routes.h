// The kernel's routes and neighbours, as far as they lead out of one interface. Thread-safe.
//
// A route is remembered until Forget, or for half a minute, since a redirect comes with no notice.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_KERNEL_ROUTES_H_
#define SKUA_DRIVERS_DPDK_KERNEL_KERNEL_ROUTES_H_

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "base/clock_time.h"
#include "base/hash_table.h"
#include "base/ip_host.h"
#include "dpdk/device.h"
#include "os/netlink.h"

namespace skua::dpdk {

class KernelRoutes {
 public:
  absl::Status Open(uint32_t interface);

  std::optional<base::IpHost> SourceFor(const base::IpHost& destination, base::Time now);

  // By the wire if the kernel would use this interface and is sure of the neighbour. Otherwise by
  // the kernel, whose sending also makes it look for the neighbour.
  Route Find(const base::IpHost& source, const base::IpHost& destination, base::Time now);

  void Forget();

 private:
  struct Known {
    std::optional<base::IpHost> source;
    std::optional<base::IpHost> neighbour;  // Nothing unless it leaves by the interface.
    base::Time expires = base::Time::min();
  };

  // These two need the mutex held. A wildcard source leaves that to the route.
  Known LookUp(const base::IpHost& source, const base::IpHost& destination, base::Time now);
  Route FindNeighbour(const base::IpHost& neighbour);

  uint32_t interface_ = 0;
  std::mutex mutex_;
  os::RoutingSocket kernel_;  // Kept open, since each neighbour in use is asked for each second.
  base::HashMap<std::pair<base::IpHost, base::IpHost>, Known> known_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_KERNEL_ROUTES_H_
