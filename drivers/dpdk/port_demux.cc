#include "dpdk/port_demux.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::dpdk {

absl::StatusOr<Seat> PortDemux::Join() {
  const std::lock_guard lock(mutex_);
  const size_t seat = std::find(occupied_.begin() + 1, occupied_.end(), false) - occupied_.begin();
  if (seat == kSeats) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a process can have at most ", kSeats - 1, " workers on one device"));
  }
  if (handoffs_[seat] == nullptr) {
    absl::StatusOr<std::unique_ptr<HandoffRing>> created = HandoffRing::Create();
    if (!created.ok()) return created.status();
    handoffs_[seat] = *std::move(created);
    for (const int descriptor : watched_) handoffs_[seat]->Watch(descriptor);
  }
  handoffs_[seat]->Clear();
  occupied_[seat] = true;
  return static_cast<Seat>(seat);
}

void PortDemux::Leave(Seat seat) {
  const std::lock_guard lock(mutex_);
  occupied_[static_cast<size_t>(seat)] = false;
}

bool PortDemux::Claim(uint16_t port, Seat seat) {
  Seat nobody = Seat::kNobody;
  return owners_[port].compare_exchange_strong(nobody, seat);
}

void PortDemux::Deliver(Seat from, const link::Incoming& datagram, base::Bytes tail,
                        base::Counters& counters) const {
  const Seat to = owner(datagram.port);
  if (to == Seat::kNobody) {
    counters.Add(base::Count::kDropNoPort);
  } else if (!handoff(to).Push(datagram, tail)) {
    counters.Add(base::Count::kDropLinkOverrun);
  } else if (to != from) {
    counters.Add(base::Count::kLinkHandedOver);
  }
}

void PortDemux::Watch(int descriptor) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(watched_, descriptor) != watched_.end()) return;
  watched_.push_back(descriptor);
  for (const auto& each : handoffs_) {
    if (each != nullptr) each->Watch(descriptor);
  }
}

void PortDemux::Unwatch(int descriptor) {
  const std::lock_guard lock(mutex_);
  if (std::erase(watched_, descriptor) == 0) return;
  for (const auto& each : handoffs_) {
    if (each != nullptr) each->Unwatch(descriptor);
  }
}

void PortDemux::WakeAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& each : handoffs_) {
    if (each != nullptr) each->Wake();
  }
}

}  // namespace skua::dpdk
