#include "info/checks.h"

#include <skua/inspect.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace skua::info {
namespace {

using absl::StrCat;

constexpr uint64_t kHugepageBytes = uint64_t{256} << 20U;
constexpr uint64_t kLockedBytes = uint64_t{512} << 20U;
constexpr int64_t kSocketBufferBytes = int64_t{4} << 20U;

void ListInterface(const Interface& interface, std::vector<Offer>& offers) {
  if (interface.address.empty() || !interface.up) {
    if (!interface.ethernet || !interface.up) return;
    offers.push_back({StrCat("packet:", interface.name, ",ip=A.B.C.D/PREFIX"),
                      StrCat("no address in the kernel, MTU ", interface.mtu, "; or xdp:")});
    return;
  }
  const std::string facts = StrCat(interface.address, ", MTU ", interface.mtu);
  offers.push_back({"udp:" + interface.name, facts + "; kernel sockets, any user"});
  if (!interface.ethernet) return;
  offers.push_back({"packet:" + interface.name, facts + "; DPDK on AF_PACKET, needs CAP_NET_RAW"});
  offers.push_back(
      {"xdp:" + interface.name, StrCat(facts, ", receive queues ", interface.receive_queues,
                                       "; DPDK on AF_XDP, needs root")});
}

Offer OfferOf(const PciNic& nic) {
  std::string summary = nic.driver.empty() ? "no driver" : nic.driver;
  if (!nic.interface.empty()) absl::StrAppend(&summary, " as ", nic.interface);
  if (nic.node >= 0) absl::StrAppend(&summary, ", NUMA node ", nic.node);
  if (nic.is_shared()) {
    return {"pci:" + nic.address, summary + "; ready for DPDK, beside the kernel"};
  }
  summary += nic.is_ready() ? "; ready for DPDK" : "; not bound for DPDK";
  return {StrCat("pci:", nic.address, ",ip=A.B.C.D/PREFIX"), summary};
}

bool UsesPci(const Machine& machine) {
  return std::ranges::any_of(machine.nics, &PciNic::is_bound_for_dpdk);
}

Verdict ProblemIf(bool needed) { return needed ? Verdict::kProblem : Verdict::kNote; }

// Setting the number would free none if that many are in use. `folder` is the machine's or a
// node's.
std::string AddHugepages(const std::string& folder) {
  return StrCat("(cd ", folder, "/hugepages/hugepages-2048kB && ",
                "echo $(($(cat nr_hugepages) + 256)) | sudo tee nr_hugepages)");
}

Finding CheckHugepages(const Machine& machine) {
  const std::string free = apps::FormatSize(machine.free_hugepage_bytes) + " free";
  if (machine.free_hugepage_bytes >= kHugepageBytes) return {"hugepages", Verdict::kOk, free};
  return {"hugepages", ProblemIf(UsesPci(machine)),
          StrCat(free, "; only pci needs them, about ", apps::FormatSize(kHugepageBytes)),
          AddHugepages("/sys/kernel/mm")};
}

Finding CheckVfio(const Machine& machine) {
  if (!UsesPci(machine) && std::ranges::any_of(machine.nics, &PciNic::is_shared)) {
    return {"vfio", Verdict::kOk, "a ConnectX needs none, and must stay with its kernel driver"};
  }
  const bool has_way = machine.has_iommu || machine.allows_no_iommu;
  if (!has_way && machine.is_virtual) {
    return {"vfio", Verdict::kNote,
            "this virtual machine has no IOMMU; pci runs without one, with nothing to stop a NIC "
            "from writing anywhere",
            "sudo modprobe vfio-pci && echo 1 | "
            "sudo tee /sys/module/vfio/parameters/enable_unsafe_noiommu_mode"};
  }
  if (!has_way) {
    return {"vfio", Verdict::kNote, "no IOMMU is on; pci needs one, in the firmware and the kernel",
            R"(echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX intel_iommu=on iommu=pt"' | )"
            "sudo tee /etc/default/grub.d/iommu.cfg && sudo update-grub  # then reboot"};
  }
  if (!machine.has_vfio) {
    return {"vfio", Verdict::kNote, "vfio-pci is not loaded; only pci needs it",
            "sudo modprobe vfio-pci"};
  }
  for (const PciNic& nic : machine.nics) {
    if (nic.driver != "vfio-pci" || nic.group_accessible) continue;
    return {"vfio", Verdict::kProblem, StrCat("this user may not open ", nic.address),
            StrCat("sudo chown \"$USER\" /dev/vfio/", nic.iommu_group)};
  }
  if (std::ranges::any_of(machine.nics, &PciNic::is_ready)) {
    return {"vfio", Verdict::kOk, "a NIC is ready for DPDK"};
  }
  return {"vfio", Verdict::kNote,
          "no NIC is bound to vfio-pci; the kernel loses the one that you bind",
          "sudo apt-get install dpdk && sudo dpdk-devbind.py --bind=vfio-pci PCI_ADDRESS"};
}

Finding CheckNuma(const Machine& machine) {
  if (machine.nodes.size() < 2) return {"numa", Verdict::kOk, "one node"};
  std::string text = StrCat(machine.nodes.size(), " nodes");
  for (const PciNic& nic : machine.nics) {
    const auto node = std::ranges::find(machine.nodes, nic.node, &MemoryNode::number);
    if (!nic.is_bound_for_dpdk() || node == machine.nodes.end()) continue;
    if (node->free_hugepage_bytes < kHugepageBytes) {
      return {"numa", Verdict::kProblem,
              StrCat(nic.address, " is on node ", nic.node, ", which has ",
                     apps::FormatSize(node->free_hugepage_bytes), " of hugepages free"),
              AddHugepages(StrCat("/sys/devices/system/node/node", nic.node))};
    }
    absl::StrAppend(&text, "; poll ", nic.address, " from CPUs ", node->cpus);
  }
  return {"numa", Verdict::kOk, text};
}

Finding CheckLockedMemory(const Machine& machine) {
  if (machine.lockable_bytes == UINT64_MAX) return {"locked memory", Verdict::kOk, "unlimited"};
  const std::string limit = "limited to " + apps::FormatSize(machine.lockable_bytes);
  if (machine.lockable_bytes >= kLockedBytes) return {"locked memory", Verdict::kOk, limit};
  return {"locked memory", ProblemIf(UsesPci(machine) || !machine.rdma_ports.empty()),
          limit + "; only pci and verbs need more",
          "sudo prlimit --pid $$ --memlock=unlimited:unlimited"};
}

Finding CheckSocketBuffers(const Machine& machine) {
  if (machine.socket_buffer_bytes == 0) {
    return {"socket buffers", Verdict::kOk, "their limit cannot be read in this namespace"};
  }
  const std::string limit = "up to " + apps::FormatSize(machine.socket_buffer_bytes);
  if (machine.socket_buffer_bytes >= kSocketBufferBytes) {
    return {"socket buffers", Verdict::kOk, limit};
  }
  return {"socket buffers", Verdict::kNote, limit + ", which slows bulk on udp, except for root",
          StrCat("sudo sysctl net.core.rmem_max=", kSocketBufferBytes,
                 " net.core.wmem_max=", kSocketBufferBytes)};
}

}  // namespace

std::vector<Offer> ListDevices(const Machine& machine) {
  std::vector<Offer> offers = {
      {"memif:NAME", "MTU 9000; DPDK shared memory between two processes, any user"}};
  for (const Interface& interface : machine.interfaces) ListInterface(interface, offers);
  for (const PciNic& nic : machine.nics) offers.push_back(OfferOf(nic));
  for (const RdmaPort& port : machine.rdma_ports) {
    offers.push_back({StrCat("verbs:", port.device, port.port == "1" ? "" : ",port=" + port.port),
                      StrCat(port.link_layer == "Ethernet" ? "RoCE" : port.link_layer, ", ",
                             port.rate, "; ", port.state)});
  }
  return offers;
}

std::vector<Finding> CheckMachine(const Machine& machine) {
  std::vector<Finding> findings = {CheckHugepages(machine), CheckVfio(machine), CheckNuma(machine),
                                   CheckLockedMemory(machine), CheckSocketBuffers(machine)};
  if (!machine.rdma_ports.empty() && !machine.has_uverbs) {
    findings.push_back({"rdma", Verdict::kProblem, "/dev/infiniband has no verbs device",
                        "sudo modprobe ib_uverbs"});
  }
  return findings;
}

Finding CheckOwnAddress() {
  const std::string subject = "own address";
  const absl::StatusOr<DeviceReport> report = ProbeDevice("udp");
  if (!report.ok()) {
    return {subject, Verdict::kProblem, std::string(report.status().message()),
            "ip -brief address"};
  }
  const std::string sure = "udp: own address: ";
  const std::string guessed = "udp: own address is ";
  for (const std::vector<std::string>* lines : {&report->facts, &report->warnings}) {
    for (const std::string& line : *lines) {
      if (line.starts_with(sure)) return {subject, Verdict::kOk, line.substr(sure.size())};
      if (!line.starts_with(guessed)) continue;
      return {subject, Verdict::kNote, line.substr(guessed.size()),
              "export FI_SKUA_DEVICE=udp:IFACE  # or --device udp:IFACE"};
    }
  }
  return {subject, Verdict::kOk, report->address.ToString()};
}

std::vector<Finding> CheckDrivers() {
  std::vector<Finding> findings;
  for (const auto& [subject, kind, packages] :
       {std::tuple("dpdk driver", "memif", "libdpdk-dev"),
        std::tuple("verbs driver", "verbs", "libibverbs-dev ibverbs-providers")}) {
    const absl::Status status = ProbeDriver(kind);
    if (status.ok()) {
      findings.push_back({subject, Verdict::kOk, "loads"});
    } else {
      findings.push_back({subject, ProblemIf(!absl::IsNotFound(status)),
                          std::string(status.message()),
                          StrCat("sudo apt-get install ", packages, "  # then build Skua again")});
    }
  }
  return findings;
}

}  // namespace skua::info
