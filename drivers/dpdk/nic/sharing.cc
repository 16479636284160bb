#include "dpdk/nic/sharing.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "dpdk/fork.h"
#include "os/interfaces.h"

namespace skua::dpdk {
namespace {

// A bond, bridge or VLAN interface, or Azure's synthetic one. Empty if there is none.
std::string UpperInterface(const std::string& name) {
  constexpr std::string_view kPrefix = "upper_";
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/class/net/" + name, error)) {
    const std::string file = entry.path().filename();
    if (file.starts_with(kPrefix)) return file.substr(kPrefix.size());
  }
  return "";
}

// Any interface that is up may have been given IPv6 addresses unasked. So they count only if Skua
// is to use one, which it does unless ip= says otherwise.
bool KernelUses(const os::Interface& interface, const net::Interface& wanted) {
  return std::ranges::any_of(interface.addresses, [&](const os::OwnAddress& own) {
    return !own.host.is_ipv6() || (wanted.addresses.empty() && !own.link_scope) ||
           wanted.Owns(base::IpHost::FromIpv6(&own.host.octets(), wanted.scope));
  });
}

}  // namespace

std::optional<uint32_t> KernelMtu(unsigned interface_index) {
  ifreq request{};
  const Descriptor any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (if_indextoname(interface_index, request.ifr_name) == nullptr ||
      ioctl(any_socket.get(), SIOCGIFMTU, &request) != 0) {
    return std::nullopt;
  }
  return request.ifr_mtu;
}

absl::StatusOr<std::unique_ptr<KernelInterface>> ShareWithKernel(
    unsigned interface_index, Traits& traits, std::vector<std::string>& fallbacks) {
  if (interface_index == 0) return nullptr;
  const absl::StatusOr<std::vector<os::Interface>> all = os::ListInterfaces();
  if (!all.ok()) return all.status();
  const auto interface = std::ranges::find(*all, interface_index, &os::Interface::index);
  if (interface == all->end()) return nullptr;
  const std::string& name = interface->name;

  if (!interface->up || !KernelUses(*interface, traits.interface)) {
    if (const std::string upper = UpperInterface(name); !upper.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the NIC's interface ", name, " serves ", upper, ", whose traffic would stop; use udp:",
          upper, ", or on Azure give ", upper, " to DPDK and open it as dpdk:UUID"));
    }
    fallbacks.push_back(absl::StrCat("Skua takes all frames of ", name,
                                     ", which has no IPv4 address; give it one to share the NIC "
                                     "with the kernel and with other processes"));
    return nullptr;
  }
  absl::StatusOr<std::unique_ptr<KernelInterface>> kernel = KernelInterface::Open(name);
  if (!kernel.ok()) return kernel;
  if (absl::Status status = (*kernel)->Describe(traits); !status.ok()) return status;
  if (!traits.owns_address) return kernel;
  const net::OwnAddress& own = traits.interface.addresses.front();
  return absl::FailedPreconditionError(absl::StrCat(
      "the kernel uses this NIC as ", name,
      ", and an address of Skua's own would cut it off; leave ", "out ip=, or run: ip address add ",
      base::IpHost::FromIpv6(&own.host.octets()).ToString(), "/", own.prefix_bits, " dev ", name));
}

}  // namespace skua::dpdk
