#include "verbs/own_hosts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "os/routes.h"

namespace skua::verbs {
namespace {

using Interfaces = std::span<const os::Interface>;

base::IpHost HostOf(const ibv_gid_entry& gid) {
  return base::IpHost::FromIpv6(gid.gid.raw, gid.ndev_ifindex);
}

// A link-local `wanted` with no scope is that of any interface.
bool IsWanted(const base::IpHost& host, const base::IpHost& wanted) {
  return wanted.scope() == 0 ? host.octets() == wanted.octets() : host == wanted;
}

absl::StatusOr<std::vector<OwnHost>> FromRoceGids(const PortAddresses& port,
                                                  const HostOptions& options,
                                                  Interfaces interfaces) {
  std::vector<OwnHost> hosts;
  for (const ibv_gid_type version : {IBV_GID_TYPE_ROCE_V2, IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_IB}) {
    for (const ibv_gid_entry& gid : port.gids) {
      const base::IpHost host = HostOf(gid);
      if (gid.gid_type != version || (options.ip && !IsWanted(host, *options.ip))) continue;
      // A port has a GID made of its MAC address even if the kernel has no such IPv6 address.
      const os::Interface* owner = os::FindOwner(interfaces, host);
      if (owner == nullptr || std::ranges::count(hosts, host, &OwnHost::host) != 0) continue;
      const auto address = std::ranges::find_if(
          owner->addresses, [&](const os::OwnAddress& own) { return own.Owns(host); });
      hosts.push_back({host, owner->index, address->prefix_bits, gid});
    }
    if (!hosts.empty()) return hosts;
  }
  return absl::NotFoundError(
      absl::StrCat("port ", port.port, " has no GID for ",
                   options.ip ? options.ip->ToString() : "an IP address", "; give its interface ",
                   options.ip ? "that address" : "one", ", or choose a GID with gid=INDEX"));
}

absl::StatusOr<std::vector<OwnHost>> WithOneGid(const PortAddresses& port,
                                                const HostOptions& options, Interfaces interfaces) {
  const uint32_t index = options.gid.value_or(0);
  const auto gid = std::ranges::find(port.gids, index, &ibv_gid_entry::gid_index);
  if (gid == port.gids.end()) {
    return absl::NotFoundError(
        absl::StrCat("port ", port.port, " has no GID ", index, "; ibv_devinfo -v lists them"));
  }
  std::optional<base::IpHost> only = options.ip;
  if (!only && !HostOf(*gid).is_ipv6()) only = HostOf(*gid);
  std::vector<OwnHost> hosts;
  for (const os::Interface& interface : interfaces) {
    const bool on_port = interface.index == gid->ndev_ifindex ||
                         std::ranges::count(port.ipoib_interfaces, interface.index) != 0;
    for (const os::OwnAddress& address : interface.addresses) {
      if (only ? IsWanted(address.host, *only) : on_port) {
        hosts.push_back({address.host, interface.index, address.prefix_bits, *gid});
      } else if (only && address.Owns(*only)) {
        hosts.push_back({*only, interface.index, address.prefix_bits, *gid});
      }
      if (only && !hosts.empty()) return hosts;
    }
  }
  if (!hosts.empty()) return hosts;
  if (only) return absl::InvalidArgumentError(only->ToString() + " is not an address of this host");
  return absl::FailedPreconditionError(
      absl::StrCat("port ", port.port, " has no interface with an IP address; give it one, or ",
                   "name any address of this host that peers can reach with ip=ADDRESS"));
}

// The order of the GIDs picks an interface, and the usual rules one of its addresses.
absl::Status PutBestFirst(std::vector<OwnHost>& hosts, Interfaces interfaces) {
  std::ranges::stable_sort(hosts, {}, [](const OwnHost& own) {
    return std::pair(own.host.is_link_local(), own.host.is_ipv6());
  });
  for (const os::Family family : {os::Family::kIpv4, os::Family::kIpv6}) {
    const auto is_rival = [&](const OwnHost& own) { return os::FamilyOf(own.host) == family; };
    if (std::ranges::count_if(hosts, is_rival) < 2) continue;
    const auto first = std::ranges::find_if(hosts, is_rival);
    const auto interface = std::ranges::find(interfaces, first->interface, &os::Interface::index);
    const auto choice = os::ChooseOwnAddress(interfaces, family, interface->name);
    // One that is down, or whose addresses are all tentative, leaves the order as it is.
    if (absl::IsResourceExhausted(choice.status())) return choice.status();
    if (!choice.ok() || choice->host.is_link_local()) continue;
    const auto best = std::ranges::find(hosts, choice->host, &OwnHost::host);
    if (best != hosts.end()) std::iter_swap(first, best);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<OwnHost>> ListOwnHosts(const PortAddresses& port,
                                                  const HostOptions& options,
                                                  std::span<const os::Interface> interfaces) {
  absl::StatusOr<std::vector<OwnHost>> hosts = port.roce && !options.gid
                                                   ? FromRoceGids(port, options, interfaces)
                                                   : WithOneGid(port, options, interfaces);
  if (!hosts.ok()) return hosts;
  if (absl::Status sorted = PutBestFirst(*hosts, interfaces); !sorted.ok()) return sorted;
  return hosts;
}

}  // namespace skua::verbs
