#include "os/interfaces.h"

#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "os/netlink.h"

namespace skua::os {
namespace {

// How container runtimes, their network plugins and hypervisors begin the names of what they make.
constexpr auto kGuestNames = std::to_array<std::string_view>(
    {"docker", "br-", "cni", "virbr", "lxcbr", "lxdbr", "incusbr", "podman", "flannel", "cali",
     "cilium_", "kube-", "weave", "vxlan.calico", "tunl", "nodelocaldns", "vboxnet", "vmnet"});

// Ports of these kinds do not make a bridge the way to other hosts.
constexpr auto kGuestPortKinds =
    std::to_array<std::string_view>({"veth", "tun", "dummy", "netkit", "vxlan", "geneve"});

Interface ReadInterface(const NetlinkMessage& message) {
  constexpr uint32_t kLowerUp = 1U << 16U;  // IFF_RUNNING follows it by up to a second.
  const auto header = message.header<ifinfomsg>();
  const Attributes attributes = message.attributes<ifinfomsg>();
  return {.name = attributes.Text(IFLA_IFNAME),
          .index = static_cast<uint32_t>(header.ifi_index),
          .mtu = attributes.Number(IFLA_MTU).value_or(0),
          .kind = Attributes(attributes.Find(IFLA_LINKINFO)).Text(IFLA_INFO_KIND),
          .master = attributes.Number(IFLA_MASTER).value_or(0),
          .up = (header.ifi_flags & IFF_UP) != 0,
          .running = (header.ifi_flags & (IFF_RUNNING | kLowerUp)) != 0,
          .loopback = (header.ifi_flags & IFF_LOOPBACK) != 0};
}

void AddAddress(const NetlinkMessage& message, std::span<Interface> interfaces) {
  const auto header = message.header<ifaddrmsg>();
  if (header.ifa_family != AF_INET && header.ifa_family != AF_INET6) return;
  const Attributes attributes = message.attributes<ifaddrmsg>();
  // Where there are both, IFA_ADDRESS is the far end of a point-to-point link.
  std::optional<base::IpHost> host = attributes.Host(IFA_LOCAL, header.ifa_index);
  if (!host) host = attributes.Host(IFA_ADDRESS, header.ifa_index);
  const auto owner = std::ranges::lower_bound(interfaces, header.ifa_index, {}, &Interface::index);
  if (!host || owner == interfaces.end() || owner->index != header.ifa_index) return;
  const auto has = [&](uint32_t flag) { return (header.ifa_flags & flag) != 0; };
  const std::string label = attributes.Text(IFA_LABEL);
  owner->addresses.push_back(
      {.host = *host,
       .prefix_bits = header.ifa_prefixlen,
       .label = label.empty() ? owner->name : label,
       .on_loopback = owner->loopback,
       .host_scope = header.ifa_scope >= RT_SCOPE_HOST || host->is_loopback(),
       .link_scope = header.ifa_scope == RT_SCOPE_LINK || host->is_link_local(),
       .secondary = has(IFA_F_SECONDARY),
       .deprecated = has(IFA_F_DEPRECATED),
       .tentative = has(IFA_F_DADFAILED) || (has(IFA_F_TENTATIVE) && !has(IFA_F_OPTIMISTIC))});
}

Interface::ForGuests JudgePurpose(const Interface& interface, std::span<const Interface> all) {
  const bool bridge = interface.kind == "bridge";
  const auto is_uplink = [&](const Interface& port) {
    return port.master == interface.index && std::ranges::count(kGuestPortKinds, port.kind) == 0;
  };
  if (bridge && std::ranges::any_of(all, is_uplink)) return Interface::ForGuests::kNo;
  // Open vSwitch does not tell its ports here, and its "br-ex" is the uplink.
  if (!bridge && interface.name.starts_with("br-")) return Interface::ForGuests::kNo;
  const auto begins = [&](std::string_view start) { return interface.name.starts_with(start); };
  if (std::ranges::any_of(kGuestNames, begins)) return Interface::ForGuests::kByItsName;
  return bridge ? Interface::ForGuests::kByItsPorts : Interface::ForGuests::kNo;
}

}  // namespace

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  const auto links =
      ListKernelTable(RTM_GETLINK, NetlinkMessage::Of(ifinfomsg{}), "list the interfaces");
  if (!links.ok()) return links.status();
  const auto addresses =
      ListKernelTable(RTM_GETADDR, NetlinkMessage::Of(ifaddrmsg{}), "list this host's addresses");
  if (!addresses.ok()) return addresses.status();

  std::vector<Interface> interfaces;
  for (const NetlinkMessage& message : *links) interfaces.push_back(ReadInterface(message));
  std::ranges::sort(interfaces, {}, &Interface::index);
  for (const NetlinkMessage& message : *addresses) AddAddress(message, interfaces);
  for (Interface& interface : interfaces)
    interface.for_guests = JudgePurpose(interface, interfaces);
  return interfaces;
}

absl::StatusOr<Interface> FindInterface(std::span<const Interface> interfaces,
                                        std::string_view name) {
  const auto has_label = [&](const OwnAddress& address) { return address.label == name; };
  std::string others;
  for (Interface interface : interfaces) {
    if (interface.name != name) {
      if (!interface.addresses.empty()) absl::StrAppend(&others, " ", interface.name);
      std::erase_if(interface.addresses, std::not_fn(has_label));
      if (interface.addresses.empty()) continue;
    }
    if (interface.up) return interface;
    const std::string& down = interface.name;
    const char* also = interface.addresses.empty() ? " and has no address" : "";
    return absl::FailedPreconditionError(
        absl::StrCat("interface ", down, " is down", also, "; run: ip link set ", down, " up"));
  }
  return absl::NotFoundError(absl::StrCat("no interface is named \"", std::string(name),
                                          "\"; with an address there are:", others));
}

const Interface* FindOwner(std::span<const Interface> interfaces, const base::IpHost& host) {
  const Interface* by_subnet = nullptr;
  for (const Interface& interface : interfaces) {
    for (const OwnAddress& address : interface.addresses) {
      if (address.host == host && interface.up) return &interface;
      if (address.Owns(host)) by_subnet = &interface;
    }
  }
  return by_subnet;
}

}  // namespace skua::os
