// pci and dpdk: finds a NIC by its PCI address, or any DPDK device by its own name.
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
#include <vector>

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
    std::string node = "/dev/vfio/" + group;
    if (!std::filesystem::exists(node, error)) node = "/dev/vfio/noiommu-" + group;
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
      "no hugepages are free; skua-info gives the command that reserves 512 MiB");
}

// A device, as DPDK is told of it.
struct Target {
  enum class Bus : uint8_t { kPci, kVmbus, kAuxiliary, kVirtual };

  Bus bus = Bus::kVirtual;
  std::string name;
  std::string arguments;  // The name, with its bus where that is needed, and ",key=value" for each.
};

absl::StatusOr<Target> ReadTarget(const link::DeviceSpec& spec) {
  Target target{.name = spec.name};
  std::error_code error;
  if (rte_pci_addr parsed{}; rte_pci_addr_parse(spec.name.c_str(), &parsed) == 0) {
    std::array<char, PCI_PRI_STR_SIZE> address{};
    rte_pci_device_name(&parsed, address.data(), address.size());
    target = {Target::Bus::kPci, address.data()};
  } else if (spec.kind == "pci") {
    return absl::InvalidArgumentError("a PCI address looks like 0000:3b:00.0");
  } else if (std::filesystem::exists("/sys/bus/vmbus/devices/" + spec.name, error)) {
    target.bus = Target::Bus::kVmbus;
  } else if (std::filesystem::exists("/sys/bus/auxiliary/devices/" + spec.name, error)) {
    target.bus = Target::Bus::kAuxiliary;
    target.arguments = "auxiliary:";
  }
  target.arguments += target.name;
  constexpr std::string_view kPrefix = "arg.";
  for (const auto& [key, value] : spec.options) {
    if (!key.starts_with(kPrefix)) continue;
    absl::StrAppend(&target.arguments, ",", key.substr(kPrefix.size()), "=", WithCommas(value));
  }
  return target;
}

absl::Status PrepareEal(const Target& target) {
  if (target.bus == Target::Bus::kVirtual) return EnsureEal();
  absl::Status status =
      target.bus == Target::Bus::kPci ? CheckBinding(target.name) : absl::OkStatus();
  if (status.ok() && !EalIsRunning()) status = CheckHugepages();
  if (!status.ok()) return status;
  // netvsc sends by a PCI function that it finds for itself, so that bus stays open to it.
  std::vector<std::string> words = {"-a", target.arguments};
  if (target.bus == Target::Bus::kAuxiliary) words.emplace_back("--no-pci");
  return EnsureEal(words);
}

std::optional<uint16_t> FindPort(const std::string& name) {
  for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_is_valid_port(id) != 0 && rte_eth_dev_info_get(id, &info) == 0 &&
        name == rte_dev_name(info.device)) {
      return id;
    }
  }
  return std::nullopt;
}

absl::Status AlreadyUsed() {
  return absl::FailedPreconditionError(
      "this process already uses the NIC; give the same device string for a further worker, or "
      "lend the port to Skua with <skua/dpdk.h>");
}

absl::StatusOr<std::unique_ptr<Port>> Probe(const Target& target) {
  if (absl::Status status = PrepareEal(target); !status.ok()) return status;
  std::optional<uint16_t> id = FindPort(target.name);
  if (!id) {
    if (absl::Status status = RequireDescriptors("probe " + target.name, 8); !status.ok())
      return status;
    const int result = rte_dev_probe(target.arguments.c_str());
    id = FindPort(target.name);
    if (!id && target.bus == Target::Bus::kVirtual && result == -1) {
      // Virtual drivers return -1 for any failure, which is not EPERM.
      return DpdkError(absl::StrCat("probe ", target.arguments,
                                    " (check each arg.KEY= against its driver's guide, and that "
                                    "none is missing; it may also need root)"),
                       EINVAL);
    }
    if (!id) {
      return DpdkError(
          absl::StrCat("probe ", target.name,
                       " (it needs its librte-net-* package, arguments that its driver "
                       "knows, and no other user)"),
          result != 0 ? result : ENODEV);
    }
  }
  rte_eth_dev_info info{};
  // Some virtual devices count their queues from the start.
  if (target.bus != Target::Bus::kVirtual && rte_eth_dev_info_get(*id, &info) == 0 &&
      info.nb_rx_queues + info.nb_tx_queues > 0) {
    return AlreadyUsed();
  }
  if (rte_eth_dev_owner owner{};
      rte_eth_dev_owner_get(*id, &owner) == 0 && owner.id != RTE_ETH_DEV_NO_OWNER) {
    return AlreadyUsed();
  }
  return Port::Claim(*id);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenNamedNic(const link::DeviceSpec& spec) {
  const absl::StatusOr<Target> target = ReadTarget(spec);
  if (!target.ok()) return target.status();
  return OpenNic(spec, [&] { return Probe(*target); });
}

}  // namespace skua::dpdk
