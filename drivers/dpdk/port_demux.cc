#include "dpdk/port_demux.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "wire/shards.h"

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

void PortDemux::Release(uint16_t port) {
  const std::lock_guard lock(mutex_);
  if (Shards* shards = FindShards(port)) shards->port = 0;
  owners_[port] = Seat::kNobody;
}

PortDemux::Shards* PortDemux::FindShards(uint16_t port) const {
  Shards* shards = first_shards_;
  while (shards != nullptr && shards->port != port) shards = shards->next;
  return shards;
}

Seat PortDemux::FindShard(const net::Datagram& datagram, Seat keeper) const {
  const Shards* shards = FindShards(datagram.port);
  if (shards == nullptr) return Seat::kNobody;
  const std::span seats(shards->seats.data(), shards->count);
  // The rest of the flow will come to the same queue. The confirmation follows the id that the
  // keeper draws, so it finds the shard that can judge its cookie wherever it arrives.
  if (keeper != Seat::kNobody && wire::IsForAnyShard(datagram.payload) &&
      std::ranges::any_of(seats, [keeper](Seat seat) { return seat == keeper; })) {
    return keeper;
  }
  return seats[wire::ShardFor(datagram.payload, seats.size())];
}

void PortDemux::Share(uint16_t port, std::span<const Seat> seats) {
  const std::lock_guard lock(mutex_);
  Shards* shards = FindShards(port);
  if (shards == nullptr) shards = FindShards(0);
  if (shards == nullptr) {
    shards = all_shards_.emplace_back(std::make_unique<Shards>()).get();
    shards->next = first_shards_;
    first_shards_ = shards;
  }
  std::copy(seats.begin(), seats.end(), shards->seats.begin());
  shards->count = seats.size();
  shards->port = port;
}

void PortDemux::Deliver(Seat from, const net::Datagram& datagram, base::Bytes tail,
                        base::Counters& counters, Seat keeper) const {
  const Seat to = SeatFor(datagram, keeper);
  if (to == Seat::kNobody) {
    counters.Add(base::Count::kDropNoPort);
  } else if (!handoff(to).Push({datagram}, tail)) {
    counters.Add(base::Count::kDropLinkOverrun);
  } else if (to != from) {
    counters.Add(base::Count::kLinkHandedOver);
  }
}

void PortDemux::Complain(const net::Complaint& complaint) const {
  const uint16_t port = complaint.about.source_port;
  const auto tell = [&](Seat to) {
    if (to != Seat::kNobody) std::ignore = handoff(to).Push(complaint);
  };
  if (const Seat to = owner(port); to != Seat::kShards) return tell(to);
  const Shards* shards = FindShards(port);
  for (size_t index = 0; shards != nullptr && index < shards->count; ++index) {
    if (index == 0 || shards->seats[index] != shards->seats[index - 1]) tell(shards->seats[index]);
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
