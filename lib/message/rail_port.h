// An endpoint's port on one of its further rails. Peers learn its address within their connections.

#ifndef SKUA_MESSAGE_RAIL_PORT_H_
#define SKUA_MESSAGE_RAIL_PORT_H_

#include <skua/address.h>

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "base/host_table.h"
#include "message/device.h"
#include "packet/port.h"

namespace skua::message {

class RailPort final : private PortOwner {
 public:
  // `first` is bound, and outlives it.
  RailPort(packet::Port& first, Device& device)
      : first_(first),
        device_(device),
        index_(first.rails()),
        egress_(first.AddRail(device.outbox())) {}
  RailPort(const RailPort&) = delete;
  RailPort& operator=(const RailPort&) = delete;
  ~RailPort() {
    if (!egress_.address().empty()) device_.Unbind(egress_.address().port());
  }

  // It has the first rail's number if that is free, so that one rule of a firewall serves both.
  absl::Status Bind() {
    const Address any = first_.address().is_ipv6() ? base::kAnyIpv6 : Address();
    absl::StatusOr<Address> bound = device_.Bind(any.WithPort(first_.address().port()), *this);
    if (!bound.ok()) bound = device_.Bind(any, *this);
    if (bound.ok()) egress_.set_address(any, *bound);
    return bound.status();
  }

  Address address() const { return egress_.address(); }

 private:
  void OnFrames(std::span<const link::Incoming> frames, base::Time now) override {
    for (const link::Incoming& frame : frames) first_.ReceiveOnRail(frame, index_, now);
  }

  packet::Port& first_;
  Device& device_;
  const size_t index_;
  packet::Egress& egress_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RAIL_PORT_H_
