#include "os/address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace skua::os {
namespace {

uint32_t HostOf(const sockaddr* address) {
  return FromSocketAddress(*reinterpret_cast<const sockaddr_in*>(address)).ipv4();
}

// Empty if there is none. The kernel lists routes to one destination best first.
std::string DefaultRouteInterface() {
  std::ifstream routes("/proc/thread-self/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::istringstream fields(line);
    std::string interface;
    std::string destination;
    std::string mask;
    fields >> interface >> destination;
    for (int column = 2; column <= 7; ++column) fields >> mask;
    if (destination == "00000000" && mask == "00000000") return interface;
  }
  return {};
}

absl::StatusOr<InterfaceAddress> DefaultAddress(const std::vector<InterfaceAddress>& addresses) {
  const std::string routed = DefaultRouteInterface();
  const auto rank = [&](const InterfaceAddress& address) {
    if (!address.up) return 0;
    if (address.interface == routed) return 4;
    if (address.loopback) return 2;
    return address.running ? 3 : 1;
  };
  const auto best = std::ranges::max_element(addresses, {}, rank);
  if (best == addresses.end() || !best->up) {
    return absl::FailedPreconditionError(
        "no interface is up with an IPv4 address; for loopback, run: ip link set lo up");
  }
  return *best;
}

}  // namespace

std::string HostToString(uint32_t host) {
  const std::string text = Address::FromIpv4(host, 0).ToString();
  return text.substr(0, text.find(':'));
}

std::vector<InterfaceAddress> ListInterfaceAddresses() {
  std::vector<InterfaceAddress> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  const absl::Cleanup free_list = [list] { freeifaddrs(list); };
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    addresses.push_back({.interface = entry->ifa_name,
                         .host = HostOf(entry->ifa_addr),
                         .netmask = HostOf(entry->ifa_netmask),
                         .up = (entry->ifa_flags & IFF_UP) != 0,
                         .running = (entry->ifa_flags & IFF_RUNNING) != 0,
                         .loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return addresses;
}

absl::StatusOr<InterfaceAddress> FindInterfaceAddress(std::string_view name) {
  const std::vector<InterfaceAddress> addresses = ListInterfaceAddresses();
  if (name.empty()) return DefaultAddress(addresses);
  const std::string wanted(name);
  const auto found = std::ranges::find(addresses, wanted, &InterfaceAddress::interface);
  if (found != addresses.end()) {
    if (found->up) return *found;
    return absl::FailedPreconditionError(
        absl::StrCat("interface ", wanted, " is down; run: ip link set ", wanted, " up"));
  }
  if (if_nametoindex(wanted.c_str()) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("interface ", wanted, " has no IPv4 address; run: ip address add ",
                     "A.B.C.D/PREFIX dev ", wanted, " && ip link set ", wanted, " up"));
  }
  std::string message =
      absl::StrCat("no interface is named \"", wanted, "\"; with IPv4 there are:");
  for (const InterfaceAddress& address : addresses)
    absl::StrAppend(&message, " ", address.interface);
  return absl::NotFoundError(message);
}

}  // namespace skua::os
