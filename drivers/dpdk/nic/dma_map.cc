#include "dpdk/nic/dma_map.h"

#include <rte_memory.h>

#include <cstdint>
#include <iterator>

#include "os/cpu.h"

namespace skua::dpdk {
namespace {

// The EAL maps its own hugepages for every device.
bool IsEalMemory(base::Bytes pages) {
  const rte_memseg_list* list = rte_mem_virt2memseg_list(pages.data());
  return list != nullptr && list->external == 0 && list == rte_mem_virt2memseg_list(&pages.back());
}

bool MapForDevice(rte_device& device, base::Bytes pages) {
  void* start = const_cast<std::byte*>(pages.data());
  if (rte_extmem_register(start, pages.size(), nullptr, 0, os::PageBytes()) != 0) return false;
  if (rte_dev_dma_map(&device, start, reinterpret_cast<uintptr_t>(start), pages.size()) == 0) {
    return true;
  }
  rte_extmem_unregister(start, pages.size());
  return false;
}

}  // namespace

bool DmaMap::Add(rte_device& device, base::Bytes pages) {
  const auto after = ranges_.lower_bound(pages.data() + pages.size());
  if (after != ranges_.begin()) {
    auto& [start, range] = *std::prev(after);
    if (start == pages.data() && range.bytes == pages.size()) return ++range.users > 0;
    if (start + range.bytes > pages.data()) return false;
  }
  const bool mapped_by_us = !IsEalMemory(pages);
  if (mapped_by_us && !MapForDevice(device, pages)) return false;
  ranges_[pages.data()] = {pages.size(), 1, mapped_by_us};
  return true;
}

void DmaMap::Remove(rte_device& device, base::Bytes pages) {
  const auto range = ranges_.find(pages.data());
  if (--range->second.users > 0) return;
  if (range->second.mapped_by_us) {
    void* start = const_cast<std::byte*>(pages.data());
    rte_dev_dma_unmap(&device, start, reinterpret_cast<uintptr_t>(start), pages.size());
    rte_extmem_unregister(start, pages.size());
  }
  ranges_.erase(range);
}

}  // namespace skua::dpdk
