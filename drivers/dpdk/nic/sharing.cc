#include "dpdk/nic/sharing.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "dpdk/fork.h"
#include "os/address.h"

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
  std::array<char, IF_NAMESIZE> text{};
  if (if_indextoname(interface_index, text.data()) == nullptr) return nullptr;
  const std::string name = text.data();

  if (!os::FindInterfaceAddress(name).ok()) {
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
  return absl::FailedPreconditionError(absl::StrCat(
      "the kernel uses this NIC as ", name,
      ", and an address of Skua's own would cut it off; leave ", "out ip=, or run: ip address add ",
      os::HostToString(traits.interface.host), "/", traits.interface.prefix_bits, " dev ", name));
}

}  // namespace skua::dpdk
