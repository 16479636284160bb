#include "dpdk/wired_device.h"

#include <rte_ethdev.h>

namespace skua::dpdk {
namespace {

constexpr base::Duration kCheckWithCarrier = std::chrono::milliseconds(100);
constexpr base::Duration kCheckWithoutCarrier = std::chrono::milliseconds(10);

}  // namespace

Assignment WiredDevice::Assign(Seat seat) {
  const Queues& queues = port_->queues();
  Assignment assignment{.home = queues[(static_cast<size_t>(seat) - 1) % queues.size()].get()};
  for (const auto& queue : queues) assignment.polled.push_back(queue.get());
  return assignment;
}

void WiredDevice::Tend(base::Time now, const link::Environment& environment) {
  if (now < check_at_.load(std::memory_order_relaxed)) return;
  const std::unique_lock lock(control_mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return;

  if (const uint64_t missed = CountMissed(); missed > missed_) {
    environment.counters.Add(base::Count::kDropLinkOverrun, missed - missed_);
    missed_ = missed;
  }
  if (HasCarrier() != carrier_) {
    carrier_ = !carrier_;
    for (const auto& queue : port_->queues()) SetQueueUp(*queue, carrier_);
    environment.log(carrier_ ? LogLevel::kInfo : LogLevel::kWarning,
                    carrier_ ? "the link is up" : "the link is down");
  }
  check_at_ = now + (carrier_ ? kCheckWithCarrier : kCheckWithoutCarrier);
}

base::Duration WiredDevice::Arm(Queue& queue) {
  const base::Duration at_most = ArmInterrupt(queue);
  return queue.up() ? at_most : std::min(at_most, kCheckWithoutCarrier);
}

uint64_t WiredDevice::CountMissed() {
  rte_eth_stats stats{};
  return rte_eth_stats_get(port_->id(), &stats) == 0 ? stats.imissed : 0;
}

}  // namespace skua::dpdk
