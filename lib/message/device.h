// One link as an engine uses it: its burst of arrivals, its outbox and the ports bound on it.

#ifndef SKUA_MESSAGE_DEVICE_H_
#define SKUA_MESSAGE_DEVICE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "base/likely.h"
#include "base/pointer_table.h"
#include "link/link.h"
#include "packet/diagnosis.h"
#include "packet/outbox.h"

namespace skua::message {

// Whatever is bound to a port.
class PortOwner {
 public:
  // A run of datagrams for its port, valid during the call.
  virtual void OnFrames(std::span<const link::Incoming> frames, base::Time now) = 0;

  // Comes before that if the worker has more peers than its caches hold, to ask for their memory.
  virtual void Prefetch(const link::Incoming& /*frame*/) const {}

  virtual void OnTrouble(const link::Trouble& /*trouble*/, base::Time /*now*/) {}

  // Why `peer`, which is still being tried, does not answer, if it has heard of a reason.
  virtual std::optional<packet::Diagnosis> Diagnose(Address /*peer*/) const { return std::nullopt; }

  // OnFrames for a burst of one.
  virtual void OnFrame(const link::Incoming& frame, base::Time now);

 protected:
  ~PortOwner() = default;

 private:
  friend class Device;

  uint16_t bound_port_ = 0;
};

class Device {
 public:
  Device(std::unique_ptr<link::Link> link, uint64_t host_id, base::Counters& counters);

  link::Link& link() { return *link_; }
  link::Link& own_link() { return *own_link_; }  // Whether or not it is diverted.
  packet::Outbox& outbox() { return outbox_; }
  const packet::Outbox& outbox() const { return outbox_; }
  base::Counters& counters() { return counters_; }
  uint64_t host_id() const { return host_id_; }  // As in packet::Egress.

  // Devices that are further rails of this one, and that only its endpoints use.
  std::span<Device* const> further_rails() const { return further_rails_; }
  void AddRail(Device& rail) { further_rails_.push_back(&rail); }

  // Sends every call through `wrapper`, which passes it on to the link. Null ends that.
  void Divert(link::Link* wrapper) {
    link_ = wrapper != nullptr ? wrapper : own_link_.get();
    outbox_.Divert(*link_);
  }

  // An owner has one port at a time.
  absl::StatusOr<Address> Bind(Address wanted, PortOwner& owner,
                               const link::Share* share = nullptr);
  void Unbind(uint16_t port);

  // Takes up to `budget` frames from the link, and returns how many.
  size_t Gather(base::Time now, size_t budget) {
    wanted_ = std::min(budget, burst_);
    return gathered_ = link_->Receive(now, {frames_.data(), wanted_});
  }

  // Whether the last Gather emptied the link's queue.
  size_t gathered() const { return gathered_; }
  bool drained() const { return gathered_ < wanted_; }

  // Hands the gathered frames, of which there are `count`, to their ports' owners. `peers` is the
  // number that the worker has.
  void Dispatch(size_t count, const size_t& peers, base::Time now) {
    PortOwner* owner = count == 1 ? owners_.Find(frames_[0].port) : nullptr;
    if (owner == nullptr) {
      if (count != 0) DispatchRuns(peers, now);
      return;
    }
    base::Counters& counters = counters_;
    counters.Add(base::Count::kLinkFramesReceived);
    counters.Add(base::Count::kLinkBytesReceived, frames_[0].payload.size());
    owner->OnFrame(frames_[0], now);
  }

  void DispatchRuns(size_t peers, base::Time now);  // The same, by runs for one port.

  // Hands what the link has heard of undelivered frames to their ports' owners.
  void DispatchTroubles(base::Time now);
  std::optional<packet::Diagnosis> Diagnose(Address peer) const;

  void CheckInvariants() const;

 private:
  static uint64_t PortOf(const PortOwner& owner) { return owner.bound_port_; }

  std::unique_ptr<link::Link> own_link_;
  link::Link* link_;
  base::Counters& counters_;
  size_t burst_;
  size_t wanted_ = 1;
  size_t gathered_ = 0;
  base::PointerTable<PortOwner, &PortOf, &base::AsItIs> owners_;
  packet::Outbox outbox_;
  std::array<link::Incoming, link::kMaxBurst> frames_{};
  const uint64_t host_id_;
  std::vector<Device*> further_rails_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_DEVICE_H_
