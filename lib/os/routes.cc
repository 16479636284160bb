#include "os/routes.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "os/netlink.h"
#include "os/system_error.h"

namespace skua::os {
namespace {

// The kernel cannot be asked for "the default route" under its rules, only for the route to some
// host. These are reserved for documentation, so one of them is sure to have no route of its own.
constexpr std::array kFarIpv4 = {"203.0.113.77", "198.51.100.77", "192.0.2.77"};
constexpr std::array kFarIpv6 = {"2001:db8:5c0a::77", "3fff:5c0a::77", "2001:2::77"};

// With RTM_F_FIB_MATCH, the answer is the table's entry and not the path chosen from it.
absl::StatusOr<NetlinkMessage> LookUp(const base::IpHost& destination, const RouteLimits& limits,
                                      uint32_t flags) {
  const uint8_t bits = destination.is_ipv6() ? 128 : 32;
  const bool has_source = limits.source && FamilyOf(*limits.source) == FamilyOf(destination);
  NetlinkMessage question = NetlinkMessage::Of(
      rtmsg{.rtm_family = static_cast<uint8_t>(destination.is_ipv6() ? AF_INET6 : AF_INET),
            .rtm_dst_len = bits,
            .rtm_src_len = has_source ? bits : uint8_t{0},
            .rtm_flags = flags});
  question.Add(RTA_DST, destination);
  if (has_source) question.Add(RTA_SRC, *limits.source);
  const uint32_t interface = destination.scope() != 0 ? destination.scope() : limits.interface;
  if (interface != 0) question.Add(RTA_OIF, interface);

  const std::string action = "look up a route";
  const absl::StatusOr<NetlinkAnswer> answer = AskKernel(RTM_GETROUTE, question, action);
  if (!answer.ok()) return answer.status();
  if (!answer->messages.empty()) return answer->messages.front();
  switch (answer->refusal) {
    case EACCES:  // A "prohibit" route.
    case EINVAL:  // A "blackhole" route.
      return absl::NotFoundError("a route forbids sending to " + destination.ToString());
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENODEV:
    case EOPNOTSUPP:  // The kernel has no IPv6.
    case EAFNOSUPPORT:
      return absl::NotFoundError("no route to " + destination.ToString());
    default:
      return SystemError(action, answer->refusal != 0 ? answer->refusal : ENODATA);
  }
}

// The interfaces of a multipath route's next hops that have a carrier.
std::vector<uint32_t> LiveNextHops(base::Bytes hops) {
  std::vector<uint32_t> interfaces;
  while (hops.size() >= sizeof(rtnexthop)) {
    const auto hop = base::Load<rtnexthop>(hops.data());
    if (hop.rtnh_len < sizeof hop) break;
    if ((hop.rtnh_flags & (RTNH_F_DEAD | RTNH_F_LINKDOWN)) == 0) {
      interfaces.push_back(hop.rtnh_ifindex);
    }
    hops = hops.subspan(std::min<size_t>(RTNH_ALIGN(hop.rtnh_len), hops.size()));
  }
  return interfaces;
}

// The kernel would pick a next hop by a hash that differs from boot to boot.
absl::StatusOr<std::optional<DefaultRoute>> FollowNextHops(const base::IpHost& far,
                                                           const NetlinkMessage& entry) {
  std::vector<uint32_t> hops = LiveNextHops(entry.attributes<rtmsg>().Find(RTA_MULTIPATH));
  if (hops.empty()) hops.push_back(0);
  std::optional<DefaultRoute> found;
  for (const uint32_t interface : hops) {
    const absl::StatusOr<Route> route = FindRoute(far, {.interface = interface});
    if (absl::IsNotFound(route.status())) continue;
    if (!route.ok()) return route.status();
    if (!found) found = DefaultRoute{*route};
    found->sources_differ |= route->source != found->route.source;
  }
  return found;
}

}  // namespace

absl::StatusOr<Route> FindRoute(const base::IpHost& destination, const RouteLimits& limits) {
  const absl::StatusOr<NetlinkMessage> answer = LookUp(destination, limits, 0);
  if (!answer.ok()) return answer.status();
  const Attributes attributes = answer->attributes<rtmsg>();
  const uint32_t interface = attributes.Number(RTA_OIF).value_or(0);
  // A link-local address of this host is reached through "lo", but keeps its own scope.
  const uint32_t scope = destination.scope() != 0 ? destination.scope() : interface;
  Route route{.source = attributes.Host(RTA_SRC, scope),
              .gateway = attributes.Host(RTA_GATEWAY, interface),
              .interface = interface,
              .mtu = Attributes(attributes.Find(RTA_METRICS)).Number(RTAX_MTU).value_or(0),
              .local = answer->header<rtmsg>().rtm_type == RTN_LOCAL};
  if (!route.source || route.source->is_wildcard()) {
    route.source = attributes.Host(RTA_PREFSRC, scope);
  }
  if (const base::Bytes via = attributes.Find(RTA_VIA); via.size() > sizeof(sa_family_t)) {
    route.gateway = HostFromBytes(via.subspan(sizeof(sa_family_t)), interface);
  }
  return route;
}

absl::StatusOr<std::optional<DefaultRoute>> FindDefaultRoute(Family family) {
  // A VPN covers the default route with two halves, and 2000::/3 is all of global IPv6.
  const int longest_prefix = family == Family::kIpv6 ? 3 : 1;
  for (const char* text : family == Family::kIpv6 ? kFarIpv6 : kFarIpv4) {
    const base::IpHost far = base::IpHost::Parse(text).value_or(base::IpHost());
    const absl::StatusOr<NetlinkMessage> entry = LookUp(far, {}, RTM_F_FIB_MATCH);
    if (absl::IsNotFound(entry.status())) continue;
    if (!entry.ok()) return entry.status();
    const auto header = entry->header<rtmsg>();
    if (header.rtm_type == RTN_UNICAST && header.rtm_dst_len <= longest_prefix) {
      return FollowNextHops(far, *entry);
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<base::IpHost>> ListRouteSources() {
  constexpr size_t kMostRoutes = 4096;  // A host that speaks BGP may have a million.
  const auto routes =
      ListKernelTable(RTM_GETROUTE, NetlinkMessage::Of(rtmsg{}), "list the routes", kMostRoutes);
  if (!routes.ok()) return routes.status();
  std::vector<base::IpHost> sources;
  for (const NetlinkMessage& route : *routes) {
    const Attributes attributes = route.attributes<rtmsg>();
    const auto has = [&](uint16_t type) { return !attributes.Find(type).empty(); };
    const std::optional<base::IpHost> source = attributes.Host(RTA_PREFSRC, 0);
    if (source && (has(RTA_GATEWAY) || has(RTA_VIA) || has(RTA_MULTIPATH) || has(RTA_NH_ID)) &&
        std::ranges::count(sources, *source) == 0) {
      sources.push_back(*source);
    }
  }
  return sources;
}

}  // namespace skua::os
