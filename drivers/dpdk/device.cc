#include "dpdk/device.h"

#include <optional>

namespace skua::dpdk {

Route Device::FindRoute(uint32_t destination, base::Time now) {
  const std::optional<uint32_t> neighbour = traits_.interface.NextHop(destination);
  if (!neighbour) return {};
  if (const std::optional<net::Mac>& given = traits_.interface.next_hop_mac) {
    return {.kind = Route::Kind::kWire, .next_hop = *given};
  }
  const std::lock_guard lock(arp_mutex_);
  const net::ArpTable::Answer answer = arp_table_.Find(*neighbour, now);
  return {.kind = answer.mac ? Route::Kind::kWire : Route::Kind::kUnresolved,
          .next_hop = answer.mac.value_or(net::Mac{}),
          .ask_for = answer.ask ? *neighbour : 0};
}

void Device::Learn(const net::Arp& arp, base::Time now) {
  const std::lock_guard lock(arp_mutex_);
  arp_table_.Learn(traits_.interface, arp, now);
  lessons_.fetch_add(1, std::memory_order_relaxed);
}

void Device::SetQueueUp(Queue& queue, bool up) {
  {
    const Queue::Guard guard(queue, Seat::kNobody);
    queue.SetUp(up);
  }
  if (!up) return;
  announce_ = true;
  demux_.WakeAll();
}

}  // namespace skua::dpdk
