#include "dpdk/switchboard.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::dpdk {

absl::StatusOr<Seat> Switchboard::Join() {
  const std::lock_guard lock(mutex_);
  const size_t seat = std::find(occupied_.begin() + 1, occupied_.end(), false) - occupied_.begin();
  if (seat == kSeats) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a process can have at most ", kSeats - 1, " workers on one device"));
  }
  if (inboxes_[seat] == nullptr) {
    absl::StatusOr<std::unique_ptr<Inbox>> created = Inbox::Create();
    if (!created.ok()) return created.status();
    inboxes_[seat] = *std::move(created);
    for (const int descriptor : watched_) inboxes_[seat]->Watch(descriptor);
  }
  inboxes_[seat]->Clear();
  occupied_[seat] = true;
  return static_cast<Seat>(seat);
}

void Switchboard::Leave(Seat seat) {
  const std::lock_guard lock(mutex_);
  occupied_[static_cast<size_t>(seat)] = false;
}

bool Switchboard::Claim(uint16_t port, Seat seat) {
  Seat nobody = Seat::kNobody;
  return owners_[port].compare_exchange_strong(nobody, seat);
}

void Switchboard::Deliver(Seat from, const link::Incoming& datagram, base::Bytes tail,
                          base::Counters& counters) const {
  const Seat to = owner(datagram.port);
  if (to == Seat::kNobody) {
    counters.Add(base::Count::kDropNoPort);
  } else if (!inbox(to).Push(datagram, tail)) {
    counters.Add(base::Count::kDropLinkOverrun);
  } else if (to != from) {
    counters.Add(base::Count::kLinkHandedOver);
  }
}

void Switchboard::Watch(int descriptor) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(watched_, descriptor) != watched_.end()) return;
  watched_.push_back(descriptor);
  for (const auto& each : inboxes_) {
    if (each != nullptr) each->Watch(descriptor);
  }
}

void Switchboard::Unwatch(int descriptor) {
  const std::lock_guard lock(mutex_);
  if (std::erase(watched_, descriptor) == 0) return;
  for (const auto& each : inboxes_) {
    if (each != nullptr) each->Unwatch(descriptor);
  }
}

void Switchboard::WakeAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& each : inboxes_) {
    if (each != nullptr) each->Wake();
  }
}

}  // namespace skua::dpdk
