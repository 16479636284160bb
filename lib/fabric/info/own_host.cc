#include "fabric/info/own_host.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "fabric/provider.h"
#include "os/routes.h"

namespace skua::fabric {
namespace {

template <typename T>
std::optional<T> ValueOrLog(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  Log(LogLevel::kWarning, std::string(result.status().message()));
  return std::nullopt;
}

bool NamesInterface(const link::DeviceSpec& device) {
  return (device.kind == "udp" || device.kind == "packet" || device.kind == "xdp") &&
         !device.name.empty();
}

// Those that it may use.
std::vector<os::Interface> InterfacesOf(const link::DeviceSpec& device) {
  auto all = ValueOrLog(os::ListInterfaces()).value_or(std::vector<os::Interface>());
  if (!NamesInterface(device)) return all;
  const absl::StatusOr<os::Interface> named = os::FindInterface(all, device.name);
  return named.ok() ? std::vector{*named} : std::vector<os::Interface>();
}

// Those of the option "ip", where the first is the one that a wildcard publishes.
std::vector<base::IpHost> GivenHosts(const link::DeviceSpec& device) {
  std::vector<base::IpHost> hosts;
  const auto given = device.options.find("ip");
  if (given == device.options.end()) return hosts;
  const std::vector<std::string> entries = absl::StrSplit(given->second, '|');
  for (const std::string& entry : entries) {
    if (const auto host = base::IpHost::Parse(entry.substr(0, entry.find('/')))) {
      hosts.push_back(*host);
    }
  }
  return hosts;
}

bool StaysOnLink(const base::IpHost& host) { return host.is_loopback() || host.is_link_local(); }

}  // namespace

std::optional<base::IpHost> SuggestHost(const link::DeviceSpec& device, os::Family family) {
  if (device.kind != "udp") return std::nullopt;
  absl::StatusOr<os::AddressChoice> best = os::ChooseOwnAddress(family, device.name);
  if (family == os::Family::kIpv6 && (!best.ok() || StaysOnLink(best->host))) {
    auto other = os::ChooseOwnAddress(os::Family::kIpv4, device.name);
    if (other.ok() && (!best.ok() || !StaysOnLink(other->host))) best = std::move(other);
  }
  const std::optional<os::AddressChoice> choice = ValueOrLog(std::move(best));
  if (!choice) return std::nullopt;
  if (choice->guess) {
    Log(LogLevel::kWarning, "the source address is a guess: " + choice->reason +
                                "; to choose, set FI_SKUA_DEVICE=udp:IFACE");
  }
  if (family == os::Family::kIpv4 && choice->host.is_loopback() && device.name.empty()) {
    const auto other = os::ChooseOwnAddress(os::Family::kIpv6, device.name);
    if (other.ok() && !StaysOnLink(other->host)) {
      Log(LogLevel::kWarning,
          "the program asks for FI_SOCKADDR_IN, so its name is on loopback; other hosts can reach "
          "only " +
              other->host.ToString() + ", which needs FI_SOCKADDR_IN6");
    }
  }
  return choice->host;
}

std::optional<base::IpHost> SuggestHost(const link::DeviceSpec& device,
                                        const base::IpHost& destination) {
  if (device.kind != "udp") return std::nullopt;
  const std::optional<os::Route> route = ValueOrLog(os::FindRoute(destination));
  if (!route || !route->source || (NamesInterface(device) && !IsOwnHost(device, *route->source))) {
    return std::nullopt;
  }
  return route->source;
}

bool IsOwnHost(const link::DeviceSpec& device, const base::IpHost& host) {
  return os::FindOwner(InterfacesOf(device), host) != nullptr;
}

bool PrefersIpv6(const link::DeviceSpec& device) {
  if (const auto given = GivenHosts(device); !given.empty()) return given.front().is_ipv6();
  if (device.kind != "udp" && device.kind != "verbs" && !NamesInterface(device)) return false;
  const auto best =
      os::ChooseOwnAddress(os::Family::kAny, NamesInterface(device) ? device.name : "");
  return best.ok() && best->host.is_ipv6();
}

std::optional<base::IpHost> Ipv4HostOf(const link::DeviceSpec& device) {
  if (const auto given = GivenHosts(device); !given.empty()) {
    const auto found = std::ranges::find(given, false, &base::IpHost::is_ipv6);
    return found != given.end() ? std::optional(*found) : std::nullopt;
  }
  if (device.kind != "udp" && !NamesInterface(device)) return std::nullopt;
  const auto best = ValueOrLog(os::ChooseOwnAddress(os::Family::kIpv4, device.name));
  return best ? std::optional(best->host) : std::nullopt;
}

base::IpHost WithOwnScope(const link::DeviceSpec& device, const base::IpHost& host) {
  if (!host.is_ipv6() || !host.is_link_local()) return host;
  if (device.kind != "udp" && !NamesInterface(device)) return host;
  std::vector<os::Interface> interfaces = InterfacesOf(device);
  std::erase_if(interfaces, [](const os::Interface& interface) {
    return !interface.up || std::ranges::none_of(interface.addresses, [](const auto& address) {
      return address.host.is_ipv6() && address.host.is_link_local();
    });
  });
  if (interfaces.size() != 1) return host;
  return base::IpHost::FromIpv6(host.octets().data(), interfaces.front().index);
}

}  // namespace skua::fabric
