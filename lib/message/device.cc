#include "message/device.h"

#include <utility>

namespace skua::message {

void PortOwner::OnFrame(const link::Incoming& frame, base::Time now) { OnFrames({&frame, 1}, now); }

Device::Device(std::unique_ptr<link::Link> link, uint64_t host_id, base::Counters& counters)
    : own_link_(std::move(link)),
      link_(own_link_.get()),
      counters_(counters),
      burst_(link_->properties().burst),
      outbox_(*link_, counters),
      host_id_(host_id) {}

absl::StatusOr<Address> Device::Bind(Address wanted, PortOwner& owner, const link::Share* share) {
  owners_.Reserve();
  absl::StatusOr<Address> bound =
      share != nullptr ? own_link_->BindShard(wanted, *share) : link_->Bind(wanted);
  if (!bound.ok()) return bound;
  owner.bound_port_ = bound->port();
  owners_.Insert(owner);
  return bound;
}

void Device::Unbind(uint16_t port) {
  link_->Unbind(port);
  if (const PortOwner* owner = owners_.Find(port)) owners_.Erase(*owner);
}

[[gnu::noinline]] void Device::DispatchRuns(size_t peers, base::Time now) {
  constexpr size_t kPeersInCache = 128;
  const auto frames = std::span(frames_).first(gathered_);
  // A frame's look-ups miss one after another, but here those of different frames overlap.
  for (const link::Incoming& frame : frames.first(peers > kPeersInCache ? frames.size() : 0)) {
    if (const PortOwner* owner = owners_.Find(frame.port)) owner->Prefetch(frame);
  }
  size_t bytes = 0;
  for (size_t first = 0, end = 0; first < frames.size(); first = end) {
    for (; end < frames.size() && frames[end].port == frames[first].port; ++end) {
      bytes += frames[end].payload.size();
    }
    if (PortOwner* owner = owners_.Find(frames[first].port)) {
      owner->OnFrames(frames.subspan(first, end - first), now);
    } else {
      counters_.Add(base::Count::kDropNoPort, end - first);
    }
  }
  counters_.Add(base::Count::kLinkFramesReceived, frames.size());
  counters_.Add(base::Count::kLinkBytesReceived, bytes);
}

void Device::DispatchTroubles(base::Time now) {
  // A flood of ICMP must not keep a poll from ending.
  constexpr size_t kMostBatches = 32;
  std::array<link::Trouble, 32> troubles;
  for (size_t batch = 0, count = troubles.size(); batch < kMostBatches && count == troubles.size();
       ++batch) {
    count = link_->TakeTroubles(troubles);
    for (const link::Trouble& trouble : std::span(troubles).first(count)) {
      if (PortOwner* owner = owners_.Find(trouble.source_port)) owner->OnTrouble(trouble, now);
    }
  }
}

std::optional<packet::Diagnosis> Device::Diagnose(Address peer) const {
  std::optional<packet::Diagnosis> found;
  owners_.ForEach([&](const PortOwner& owner) {
    if (!found) found = owner.Diagnose(peer);
  });
  return found;
}

void Device::CheckInvariants() const {
  owners_.CheckInvariants();
  outbox_.CheckInvariants();
  SKUA_INVARIANT(gathered_ <= wanted_);
}

}  // namespace skua::message
