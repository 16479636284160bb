// ChooseOwnAddress of routes.h. Each address is given a class; the best class wins, and within it
// the default route's source, then IPv4, then what the kernel lists first.

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "os/routes.h"

namespace skua::os {
namespace {

// Best first.
enum class Reach : uint8_t {
  kOtherHosts,
  kBridgeWithoutUplink,
  kIpv4Link,
  kGuests,
  kThisHost,
  kNoCarrier,
  kIpv6Link,  // Its scope means nothing to the host that it is published to.
};

struct Candidate {
  auto Rank() const {
    // An address on "lo" may be a load balancer's, which many hosts share.
    const bool indirect = interface->loopback || interface->kind == "dummy";
    const bool tunnel = interface->kind == "tun" || interface->kind == "wireguard";
    const bool point_to_point = address->prefix_bits >= (address->host.is_ipv6() ? 126 : 30);
    const int directness = tunnel ? 3 : indirect ? 1 : point_to_point ? 2 : 0;
    return std::tuple(reach, address->host.is_ipv6(), !by_default, !by_routes, address->deprecated,
                      address->secondary, directness, address->label != interface->name);
  }

  std::string Text() const {
    return absl::StrCat(address->host.ToString(), " on ", address->label);
  }

  const Interface* interface;
  const OwnAddress* address;
  Reach reach;
  std::optional<DefaultRoute> by_default;
  bool by_routes = false;
};

Reach ReachOf(const Interface& interface, const OwnAddress& address, Family wanted, bool named) {
  if (address.host_scope) return Reach::kThisHost;
  if (address.link_scope && address.host.is_ipv6()) {
    return wanted == Family::kIpv6 && interface.running ? Reach::kGuests : Reach::kIpv6Link;
  }
  if (named) return address.link_scope ? Reach::kIpv4Link : Reach::kOtherHosts;
  if (!interface.running) return Reach::kNoCarrier;
  if (interface.for_guests == Interface::ForGuests::kByItsName) return Reach::kGuests;
  if (address.link_scope) return Reach::kIpv4Link;
  return interface.for_guests == Interface::ForGuests::kNo ? Reach::kOtherHosts
                                                           : Reach::kBridgeWithoutUplink;
}

std::vector<Candidate> ListCandidates(std::span<const Interface> interfaces, Family family,
                                      bool named) {
  std::vector<Candidate> candidates;
  for (const Interface& interface : interfaces) {
    for (const OwnAddress& address : interface.addresses) {
      if (!interface.up || address.tentative || !IsOfFamily(address.host, family)) continue;
      candidates.push_back({&interface, &address, ReachOf(interface, address, family, named)});
    }
  }
  return candidates;
}

// Returns whether one of the candidates is that route's source.
absl::StatusOr<bool> MarkDefaultSource(std::span<Candidate> candidates, Family family) {
  const auto could_be = [&](const Candidate& candidate) {
    const OwnAddress& address = *candidate.address;
    return FamilyOf(address.host) == family && !address.host_scope &&
           !(address.link_scope && family == Family::kIpv6);
  };
  if (std::ranges::none_of(candidates, could_be)) return false;
  const absl::StatusOr<std::optional<DefaultRoute>> found = FindDefaultRoute(family);
  if (!found.ok()) return found.status();
  const std::optional<DefaultRoute>& route = *found;
  if (!route) return false;
  auto source = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    return could_be(candidate) && candidate.address->host == route->route.source;
  });
  if (source == candidates.end()) return false;
  if (family == Family::kIpv6 && source->address->secondary) {
    // A temporary address would not outlast a long job.
    const auto lasting = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return !candidate.address->secondary && !candidate.address->deprecated &&
             candidate.address->host.SharesPrefix(source->address->host, 64);
    });
    if (lasting != candidates.end()) source = lasting;
  }
  source->by_default = route;
  source->reach = Reach::kOtherHosts;
  return true;
}

absl::Status ConsultRoutes(std::span<Candidate> candidates) {
  for (const Family family : {Family::kIpv4, Family::kIpv6}) {
    const absl::StatusOr<bool> marked = MarkDefaultSource(candidates, family);
    if (!marked.ok()) return marked.status();
    if (*marked && family == Family::kIpv4) return absl::OkStatus();
  }
  if (std::ranges::count(candidates, Reach::kOtherHosts, &Candidate::reach) < 2) {
    return absl::OkStatus();
  }
  const absl::StatusOr<std::vector<base::IpHost>> sources = ListRouteSources();
  if (!sources.ok()) return sources.status();
  for (Candidate& candidate : candidates) {
    candidate.by_routes = std::ranges::count(*sources, candidate.address->host) != 0;
  }
  return absl::OkStatus();
}

std::string Remark(const Candidate& candidate) {
  if (candidate.by_default) return " (the source of IPv6's default route)";
  if (candidate.reach == Reach::kNoCarrier) return " (no carrier)";
  if (candidate.address->link_scope) return " (link-local)";
  if (candidate.reach == Reach::kGuests) return " (for containers or guests)";
  if (candidate.reach == Reach::kBridgeWithoutUplink) return " (a bridge with no uplink)";
  return candidate.address->deprecated ? " (deprecated)" : "";
}

// `ranked` is best first.
void Justify(std::span<const Candidate> ranked, bool named, AddressChoice& choice) {
  constexpr size_t kMostNamed = 4;
  const Candidate& best = ranked.front();
  if (best.by_default) {
    choice.guess = best.by_default->sources_differ && !named;
    choice.reason = absl::StrCat(best.Text(), " is the source of the default route",
                                 choice.guess ? ", by the first of its next hops" : "");
    return;
  }
  choice.reason = best.Text() + Remark(best);
  if (named) {
    choice.guess = best.reach == Reach::kIpv6Link;
    absl::StrAppend(&choice.reason, " is the best address of that interface");
    return;
  }
  std::string rivals;
  size_t count = 0;
  for (const Candidate& other : ranked.subspan(1)) {
    const OwnAddress& address = *other.address;
    if (address.host_scope || address.secondary || (address.link_scope && address.host.is_ipv6()) ||
        (other.interface == best.interface && FamilyOf(address.host) != FamilyOf(choice.host))) {
      continue;
    }
    if (++count <= kMostNamed)
      absl::StrAppend(&rivals, count > 1 ? ", " : "", other.Text(), Remark(other));
  }
  if (count > kMostNamed) absl::StrAppend(&rivals, " and ", count - kMostNamed, " more");
  choice.guess = count != 0 || (best.reach != Reach::kOtherHosts && best.reach != Reach::kThisHost);
  if (count != 0) {
    absl::StrAppend(&choice.reason, best.by_routes ? ", which routes name as their source," : "",
                    " is preferred to ", rivals, ", since no default route decides");
  } else if (best.reach == Reach::kThisHost) {
    absl::StrAppend(&choice.reason,
                    " is all there is, so other hosts can be reached at most by "
                    "link-local addresses, for which name the device as udp:IFACE");
  } else {
    absl::StrAppend(&choice.reason, " is the only address that other hosts might reach");
  }
}

// An address on "lo" has no MTU of its own to speak of.
uint32_t MtuFor(const Candidate& best, std::span<const Interface> interfaces) {
  if (best.by_default) {
    const auto uplink =
        std::ranges::find(interfaces, best.by_default->route.interface, &Interface::index);
    if (uplink != interfaces.end()) return uplink->mtu;
  }
  if (!best.interface->loopback || best.address->host_scope) return best.interface->mtu;
  uint32_t widest = 0;
  for (const Interface& other : interfaces) {
    if (other.running && !other.loopback && other.for_guests == Interface::ForGuests::kNo) {
      widest = std::max(widest, other.mtu);
    }
  }
  return widest != 0 ? widest : best.interface->mtu;
}

absl::Status NoAddressError(std::span<const Interface> searched, Family family, bool named) {
  for (const Interface& interface : searched) {
    for (const OwnAddress& address : interface.addresses) {
      if (!interface.up || !address.tentative || !IsOfFamily(address.host, family)) continue;
      return absl::FailedPreconditionError(absl::StrCat(
          address.host.ToString(), " on ", interface.name,
          " is tentative: wait for duplicate address detection, or add the address with nodad"));
    }
  }
  const char* what = family == Family::kIpv6   ? "IPv6 address"
                     : family == Family::kIpv4 ? "IPv4 address"
                                               : "address";
  if (!named) {
    return absl::FailedPreconditionError(absl::StrCat("no interface is up with an ", what,
                                                      "; for loopback, run: ip link set lo up"));
  }
  const std::string& name = searched.front().name;
  return absl::FailedPreconditionError(absl::StrCat(
      "interface ", name, " has no ", what, "; run: ip address add ADDRESS/PREFIX dev ", name));
}

}  // namespace

absl::StatusOr<AddressChoice> ChooseOwnAddress(std::span<const Interface> interfaces, Family family,
                                               std::string_view interface) {
  const bool named = !interface.empty();
  std::span<const Interface> searched = interfaces;
  absl::StatusOr<Interface> only;
  if (named) {
    only = FindInterface(interfaces, interface);
    if (!only.ok()) return only.status();
    searched = {&*only, 1};
  }
  std::vector<Candidate> candidates = ListCandidates(searched, family, named);
  if (candidates.empty()) return NoAddressError(searched, family, named);
  if (absl::Status consulted = ConsultRoutes(candidates); !consulted.ok()) return consulted;
  std::ranges::stable_sort(candidates, {}, &Candidate::Rank);

  const Candidate& best = candidates.front();
  AddressChoice choice{.host = best.address->host,
                       .prefix_bits = best.address->prefix_bits,
                       .interface = best.interface->name,
                       .mtu = named ? best.interface->mtu : MtuFor(best, interfaces)};
  Justify(candidates, named, choice);
  return choice;
}

absl::StatusOr<AddressChoice> ChooseOwnAddress(Family family, std::string_view interface) {
  const absl::StatusOr<std::vector<Interface>> interfaces = ListInterfaces();
  if (!interfaces.ok()) return interfaces.status();
  return ChooseOwnAddress(*interfaces, family, interface);
}

}  // namespace skua::os
