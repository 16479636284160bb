#include "dpdk/router.h"

#include <algorithm>
#include <memory>

namespace skua::dpdk {
namespace {

void PrepareHeader(const net::Interface& interface, const net::Mac& next_hop,
                   const base::IpHost& source, const base::IpHost& destination, Router::Way& way) {
  const uint32_t below = interface.MaxDatagramBytes(destination.is_ipv6()) + 1;
  if (destination.is_ipv6()) {
    way.header.ipv6 = net::Ipv6HeaderTemplate(interface, next_hop, source, destination);
    way.ipv6_below = below;
  } else {
    std::construct_at(&way.header.ipv4, interface, next_hop, source, destination);
    way.ipv4_below = below;
  }
}

}  // namespace

const Router::Way& Router::Search(const link::Outgoing& frame, Queue& queue, base::Time now) {
  link::RouteHint& hint = HintOf(frame);
  Way way{.key = KeyOf(frame)};
  if (const Way* known = routes_.Find(hint, way.key, now)) return *known;
  const std::optional<base::IpHost> dialled = hosts_.Find(frame.destination);
  if (!dialled) return routes_.Store(hint, way);

  const net::Interface& interface = bindings_.interface();
  const uint32_t twin = device_.traits().twin_host;
  way.maybe_local = dialled->is_loopback() || (twin == 0 && interface.Owns(*dialled));
  // An unscoped link-local host can only be on this link.
  base::IpHost destination = dialled->scope() != 0
                                 ? *dialled
                                 : base::IpHost::FromIpv6(&dialled->octets(), interface.scope);
  if (twin != 0 && way.maybe_local && !dialled->is_ipv6()) {
    destination = base::IpHost::FromIpv4(twin);
  }

  Route route;
  const std::optional<base::IpHost> source = ChooseSource(frame, destination, now);
  if (!source) {
    route.kind = Route::Kind::kNoSource;
  } else {
    way.source = std::ranges::find(interface.addresses, *source, &net::OwnAddress::host) -
                 interface.addresses.begin();
    if (way.maybe_local && device_.traits().kernel_interface != 0) {
      route.kind = Route::Kind::kKernel;
    } else if (way.maybe_local == (twin != 0)) {
      route = device_.FindRoute(*source, destination, now);
    }
    if (route.ask_for) control_.AskFor(queue, *source, *route.ask_for, now);
    if (route.kind == Route::Kind::kWire) {
      PrepareHeader(interface, route.next_hop, *source, destination, way);
    }
  }
  way.kind = route.kind;
  if (route.kind != Route::Kind::kUnresolved) way.expires = now + route.lifetime;
  return routes_.Store(hint, way);
}

Address Router::SourceFor(uint16_t port, Address destination) const {
  const base::IpHost* bound = bindings_.HostOf(bindings_.tag(port));
  std::optional<base::IpHost> source = bound != nullptr ? std::optional(*bound) : std::nullopt;
  if (device_.traits().twin_host == 0) {
    const std::optional<base::IpHost> far = hosts_.Find(destination);
    if (far) source = ChooseSource({.source_port = port}, *far, base::Time());
  }
  const Address own =
      source ? hosts_.table().Name(*source, 0) : bindings_.Preferred(destination.is_ipv6());
  return own.is_ipv6() == destination.is_ipv6() ? own : Address();
}

// The result is one of the interface's addresses, of the destination's family.
std::optional<base::IpHost> Router::ChooseSource(const link::Outgoing& frame,
                                                 const base::IpHost& destination,
                                                 base::Time now) const {
  const net::Interface& interface = bindings_.interface();
  if (device_.traits().twin_host != 0) return interface.SourceFor(destination);
  const auto serves = [&](const base::IpHost& host) {
    return host.is_ipv6() == destination.is_ipv6() && interface.Owns(host);
  };
  if (const base::IpHost* bound = bindings_.HostOf(bindings_.tag(frame.source_port))) {
    return serves(*bound) ? std::optional(*bound) : std::nullopt;
  }
  if (const auto asked = bindings_.FindOwn(frame.source_host); asked && serves(*asked))
    return asked;
  if (serves(destination)) return destination;
  if (std::ranges::count(interface.addresses, destination.is_ipv6(),
                         [](const net::OwnAddress& own) { return own.host.is_ipv6(); }) < 2) {
    return interface.SourceFor(destination);
  }
  if (const auto routed = device_.SourceOfRoute(destination, now); routed && serves(*routed)) {
    return routed;
  }
  return interface.SourceFor(destination);
}

}  // namespace skua::dpdk
