// Finds one link's way for a datagram: the host to send from, the next hop, and the header.
//
// The way is remembered for as long as the device says, or until Forget.

#ifndef SKUA_DRIVERS_DPDK_ROUTER_H_
#define SKUA_DRIVERS_DPDK_ROUTER_H_

#include <optional>

#include "base/clock_time.h"
#include "base/host_cache.h"
#include "dpdk/bindings.h"
#include "dpdk/control_plane.h"
#include "dpdk/device.h"
#include "dpdk/route_cache.h"
#include "link/link.h"

namespace skua::dpdk {

class Router {
 public:
  using Way = RouteCache::Entry;

  Router(Device& device, const Bindings& bindings, ControlPlane& control, base::HostCache& hosts)
      : bindings_(bindings), device_(device), control_(control), hosts_(hosts) {}

  // Null unless the frame's hint is right.
  [[gnu::always_inline]] const Way* Follow(const link::Outgoing& frame, base::Time now) {
    return routes_.Follow(HintOf(frame), KeyOf(frame), now);
  }

  // Needs `queue` locked, on which it may ask for a neighbour. Valid until the next call.
  const Way& Find(const link::Outgoing& frame, Queue& queue, base::Time now) {
    const Way* way = Follow(frame, now);
    return way != nullptr ? *way : Search(frame, queue, now);
  }

  // For a way that is not of kind kNone or kNoSource.
  const base::IpHost& SourceOf(const Way& way) const {
    return bindings_.interface().addresses[way.source].host;
  }

  // As in link::Link.
  Address SourceFor(uint16_t port, Address destination) const;

  // For when the bindings have a new epoch.
  void Forget() { routes_.Clear(); }

 private:
  link::RouteHint& HintOf(const link::Outgoing& frame) {
    return frame.route != nullptr ? *frame.route : spare_hint_;
  }

  // A source host has no port, which leaves room for the tag.
  RouteCache::Key KeyOf(const link::Outgoing& frame) const {
    return {frame.destination.key() >> 16U,
            frame.source_host.key() | bindings_.tag(frame.source_port)};
  }

  const Way& Search(const link::Outgoing& frame, Queue& queue, base::Time now);
  std::optional<base::IpHost> ChooseSource(const link::Outgoing& frame,
                                           const base::IpHost& destination, base::Time now) const;

  RouteCache routes_;
  link::RouteHint spare_hint_;  // For callers that keep none.
  const Bindings& bindings_;
  Device& device_;
  ControlPlane& control_;
  base::HostCache& hosts_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_ROUTER_H_
