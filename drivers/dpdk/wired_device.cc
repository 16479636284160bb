#include "dpdk/wired_device.h"

#include <utility>

namespace skua::dpdk {

Queue& WiredDevice::HomeOf(Seat seat) const {
  return *port_->queues()[(static_cast<size_t>(seat) - 1) % port_->queues().size()];
}

Assignment WiredDevice::Assign(Seat seat) {
  if (static_cast<size_t>(seat) > 1) {
    SayOnce(
        "workers share the device's receive queues, and take turns at their locks; give each "
        "worker a device, or use a NIC that can steer");
  }
  Assignment assignment{.home = &HomeOf(seat)};
  for (const auto& queue : port_->queues()) assignment.polled.push_back(queue.get());
  return assignment;
}

base::Duration WiredDevice::ReportCarrier(bool carrier) {
  if (std::exchange(carrier_, carrier) != carrier) {
    for (const auto& queue : port_->queues()) SetQueueUp(*queue, carrier);
    Say(carrier ? LogLevel::kInfo : LogLevel::kWarning,
        carrier ? "the link is up"
                : "the link is down; a NIC takes seconds to start, and after that check the cable");
  }
  return std::chrono::milliseconds(carrier ? 100 : 10);
}

void WiredDevice::ReportMissed(uint64_t so_far) {
  // A reset starts the count again.
  const uint64_t before = std::exchange(missed_, so_far);
  if (so_far > before) CountOverruns(so_far - before);
}

}  // namespace skua::dpdk
