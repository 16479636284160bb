#include "info/machine.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

namespace skua::info {
namespace {

namespace fs = std::filesystem;

// What is missing reads as empty, or as `otherwise`.
std::string FirstLine(const fs::path& file) {
  std::string line;
  std::ifstream stream(file);
  std::getline(stream, line);
  return line;
}

int64_t NumberIn(const fs::path& file, int64_t otherwise = 0) {
  const std::string line = FirstLine(file);
  return line.empty() ? otherwise : std::strtoll(line.c_str(), nullptr, 0);
}

std::string LinkName(const fs::path& link) {
  std::error_code error;
  return fs::read_symlink(link, error).filename();
}

std::vector<fs::path> Entries(const fs::path& folder, std::string_view prefix = "") {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::string AddressOf(const std::string& interface, const ifaddrs* list) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const std::string_view label = entry->ifa_name;  // Such as "eth0:1".
    if (entry->ifa_addr == nullptr || label.substr(0, label.find(':')) != interface) continue;
    if (entry->ifa_addr->sa_family == AF_INET) {
      return inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr,
                       text.data(), text.size());
    }
    if (entry->ifa_addr->sa_family != AF_INET6 || text[0] != '\0') continue;
    const auto* ipv6 = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr);
    if (ipv6->sin6_scope_id == 0) inet_ntop(AF_INET6, &ipv6->sin6_addr, text.data(), text.size());
  }
  return text.data();
}

Interface ReadInterface(const fs::path& folder, const ifaddrs* addresses) {
  return {.name = folder.filename(),
          .address = AddressOf(folder.filename(), addresses),
          .mtu = NumberIn(folder / "mtu"),
          .receive_queues = Entries(folder / "queues", "rx-").size(),
          .up = (NumberIn(folder / "flags") & IFF_UP) != 0,
          .ethernet = NumberIn(folder / "type") == ARPHRD_ETHER};
}

PciNic ReadNic(const fs::path& root, const fs::path& folder) {
  PciNic nic{.address = folder.filename(),
             .driver = LinkName(folder / "driver"),
             .iommu_group = LinkName(folder / "iommu_group"),
             .node = NumberIn(folder / "numa_node", -1)};
  std::vector<fs::path> owners = Entries(folder, "virtio");
  owners.push_back(folder);
  for (const fs::path& owner : owners) {
    for (const fs::path& interface : Entries(owner / "net")) nic.interface = interface.filename();
  }
  std::error_code error;
  if (fs::exists(root / "dev/vfio" / ("noiommu-" + nic.iommu_group), error)) {
    nic.iommu_group.insert(0, "noiommu-");
  }
  nic.group_accessible = access((root / "dev/vfio" / nic.iommu_group).c_str(), R_OK | W_OK) == 0;
  return nic;
}

RdmaPort ReadRdmaPort(const fs::path& device, const fs::path& port) {
  const std::string state = FirstLine(port / "state");  // "4: ACTIVE"
  return {.device = device.filename(),
          .port = port.filename(),
          .link_layer = FirstLine(port / "link_layer"),
          .state = state.substr(state.find(' ') + 1),
          .rate = FirstLine(port / "rate")};
}

uint64_t FreeHugepageBytes(const fs::path& folder) {
  constexpr std::string_view kPrefix = "hugepages-";
  uint64_t bytes = 0;
  for (const fs::path& size : Entries(folder / "hugepages", kPrefix)) {
    bytes += NumberIn(size / "free_hugepages") * 1024 *
             std::strtoull(size.filename().c_str() + kPrefix.size(), nullptr, 10);
  }
  return bytes;
}

bool RunsUnderHypervisor(const fs::path& root) {
  // An arm64 processor has no flag for it.
  const std::string vendor = FirstLine(root / "sys/class/dmi/id/sys_vendor");
  for (const char* cloud : {"Amazon EC2", "Google", "Microsoft Corporation", "QEMU"}) {
    if (vendor == cloud) return true;
  }
  std::ifstream processors(root / "proc/cpuinfo");
  for (std::string word; processors >> word;) {
    if (word == "hypervisor") return true;
  }
  return false;
}

uint64_t LockableBytes() {
  constexpr std::string_view kField = "CapEff:";
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(kField) &&
        (std::strtoull(&line[kField.size()], nullptr, 16) >> CAP_IPC_LOCK & 1U) != 0) {
      return UINT64_MAX;
    }
  }
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur;
}

}  // namespace

Machine Machine::Survey(const fs::path& root) {
  constexpr int64_t kEthernetClass = 0x0200;
  Machine machine{
      .free_hugepage_bytes = FreeHugepageBytes(root / "sys/kernel/mm"),
      .lockable_bytes = LockableBytes(),
      .socket_buffer_bytes = std::min(NumberIn(root / "proc/sys/net/core/rmem_max"),
                                      NumberIn(root / "proc/sys/net/core/wmem_max")),
      .is_virtual = RunsUnderHypervisor(root),
      .has_iommu = !Entries(root / "sys/kernel/iommu_groups").empty(),
      .allows_no_iommu =
          FirstLine(root / "sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y",
      .has_vfio = !Entries(root / "sys/bus/pci/drivers", "vfio-pci").empty(),
      .has_uverbs = !Entries(root / "dev/infiniband", "uverbs").empty()};
  // If they cannot be listed, CheckOwnAddress says why.
  if (ifaddrs* addresses = nullptr; getifaddrs(&addresses) == 0) {
    for (const fs::path& folder : Entries(root / "sys/class/net")) {
      if (NumberIn(folder / "mtu") == 0) continue;
      machine.interfaces.push_back(ReadInterface(folder, addresses));
    }
    freeifaddrs(addresses);
  }
  for (const fs::path& folder : Entries(root / "sys/bus/pci/devices")) {
    if (NumberIn(folder / "class") >> 8 == kEthernetClass) {
      machine.nics.push_back(ReadNic(root, folder));
    }
  }
  for (const fs::path& device : Entries(root / "sys/class/infiniband")) {
    for (const fs::path& port : Entries(device / "ports")) {
      machine.rdma_ports.push_back(ReadRdmaPort(device, port));
    }
  }
  constexpr std::string_view kNode = "node";
  for (const fs::path& folder : Entries(root / "sys/devices/system/node", kNode)) {
    machine.nodes.push_back({std::strtoll(folder.filename().c_str() + kNode.size(), nullptr, 10),
                             FirstLine(folder / "cpulist"), FreeHugepageBytes(folder)});
  }
  return machine;
}

}  // namespace skua::info
