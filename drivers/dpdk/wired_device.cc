#include "dpdk/wired_device.h"

#include <set>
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

void WiredDevice::NoteShards(uint16_t udp_port, std::span<const Seat> seats, bool spread) {
  const std::lock_guard lock(shards_mutex_);
  shards_[udp_port] = {{seats.begin(), seats.end()}, spread};
  if (seats.empty()) shards_.erase(udp_port);
  AppointKeepers();
}

void WiredDevice::StopKeeping() {
  const std::lock_guard lock(shards_mutex_);
  for (auto& [udp_port, shards] : shards_) shards.spread = false;
  AppointKeepers();
}

void WiredDevice::AppointKeepers() {
  std::vector<Seat> takers;
  bool possible = !shards_.empty();
  for (const auto& [udp_port, shards] : shards_) {
    takers.insert(takers.end(), shards.seats.begin(), shards.seats.end());
    possible &= shards.spread;
  }
  std::vector<Seat> keepers(port_->queues().size());
  for (const Seat seat : std::set(takers.begin(), takers.end())) {
    possible &= std::exchange(keepers[HomeOf(seat).index()], seat) == Seat::kNobody;
  }
  for (const auto& queue : port_->queues()) {
    Seat& keeper = keepers[queue->index()];
    // By index, so that a shard keeps its spare queues while others open and close.
    if (possible && keeper == Seat::kNobody) keeper = takers[queue->index() % takers.size()];
    queue->set_keeper(possible ? keeper : Seat::kNobody);
  }
}

void WiredDevice::Refresh() {
  if (kernel_ == nullptr) return;
  kernel_->Reread(
      [this](const KernelInterface::Present& present) { Revise(present.addresses, present.mtu); });
}

std::optional<base::IpHost> WiredDevice::SourceOfRoute(const base::IpHost& destination,
                                                       base::Time now) {
  return traits().owns_address ? std::nullopt : kernel_->routes().SourceFor(destination, now);
}

Route WiredDevice::FindRoute(const base::IpHost& source, const base::IpHost& destination,
                             base::Time now) {
  return traits().owns_address ? Device::FindRoute(source, destination, now)
                               : kernel_->routes().Find(source, destination, now);
}

base::Duration WiredDevice::ReportCarrier(bool carrier) {
  if (kernel_ != nullptr && kernel_->NoteChanges()) MarkStale();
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
