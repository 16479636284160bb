#include "fabric/info/nic_facts.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "os/descriptor.h"

namespace skua::fabric {
namespace {

// Empty if it cannot be read.
std::string ReadAttribute(const std::string& path) {
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  const ssize_t size = file.valid() ? read(file.get(), text.data(), text.size()) : 0;
  return std::string(
      absl::StripAsciiWhitespace({text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}));
}

// The last part of what a symbolic link points to.
std::string ReadLinkName(const std::string& path) {
  std::array<char, 512> text{};
  if (readlink(path.c_str(), text.data(), text.size() - 1) <= 0) return {};
  const std::string target = text.data();
  return target.substr(target.rfind('/') + 1);
}

// "0000:3b:00.0", or "3b:00.0".
std::optional<fi_pci_attr> ParsePciAddress(const std::string& text) {
  std::vector<std::string> parts = absl::StrSplit(text, absl::ByAnyChar(":."));
  if (parts.size() == 3) parts.insert(parts.begin(), "0");
  constexpr std::array<uint32_t, 4> kMost = {0xffff, 0xff, 0x1f, 7};
  std::array<uint32_t, 4> numbers{};
  if (parts.size() != numbers.size()) return std::nullopt;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!absl::SimpleHexAtoi(parts[i], &numbers[i]) || numbers[i] > kMost[i]) return std::nullopt;
  }
  return fi_pci_attr{static_cast<uint16_t>(numbers[0]), static_cast<uint8_t>(numbers[1]),
                     static_cast<uint8_t>(numbers[2]), static_cast<uint8_t>(numbers[3])};
}

void AddBus(NicFacts& nic, const std::string& address) {
  nic.pci = ParsePciAddress(address);
  if (!nic.pci) return;
  const std::string folder = "/sys/bus/pci/devices/" + FormatPciAddress(*nic.pci) + "/";
  nic.device_id = ReadAttribute(folder + "device");
  nic.device_version = ReadAttribute(folder + "revision");
  nic.vendor_id = ReadAttribute(folder + "vendor");
  if (nic.driver.empty()) nic.driver = ReadLinkName(folder + "driver");
}

// By ioctl, since /sys/class/net may be that of another network namespace.
NicFacts DescribeInterface(const os::Interface& interface) {
  NicFacts nic{.name = interface.name,
               .mtu = interface.mtu,
               .state = interface.up && interface.running ? FI_LINK_UP : FI_LINK_DOWN};
  const os::Descriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(probe.get(), SIOCGIFHWADDR, &request) == 0) {
    const sockaddr& link = request.ifr_hwaddr;
    if (link.sa_family == ARPHRD_INFINIBAND) nic.network_type = "InfiniBand";
    if (link.sa_family == ARPHRD_LOOPBACK) nic.network_type = "Loopback";
    if (link.sa_family == ARPHRD_ETHER) nic.network_type = "Ethernet";
    for (int i = 0; i < ETH_ALEN && link.sa_family == ARPHRD_ETHER; ++i) {
      absl::StrAppendFormat(&nic.address, "%s%02x", i == 0 ? "" : ":",
                            static_cast<uint8_t>(link.sa_data[i]));
    }
  }
  const auto ask = [&](void* command) {
    request.ifr_data = static_cast<char*>(command);
    return ioctl(probe.get(), SIOCETHTOOL, &request) == 0;
  };
  if (ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO}; ask(&driver)) {
    nic.driver.assign(driver.driver, strnlen(driver.driver, sizeof driver.driver));
    nic.firmware.assign(driver.fw_version, strnlen(driver.fw_version, sizeof driver.fw_version));
    AddBus(nic, {driver.bus_info, strnlen(driver.bus_info, sizeof driver.bus_info)});
  }
  if (ethtool_cmd settings{.cmd = ETHTOOL_GSET}; ask(&settings)) {
    const uint32_t megabits = uint32_t{settings.speed_hi} << 16U | settings.speed;
    if (megabits != UINT32_MAX) nic.bits_per_second = size_t{megabits} * 1'000'000;
  }
  return nic;
}

NicFacts DescribeVerbs(const link::DeviceSpec& device) {
  const std::string folder = absl::StrCat("/sys/class/infiniband/", device.name, "/");
  NicFacts nic{.name = device.name,
               .firmware = ReadAttribute(folder + "fw_ver"),
               .address = ReadAttribute(folder + "node_guid")};
  AddBus(nic, ReadLinkName(folder + "device"));
  uint32_t wanted = 0;
  device.ReadNumber("port", 1, UINT8_MAX, wanted).IgnoreError();
  // As the driver does, it takes the first port that is active.
  for (uint32_t port = std::max(wanted, 1U); nic.state != FI_LINK_UP; ++port) {
    const std::string place = absl::StrCat(folder, "ports/", port, "/");
    const std::string state = ReadAttribute(place + "state");
    if (state.empty()) break;
    nic.state = state.ends_with(" ACTIVE") ? FI_LINK_UP : FI_LINK_DOWN;
    nic.network_type = ReadAttribute(place + "link_layer");
    const std::string rate = ReadAttribute(place + "rate");  // "100 Gb/sec (4X EDR)"
    double gigabits = 0;
    if (absl::SimpleAtod(rate.substr(0, rate.find(' ')), &gigabits)) {
      nic.bits_per_second = static_cast<size_t>(gigabits * 1e9);
    }
    if (wanted != 0) break;
  }
  return nic;
}

}  // namespace

std::string FormatPciAddress(const fi_pci_attr& pci) {
  return absl::StrFormat("%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id,
                         pci.function_id);
}

std::optional<NicFacts> FindNic(const link::DeviceSpec& device, const base::IpHost& own,
                                std::span<const os::Interface> interfaces) {
  if (device.kind == "verbs") return DescribeVerbs(device);
  if (device.kind == "pci" || device.kind == "dpdk") {
    NicFacts nic{.name = device.name, .network_type = "Ethernet"};
    AddBus(nic, device.name);
    return nic;
  }
  if (device.kind != "udp" && device.kind != "packet" && device.kind != "xdp") return std::nullopt;
  if (device.name.empty()) {
    const os::Interface* const owner = os::FindOwner(interfaces, own);
    return owner != nullptr ? std::optional(DescribeInterface(*owner)) : std::nullopt;
  }
  const std::string name = device.name.substr(0, device.name.find(':'));  // It may be a label.
  const auto named = std::ranges::find(interfaces, name, &os::Interface::name);
  return named != interfaces.end() ? std::optional(DescribeInterface(*named)) : std::nullopt;
}

}  // namespace skua::fabric
