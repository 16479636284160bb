#include "message/device.h"

#include <utility>

#include "absl/cleanup/cleanup.h"

namespace skua::message {

Device::Device(std::unique_ptr<link::Link> link, base::Counters& counters)
    : own_link_(std::move(link)),
      link_(own_link_.get()),
      counters_(counters),
      burst_(link_->properties().burst),
      outbox_(*link_, counters) {}

absl::StatusOr<Address> Device::Bind(Address wanted, PortOwner& owner) {
  absl::StatusOr<Address> bound = link_->Bind(wanted);
  if (!bound.ok()) return bound;
  absl::Cleanup undo = [&] { link_->Unbind(bound->port()); };
  owners_[bound->port()] = &owner;
  std::move(undo).Cancel();
  return bound;
}

void Device::Unbind(uint16_t port) {
  link_->Unbind(port);
  owners_.erase(port);
  recent_owner_ = nullptr;
}

void Device::DispatchGathered(base::Time now) {
  const auto frames = std::span(frames_).first(std::exchange(gathered_, 0));
  size_t bytes = 0;
  for (size_t first = 0, end = 0; first < frames.size(); first = end) {
    const uint16_t port = frames[first].port;
    for (; end < frames.size() && frames[end].port == port; ++end)
      bytes += frames[end].payload.size();
    if (recent_owner_ == nullptr || recent_port_ != port) {
      const auto found = owners_.find(port);
      recent_owner_ = found == owners_.end() ? nullptr : found->second;
      recent_port_ = port;
    }
    if (recent_owner_ != nullptr) {
      recent_owner_->OnFrames(frames.subspan(first, end - first), now);
    } else {
      counters_.Add(base::Count::kDropNoPort, end - first);
    }
  }
  counters_.Add(base::Count::kLinkFramesReceived, frames.size());
  counters_.Add(base::Count::kLinkBytesReceived, bytes);
}

}  // namespace skua::message
