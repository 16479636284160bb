#include "fabric/info/devices.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace skua::fabric {
namespace {

const os::OwnAddress* FindUsableAddress(const os::Interface& interface, bool ipv6) {
  const bool is_vpn = interface.kind == "tun" || interface.kind == "wireguard";
  if (!interface.up || !interface.running || interface.loopback || is_vpn ||
      interface.for_guests != os::Interface::ForGuests::kNo) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(interface.addresses, [ipv6](const os::OwnAddress& own) {
    return own.host.is_ipv6() == ipv6 && !own.host.is_link_local() && !own.host_scope &&
           own.prefix_bits != (ipv6 ? 128 : 32) && !own.tentative && !own.deprecated;
  });
  return found != interface.addresses.end() ? &*found : nullptr;
}

std::string FabricOf(const os::OwnAddress& address) {
  base::IpHost::Octets octets = address.host.octets();
  const size_t kept = address.prefix_bits + (address.host.is_ipv6() ? 0 : 96);
  for (size_t bit = kept; bit < 128; ++bit) octets[bit / 8] &= ~(0x80U >> (bit % 8));
  return absl::StrCat(std::string(kFabricName), ":",
                      base::IpHost::FromIpv6(octets.data()).ToString(), "/",
                      unsigned{address.prefix_bits});
}

}  // namespace

bool IsFabricName(std::string_view name) { return name.substr(0, name.find(':')) == kFabricName; }

std::vector<ListedDevice> FurtherDevices(const link::DeviceSpec& first, const base::IpHost& own,
                                         std::span<const os::Interface> interfaces) {
  std::vector<ListedDevice> devices;
  if (first.kind != "udp" || !first.name.empty()) return devices;
  const os::Interface* const taken = os::FindOwner(interfaces, own);
  for (const os::Interface& interface : interfaces) {
    const os::OwnAddress* const address = FindUsableAddress(interface, own.is_ipv6());
    if (address == nullptr || &interface == taken) continue;
    link::DeviceSpec device = first;
    device.name = interface.name;
    devices.push_back({device.ToString()});
    if (!address->host.SharesPrefix(own, address->prefix_bits)) {
      devices.back().fabric = FabricOf(*address);
    }
  }
  return devices;
}

}  // namespace skua::fabric
