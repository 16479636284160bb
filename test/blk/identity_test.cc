// What disks are known by, in a made-up sysfs.

#include "blk/serve/identity.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/sysmacros.h>

#include <fstream>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

namespace skua::blk::serve {
namespace {

namespace fs = std::filesystem;
using Attributes = std::map<std::string, std::string>;

constexpr const char* kUuid = "6f1c2a90-41d7-4be3-9a55-0c8e7d3b21f4";

class IdentityTest : public testing::Test {
 protected:
  IdentityTest() { fs::create_directories(root_ / "sys/dev/block"); }
  ~IdentityTest() override { fs::remove_all(root_); }

  dev_t Attach(const std::string& name, const Attributes& attributes) {
    const fs::path folder = root_ / "sys/devices" / name;
    fs::create_directories(folder);
    for (const auto& [file, value] : attributes) {
      fs::create_directories((folder / file).parent_path());
      std::ofstream(folder / file) << value << '\n';
    }
    fs::create_symlink(folder, root_ / "sys/dev/block" / absl::StrCat("8:", ++minor_));
    return makedev(8, minor_);
  }

  DiskFacts Facts(dev_t device) const { return ExamineDevice(root_, device); }
  uint64_t Id(dev_t device, const std::string& given = "", uint64_t boot = 1) const {
    return VolumeId(Facts(device), given, boot);
  }

  // On a machine that has no other disk, and gives it a new name and number.
  uint64_t IdAlone(const Attributes& attributes, const std::string& given = "") {
    fs::remove_all(root_ / "sys");
    fs::create_directories(root_ / "sys/dev/block");
    return Id(Attach(absl::StrCat("sd", minor_), attributes), given, /*boot=*/minor_);
  }

  dev_t Partition(const std::string& name, int start, const std::string& uuid = "") {
    return Attach(name, {{"partition", "1"},
                         {"start", absl::StrCat(start)},
                         {"size", "100"},
                         {"uevent", "DEVTYPE=partition\nPARTUUID=" + uuid}});
  }

  const fs::path root_ = absl::StrCat(testing::TempDir(), "skua-identity-test.", getpid());
  unsigned minor_ = 0;
};

TEST_F(IdentityTest, ALabelFollowsItsDiskAndNoOther) {
  const std::vector<Attributes> disks = {
      {{"device/wwid", "naa.5000c500a1b2c3d4"}},
      {{"device/wwid", "naa.5000c500a1b2c3d5"}},
      {{"device/wwid", "t10.ATA     Some Model 860      S3Z9NB0K471823X     "}},
      {{"wwid", "eui.0025388b91c40e17"}},
      {{"wwid", absl::StrCat("uuid.", kUuid)}},
      {{"wwid", "nvme.1d0f-766f6c-416d-00000001"}, {"device/serial", "vol04f7a91"}, {"nsid", "1"}},
      {{"wwid", "nvme.1d0f-766f6c-416d-00000002"}, {"device/serial", "vol04f7a91"}, {"nsid", "2"}},
      {{"serial", "7c1e09b4-55aa-4d10-8"}},
      {{"dm/uuid", "LVM-kQ3vXw1YpZr8TuN5aBcDeFgHiJkLmNoPq"}},
      {{"dm/uuid", "CRYPT-LUKS2-6f1c2a9041d74be39a550c8e7d3b21f4-home"}},
      {{"md/uuid", kUuid}}};
  std::set<uint64_t> ids = {0};
  for (const Attributes& disk : disks) {
    SCOPED_TRACE(disk.begin()->second);
    const uint64_t id = IdAlone(disk);
    EXPECT_TRUE(ids.insert(id).second);
    EXPECT_EQ(IdAlone(disk), id);
  }
}

TEST_F(IdentityTest, ALabelThatManyDisksHaveIsNone) {
  const std::vector<Attributes> disks = {
      {{"serial", ""}},
      {{"serial", "data"}},
      {{"serial", "persistent-disk-1"}},
      {{"device/serial", "0123456789ABCDEF"}},
      {{"device/serial", "000000000001"}},
      {{"device/serial", "To Be Filled By O.E.M."}},
      {{"device/wwid", "naa.5000000000000001"}},
      {{"device/wwid", "t10.ATA     QEMU HARDDISK      QM00001   "}},
      {{"wwid", "uuid.00000000-0000-0000-0000-000000000000"}},
      {{"wwid", "nvme.1b36-6465616462656566-51454d55-00000001"}, {"device/serial", "deadbeef"}},
      {{"device/wwid", "naa.5000c500a1b2c3d4"}, {"removable", "1"}},
      {{"dm/uuid", ""}},
      {{"dm/uuid", "CRYPT-PLAIN-scratch-disk"}},
      {{"dm/uuid", "part1-devnode_7:0_Wh5pYvM"}}};
  for (const Attributes& disk : disks) EXPECT_EQ(IdAlone(disk), 0U) << disk.begin()->second;
  EXPECT_EQ(Id(makedev(9, 9)), 0U);
}

TEST_F(IdentityTest, TwinsBySerialAreUnknownAndTwinsByWwidAreOneDisk) {
  const dev_t first = Attach("vda", {{"serial", "AB4711X9"}});
  EXPECT_NE(Id(first), 0U);
  const dev_t second = Attach("vdb", {{"serial", "AB4711X9"}});
  EXPECT_EQ(Id(first), 0U);
  EXPECT_FALSE(Facts(first).place.Overlaps(Facts(second).place));

  const Attributes path = {{"device/wwid", "naa.5000c500a1b2c3d4"}};
  EXPECT_TRUE(Facts(Attach("sda", path)).place.Overlaps(Facts(Attach("sdb", path)).place));
}

TEST_F(IdentityTest, AGivenTextVouchesButHidesNoChange) {
  EXPECT_NE(IdAlone({}, "mine"), 0U);
  EXPECT_EQ(IdAlone({}, "mine"), IdAlone({}, "mine"));
  EXPECT_NE(IdAlone({}, "mine"), IdAlone({}, "yours"));
  const Attributes known = {{"wwid", "eui.0025388b91c40e17"}};
  EXPECT_NE(IdAlone(known, "mine"), IdAlone({{"wwid", "eui.0025388b91c40e18"}}, "mine"));
  EXPECT_NE(IdAlone(known, "mine"), IdAlone(known, "restored"));
}

TEST_F(IdentityTest, NobodyCanVouchForADiskInRamBeyondThisBoot) {
  for (const char* name : {"zram0", "ram0"}) {
    const dev_t disk = Attach(name, {});
    EXPECT_EQ(Id(disk), 0U);
    EXPECT_EQ(Id(Partition(absl::StrCat(name, "/", name, "p1"), 8, kUuid)), 0U);
    EXPECT_NE(Id(disk, "mine", 1), 0U);
    EXPECT_NE(Id(disk, "mine", 1), Id(disk, "mine", 2));
  }
}

TEST_F(IdentityTest, APartitionIsKnownByItsDiskAndStartOrByItsUuid) {
  const dev_t disk = Attach("sda", {{"device/wwid", "naa.5000c500a1b2c3d4"}});
  const dev_t first = Partition("sda/sda1", 100);
  const dev_t second = Partition("sda/sda2", 200);
  EXPECT_EQ(std::set<uint64_t>({0, Id(disk), Id(first), Id(second)}).size(), 4U);
  EXPECT_TRUE(Facts(disk).place.Overlaps(Facts(second).place));
  EXPECT_FALSE(Facts(first).place.Overlaps(Facts(second).place));

  Attach("vda", {});
  EXPECT_EQ(Id(Partition("vda/vda1", 100, "a41f09c2-01")), 0U);
  const dev_t by_udev = Partition("vda/vda2", 200);
  EXPECT_EQ(Id(by_udev), 0U);
  fs::create_directories(root_ / "dev/disk/by-partuuid");
  fs::create_symlink("../../vda2", root_ / "dev/disk/by-partuuid" / kUuid);
  EXPECT_NE(Id(by_udev), 0U);
  Attach("vdb", {});
  EXPECT_EQ(Id(Partition("vdb/vdb2", 200, kUuid)), 0U) << "it is a copy";
}

TEST_F(IdentityTest, ALoopDeviceIsItsFileFromAnOffset) {
  const std::string path = root_ / "image";
  std::ofstream(path) << "contents";
  struct statx file = {};
  ASSERT_EQ(statx(AT_FDCWD, path.c_str(), 0, STATX_BASIC_STATS | STATX_BTIME, &file), 0);
  if (ExamineFile(file).file_id == 0) GTEST_SKIP() << ExamineFile(file).doubt;
  const auto loop = [&](const std::string& backing, const char* offset) {
    return Attach(absl::StrCat("loop", minor_), {{"loop/backing_file", backing},
                                                 {"loop/offset", offset},
                                                 {"size", "1"},
                                                 {"diskseq", absl::StrCat(minor_)}});
  };
  const dev_t first = loop(path, "0");
  const dev_t again = loop(path, "0");
  const dev_t later = loop(path, "512");
  EXPECT_EQ(Id(first), Id(again));
  EXPECT_EQ(VolumeEpoch(Facts(first), 1), VolumeEpoch(Facts(again), 1));
  EXPECT_EQ(std::set<uint64_t>({0, Id(first), Id(later)}).size(), 3U);
  EXPECT_TRUE(Facts(later).place.Overlaps(ExamineFile(file).place));
  EXPECT_FALSE(Facts(later).place.Overlaps(Facts(first).place));
  EXPECT_EQ(Id(loop(path + " (deleted)", "0")), 0U);
  EXPECT_EQ(ExamineDevice(root_, first, file.stx_ino + 1).identity, "");
}

TEST_F(IdentityTest, ADiskThatWasAttachedAnewHasAnotherEpoch) {
  const DiskFacts before = Facts(Attach("sda", {{"diskseq", "3"}}));
  EXPECT_NE(VolumeEpoch(before, 100), VolumeEpoch(Facts(Attach("sdb", {{"diskseq", "4"}})), 100));
  EXPECT_NE(VolumeEpoch(before, 100), VolumeEpoch(before, 200));
}

TEST_F(IdentityTest, AFileHasTheIdOfTheReleaseOnlyWithItsTimeOfBirth) {
  struct statx file = {.stx_mask = STATX_BTIME, .stx_ino = 0x1234, .stx_btime = {2, 5}};
  EXPECT_EQ(VolumeId(ExamineFile(file), "", 1), 0x1234'0000'0000U ^ 2'000'000'005U);
  EXPECT_EQ(VolumeEpoch(ExamineFile(file), 77), 77U);
  file.stx_mask = 0;
  EXPECT_EQ(VolumeId(ExamineFile(file), "", 1), 0U);
  EXPECT_NE(VolumeId(ExamineFile(file), "mine", 1), 0U);
}

TEST_F(IdentityTest, TheIdOfADiskIsTheSameInEveryVersion) {
  EXPECT_EQ(IdAlone({{"wwid", "eui.0025388b91c40e17"}}, "mine"), 0x36c2696e4832c1a2U);
}

}  // namespace
}  // namespace skua::blk::serve
