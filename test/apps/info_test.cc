// The checks of skua-info, on made-up machines.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "info/checks.h"

namespace skua::info {
namespace {

namespace fs = std::filesystem;

class MadeUpMachine : public testing::Test {
 protected:
  MadeUpMachine() {
    std::string name = testing::TempDir() + "/skua-machine.XXXXXX";
    root_ = mkdtemp(name.data());
    Put(std::string(kNic) + "/class", "0x020000");
    Put(std::string(kNic) + "/numa_node", "1");
    Put("sys/bus/pci/devices/0000:00:01.0/class", "0x060400");
    Put("sys/devices/system/node/node0/cpulist", "0-7");
    Put("sys/devices/system/node/node1/cpulist", "8-15");
  }

  ~MadeUpMachine() override { fs::remove_all(root_); }

  void Put(const std::string& path, const std::string& text) {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }

  // The verdict, the text and the cure in one string.
  std::string Check(const std::string& subject, uint64_t lockable_bytes = UINT64_MAX) {
    Machine machine = Machine::Survey(root_);
    machine.lockable_bytes = lockable_bytes;
    const std::vector<Finding> findings = CheckMachine(machine);
    const auto found = std::ranges::find(findings, subject, &Finding::subject);
    if (found == findings.end()) return "";
    return std::array{"ok: ", "note: ", "problem: "}.at(static_cast<size_t>(found->verdict)) +
           found->text + " $ " + found->cure;
  }

  static testing::AssertionResult Says(const std::string& finding, const char* verdict,
                                       const char* words) {
    return testing::AssertionResult(finding.starts_with(verdict) &&
                                    finding.find(words) != std::string::npos)
           << finding;
  }

  static constexpr const char* kNic = "sys/bus/pci/devices/0000:3b:00.0";
  fs::path root_;
};

TEST_F(MadeUpMachine, AnArmInstanceIsKnownByItsVendor) {
  Put("proc/cpuinfo", "Features : fp asimd crc32");
  Put("sys/class/dmi/id/sys_vendor", "Amazon EC2");
  EXPECT_TRUE(Says(Check("vfio"), "note", "enable_unsafe_noiommu_mode"));
}

TEST_F(MadeUpMachine, ACloudInstanceIsNotToldToTurnAnIommuOn) {
  Put("proc/cpuinfo", "flags : fpu hypervisor sse4_2");
  EXPECT_TRUE(Says(Check("vfio"), "note", "enable_unsafe_noiommu_mode"));
  Put("sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "Y");
  Put("sys/bus/pci/drivers/vfio-pci/bind", "");
  EXPECT_TRUE(Says(Check("vfio"), "note", "--bind=vfio-pci"));
  fs::create_symlink("../../drivers/vfio-pci", root_ / kNic / "driver");
  fs::create_symlink("../../iommu_groups/0", root_ / kNic / "iommu_group");
  Put("dev/vfio/noiommu-0", "");
  EXPECT_TRUE(Says(Check("vfio"), "ok", "ready"));
}

TEST_F(MadeUpMachine, AConnectXIsNotToldToLeaveItsKernelDriver) {
  fs::create_symlink("../../drivers/mlx5_core", root_ / kNic / "driver");
  EXPECT_TRUE(Says(Check("vfio"), "ok", "must stay"));
}

TEST_F(MadeUpMachine, EachCureLeadsToTheNextUntilTheNicIsUsable) {
  EXPECT_TRUE(Says(Check("vfio"), "note", "intel_iommu=on"));
  Put("sys/kernel/iommu_groups/42/type", "DMA");
  fs::create_symlink("../../iommu_groups/42", root_ / kNic / "iommu_group");
  EXPECT_TRUE(Says(Check("vfio"), "note", "modprobe vfio-pci"));
  Put("sys/bus/pci/drivers/vfio-pci/bind", "");
  EXPECT_TRUE(Says(Check("vfio"), "note", "--bind=vfio-pci"));
  EXPECT_TRUE(Says(Check("hugepages"), "note", "nr_hugepages"));
  EXPECT_TRUE(Says(Check("locked memory", 8 << 20), "note", "--memlock"));

  fs::create_symlink("../../drivers/vfio-pci", root_ / kNic / "driver");
  EXPECT_TRUE(Says(Check("vfio"), "problem", "chown \"$USER\" /dev/vfio/42"));
  Put("dev/vfio/42", "");
  EXPECT_TRUE(Says(Check("vfio"), "ok", ""));
  EXPECT_TRUE(Says(Check("locked memory", 8 << 20), "problem", "limited to 8 MiB"));
  EXPECT_TRUE(Says(Check("hugepages"), "problem", "0 B free"));
  Put("sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages", "2");
  EXPECT_TRUE(Says(Check("hugepages"), "ok", "2 GiB free"));
  EXPECT_TRUE(Says(Check("numa"), "problem", "node/node1/hugepages"));
  Put("sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages", "256");
  EXPECT_TRUE(Says(Check("numa"), "ok", "poll 0000:3b:00.0 from CPUs 8-15"));
}

TEST_F(MadeUpMachine, ListsNicsAndRdmaPorts) {
  Put("sys/class/infiniband/mlx5_0/ports/2/state", "4: ACTIVE");
  Put("sys/class/infiniband/mlx5_0/ports/2/link_layer", "Ethernet");
  Put("sys/class/infiniband/mlx5_0/ports/2/rate", "100 Gb/sec");
  const std::vector<Offer> offers = ListDevices(Machine::Survey(root_));
  ASSERT_EQ(offers.size(), 3U);
  EXPECT_EQ(offers[1].device, "pci:0000:3b:00.0,ip=A.B.C.D/PREFIX");
  EXPECT_EQ(offers[1].summary, "no driver, NUMA node 1; not bound for DPDK");
  EXPECT_EQ(offers[2].device, "verbs:mlx5_0,port=2");
  EXPECT_EQ(offers[2].summary, "RoCE, 100 Gb/sec; ACTIVE");
  EXPECT_TRUE(Says(Check("rdma"), "problem", "modprobe ib_uverbs"));
}

TEST_F(MadeUpMachine, NotesSmallSocketBuffers) {
  Put("proc/sys/net/core/rmem_max", "212992");
  Put("proc/sys/net/core/wmem_max", "4194304");
  EXPECT_TRUE(Says(Check("socket buffers"), "note", "net.core.rmem_max=4194304"));
}

}  // namespace
}  // namespace skua::info
