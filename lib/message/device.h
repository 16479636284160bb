// One link as an engine uses it: its burst of arrivals, its outbox and the ports bound on it.

#ifndef SKUA_MESSAGE_DEVICE_H_
#define SKUA_MESSAGE_DEVICE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "base/hash_table.h"
#include "link/link.h"
#include "packet/outbox.h"

namespace skua::message {

// Whatever is bound to a port.
class PortOwner {
 public:
  // A run of datagrams for its port, valid during the call.
  virtual void OnFrames(std::span<const link::Incoming> frames, base::Time now) = 0;

 protected:
  ~PortOwner() = default;
};

class Device {
 public:
  Device(std::unique_ptr<link::Link> link, base::Counters& counters);

  link::Link& link() { return *link_; }
  packet::Outbox& outbox() { return outbox_; }
  base::Counters& counters() { return counters_; }

  // Sends every call through `wrapper`, which passes it on to the link. Null ends that.
  void Divert(link::Link* wrapper) {
    link_ = wrapper != nullptr ? wrapper : own_link_.get();
    outbox_.Divert(*link_);
  }

  absl::StatusOr<Address> Bind(Address wanted, PortOwner& owner);
  void Unbind(uint16_t port);

  // Takes up to `budget` frames from the link, and returns how many.
  size_t Gather(base::Time now, size_t budget) {
    const size_t wanted = std::min(budget, burst_);
    gathered_ = link_->Receive(now, std::span(frames_).first(wanted));
    drained_ = gathered_ < wanted;
    return gathered_;
  }

  size_t gathered() const { return gathered_; }

  // Whether the last Gather emptied the link's queue.
  bool drained() const { return drained_; }

  // Hands the gathered frames to their ports' owners.
  void Dispatch(base::Time now) {
    if (gathered_ != 0) DispatchGathered(now);
  }

 private:
  void DispatchGathered(base::Time now);

  std::unique_ptr<link::Link> own_link_;
  link::Link* link_;
  base::Counters& counters_;
  size_t burst_;
  size_t gathered_ = 0;
  bool drained_ = true;
  uint16_t recent_port_ = 0;
  PortOwner* recent_owner_ = nullptr;
  base::HashMap<uint16_t, PortOwner*> owners_;
  packet::Outbox outbox_;
  std::array<link::Incoming, link::kMaxBurst> frames_{};
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_DEVICE_H_
