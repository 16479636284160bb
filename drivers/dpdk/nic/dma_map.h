// The pages of user memory that a NIC may read, each at the address that it has for us.
// Not thread-safe.

#ifndef SKUA_DRIVERS_DPDK_NIC_DMA_MAP_H_
#define SKUA_DRIVERS_DPDK_NIC_DMA_MAP_H_

#include <rte_dev.h>

#include <cstddef>
#include <map>

#include "base/bytes.h"

namespace skua::dpdk {

class DmaMap {
 public:
  // A range may be added again, but not one that overlaps another. That, read-only memory and the
  // limit on locked memory are among the reasons for false.
  [[nodiscard]] bool Add(rte_device& device, base::Bytes pages);
  void Remove(rte_device& device, base::Bytes pages);

 private:
  struct Range {
    size_t bytes;
    size_t users;
    bool mapped_by_us;
  };

  std::map<const std::byte*, Range> ranges_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_DMA_MAP_H_
