// pci: a NIC bound to DPDK.
//
// An EAL that fails to start prints to the terminal and cannot be tried again, so the usual causes
// are looked for first.

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_pci.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/kinds.h"
#include "dpdk/nic/nic_device.h"

namespace skua::dpdk {
namespace {

std::string LinkTargetName(const std::filesystem::path& link) {
  std::error_code error;
  return std::filesystem::read_symlink(link, error).filename();
}

absl::Status CheckBinding(const std::string& address) {
  const std::filesystem::path folder = "/sys/bus/pci/devices/" + address;
  std::error_code error;
  if (!std::filesystem::exists(folder, error)) {
    return absl::NotFoundError(
        absl::StrCat("there is no PCI device ", address, "; see: skua-info"));
  }
  const std::string driver = LinkTargetName(folder / "driver");
  if (driver == "vfio-pci") {
    const std::string group = LinkTargetName(folder / "iommu_group");
    const std::string node = "/dev/vfio/" + group;
    if (eaccess(node.c_str(), R_OK | W_OK) == 0 || errno != EACCES) return absl::OkStatus();
    return absl::PermissionDeniedError(
        absl::StrCat("no access to ", node, "; run as root, or: chown $USER ", node));
  }
  // The last three share the NIC with DPDK.
  for (const char* usable : {"uio_pci_generic", "igb_uio", "mlx5_core", "mlx4_core", "mana"}) {
    if (driver == usable) return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat(address, " is bound to ", driver.empty() ? "no driver" : driver,
                   "; run: modprobe vfio-pci && dpdk-devbind.py --bind=vfio-pci ", address));
}

absl::Status CheckHugepages() {
  std::error_code error;
  for (const auto& size : std::filesystem::directory_iterator("/sys/kernel/mm/hugepages", error)) {
    uint64_t free_pages = 0;
    if (std::ifstream(size.path() / "free_hugepages") >> free_pages && free_pages > 0) {
      return absl::OkStatus();
    }
  }
  return absl::FailedPreconditionError(
      "no hugepages are free; add 256 to the sysctl vm.nr_hugepages");
}

std::optional<uint16_t> FindPciPort(const std::string& address) {
  for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_is_valid_port(id) != 0 && rte_eth_dev_info_get(id, &info) == 0 &&
        address == rte_dev_name(info.device)) {
      return id;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<Port>> ProbePci(const std::string& address) {
  absl::Status status = CheckBinding(address);
  if (status.ok() && !EalIsRunning()) status = CheckHugepages();
  if (status.ok()) status = EnsureEal(address);
  if (!status.ok()) return status;

  std::optional<uint16_t> id = FindPciPort(address);
  if (!id) {
    const int result = rte_dev_probe(address.c_str());
    id = FindPciPort(address);
    if (!id) {
      return DpdkError("probe the NIC (it needs its librte-net-* package, and no other user)",
                       result != 0 ? result : ENODEV);
    }
  }
  rte_eth_dev_info info{};
  if (rte_eth_dev_info_get(*id, &info) == 0 && info.nb_rx_queues + info.nb_tx_queues > 0) {
    return absl::FailedPreconditionError(
        "this process already uses the NIC; give the same device string for a further worker, or "
        "lend the port to Skua with <skua/dpdk.h>");
  }
  return Port::Claim(*id);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenPci(const link::DeviceSpec& spec) {
  rte_pci_addr parsed{};
  if (rte_pci_addr_parse(spec.name.c_str(), &parsed) != 0) {
    return absl::InvalidArgumentError("a PCI address looks like 0000:3b:00.0");
  }
  std::array<char, PCI_PRI_STR_SIZE> address{};
  rte_pci_device_name(&parsed, address.data(), address.size());
  return OpenNic(spec, [&] { return ProbePci(address.data()); });
}

}  // namespace skua::dpdk
