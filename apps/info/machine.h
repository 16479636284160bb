// What the kernel says about the machine's network devices and memory. Nothing is opened or
// changed.

#ifndef SKUA_APPS_INFO_MACHINE_H_
#define SKUA_APPS_INFO_MACHINE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace skua::info {

struct Interface {
  std::string name;
  std::string address;  // IPv4, or else IPv6 that is not link-local. Empty if it has neither.
  int64_t mtu = 0;
  size_t receive_queues = 0;
  bool up = false;
  bool ethernet = false;
};

struct PciNic {
  // Whether DPDK can take it as it is bound now.
  bool is_ready() const { return is_bound_for_dpdk() || is_shared() || driver == "mana"; }
  bool is_shared() const { return driver == "mlx5_core" || driver == "mlx4_core"; }
  bool is_bound_for_dpdk() const {
    return driver == "vfio-pci" || driver == "uio_pci_generic" || driver == "igb_uio";
  }

  std::string address;
  std::string driver;
  std::string interface;  // Its name in the kernel, if the kernel has it.
  std::string iommu_group;
  int64_t node = -1;
  bool group_accessible = false;
};

struct RdmaPort {
  std::string device;
  std::string port;
  std::string link_layer;
  std::string state;
  std::string rate;
};

struct MemoryNode {
  int64_t number = 0;
  std::string cpus;
  uint64_t free_hugepage_bytes = 0;
};

struct Machine {
  // `root` holds sys, proc and dev. The locked-memory limit is the caller's own.
  static Machine Survey(const std::filesystem::path& root = "/");

  std::vector<Interface> interfaces;
  std::vector<PciNic> nics;
  std::vector<RdmaPort> rdma_ports;
  std::vector<MemoryNode> nodes;

  uint64_t free_hugepage_bytes = 0;
  uint64_t lockable_bytes = 0;
  int64_t socket_buffer_bytes = 0;  // The smaller of the limits for receiving and sending.
  bool is_virtual = false;
  bool has_iommu = false;
  bool allows_no_iommu = false;  // VFIO's mode for machines that have none.
  bool has_vfio = false;
  bool has_uverbs = false;
};

}  // namespace skua::info

#endif  // SKUA_APPS_INFO_MACHINE_H_
