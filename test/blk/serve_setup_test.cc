// What `skua-blk serve` does before it listens: its flags, its access rules, and opening volumes.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "blk/serve/access.h"
#include "blk/serve/hole_finder.h"
#include "blk/serve/ring.h"
#include "blk/serve/volume.h"

namespace skua::blk::serve {
namespace {

using testing::HasSubstr;

constexpr unsigned kReadAndWrite = SKUA_ACCESS_READ | SKUA_ACCESS_WRITE;

template <typename Result>
std::string CauseOf(const Result& result) {
  return std::string(result.status().message());
}

absl::StatusOr<std::vector<VolumeOptions>> ParseFlags(const std::string& text) {
  std::vector<std::string> words = absl::StrSplit(text, ' ');
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  apps::CommandLine line("test", "", "", "");
  VolumeFlags flags;
  flags.AddTo(line);
  testing::internal::CaptureStderr();
  const bool has_failed = line.Parse(arguments).has_value();
  const std::string said = testing::internal::GetCapturedStderr();
  return has_failed ? absl::InvalidArgumentError(said) : flags.Resolve();
}

TEST(VolumeFlagsTest, EachVolumeGetsItsOwnSettingsInAnyOrder) {
  const auto volumes =
      ParseFlags(
          "--size b=2M --direct-volume a --volume a=x=1,y.img --volume=b=b.img --ram c=1k "
          "--read-only-volume b --identity a=UUID=7 --file first --size 3k")
          .value();
  ASSERT_EQ(volumes.size(), 4U);
  const auto fields = [&](size_t index) {
    const VolumeOptions& each = volumes[index];
    return absl::StrCat(each.name, "|", each.path, "|", each.size_bytes.value_or(0), "|",
                        each.identity, each.read_only ? "|ro" : "", each.direct ? "|direct" : "");
  };
  EXPECT_EQ(fields(0), "|first|3072|");
  EXPECT_EQ(fields(1), "a|x=1,y.img|0|UUID=7|direct");
  EXPECT_EQ(fields(2), "b|b.img|2097152||ro");
  EXPECT_EQ(fields(3), "c||1024|");
}

TEST(VolumeFlagsTest, TheOnlyVolumeNeedsNoName) {
  EXPECT_EQ(ParseFlags("--volume a=x --size 1k")->front().size_bytes, 1024U);
  EXPECT_EQ(ParseFlags("--volume a=x --identity mine")->front().identity, "mine");
  EXPECT_EQ(ParseFlags("--file x --identity UUID=7")->front().identity, "UUID=7");
  EXPECT_EQ(ParseFlags("--file x --ram a=1k --identity =UUID=7")->front().identity, "UUID=7");
}

TEST(VolumeFlagsTest, AMistakeIsNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"--direct", "is needed"},
      {"--file x --ram 1k", "exactly one of"},
      {"--volume disk.img", "not NAME=PATH"},
      {"--volume a=", "has no path"},
      {"--volume =x", "'' is no name"},
      {"--volume a/b=x", "'a/b' is no name"},
      {"--volume " + std::string(64, 'n') + "=x", "is no name"},
      {"--volume a=x --ram a=1k", "two volumes have the name 'a'"},
      {"--volume a=x --volume b=y --size 1k", "write --size NAME=1k"},
      {"--volume a=x --identity b=mine", "no volume has the name 'b'"},
      {"--volume a=x --identity a=", "is empty"},
      {"--volume a=x --identity 1 --identity 2", "has two"},
      {"--volume a=x --read-only-volume A", "no volume has the name 'A'"},
      {"--volume a=x --identity serial=abc123", "write --identity a=serial=abc123"},
      {"--volume a=x --volume b=y --identity serial=1", "write --identity NAME=serial=1"},
      {"--volume a=x --size a=1k --size a=2k", "has two"},
      {"--volume a=x --size a=1k --size 2k", "has two"},
      {"--volume a=x --size 1k --size a=2k", "has two"},
      {"--file x --size 0", "more than zero"},
      {"--ram a=0", "more than zero"},
      {"--ram 1k --size 1k", "--size goes with --file"},
      {"--ram 1k --identity mine", "lost at exit"},
      {"--ram a=1k --direct-volume a", "is RAM"}};
  for (const auto& [text, cause] : mistakes)
    EXPECT_THAT(CauseOf(ParseFlags(text)), HasSubstr(cause));
}

TEST(AccessRulesTest, RulesAddUpAndAllElseIsRefused) {
  const AccessRules rules = AccessRules::Parse(
                                "\xEF\xBB\xBF# Saved on Windows\r\n"
                                "00000000000000aa\twrite  db, logs # Alice\r\n\r\n"
                                "0x00000000000000BB Read *\r\n"
                                "* read logs",
                                {"", "db", "logs"})
                                .value();
  EXPECT_EQ(rules.RightsOf(0, 0xaa), 0U);
  EXPECT_EQ(rules.RightsOf(1, 0xaa), kReadAndWrite);
  EXPECT_EQ(rules.RightsOf(2, 0xaa), kReadAndWrite);
  EXPECT_EQ(rules.RightsOf(0, 0xbb), SKUA_ACCESS_READ);
  EXPECT_EQ(rules.RightsOf(1, 0xcc), 0U);
  EXPECT_EQ(rules.RightsOf(2, 0xcc), SKUA_ACCESS_READ);
}

TEST(AccessRulesTest, AMistakeNamesItsLineAndNeverAKey) {
  const auto cause = [](const std::string& text) {
    return CauseOf(AccessRules::Parse(text, {"db"}));
  };
  EXPECT_EQ(cause("# None\n"), "it has no rule");
  EXPECT_EQ(cause("\n* read bd"), "line 2: no volume has the name 'bd'");
  EXPECT_EQ(cause("# Old\r* read db\r\n* read bd\r"), "line 3: no volume has the name 'bd'");
  EXPECT_THAT(cause("* read"), HasSubstr("and the volumes"));
  EXPECT_THAT(cause("* rw db"), HasSubstr("read or write"));
  EXPECT_THAT(cause("0000000000000000 read db"), HasSubstr("16 hex digits"));
  EXPECT_THAT(cause(std::string(64, 'e') + " read db"), testing::Not(HasSubstr("eeee")));
  EXPECT_THAT(cause(std::string("*\0 \0", 4)), HasSubstr("UTF-8"));
}

class SetupTest : public testing::Test {
 protected:
  SetupTest() { std::filesystem::create_directory(folder_); }
  ~SetupTest() override { std::filesystem::remove_all(folder_); }

  const std::string folder_ = absl::StrCat(testing::TempDir(), "skua-setup-test.", getpid());
  const std::string path_ = folder_ + "/file";
};

TEST_F(SetupTest, NewRulesAreTakenOnlyOnceTheyRestAndAreSound) {
  std::ofstream(path_) << "* read db";
  const std::unique_ptr<AccessFile> file = AccessFile::Open(path_, {"db"}).value();
  AccessFile::View view(*file);
  const auto refresh = [&] {
    file->Refresh();
    return view.rules().RightsOf(0, 1);
  };
  std::ofstream(path_) << "* write db";
  EXPECT_EQ(refresh(), SKUA_ACCESS_READ);
  EXPECT_EQ(refresh(), kReadAndWrite);
  std::ofstream(path_) << "* reed db";
  for (int i = 0; i < 3; ++i) EXPECT_EQ(refresh(), kReadAndWrite);
  std::filesystem::remove(path_);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(refresh(), kReadAndWrite);
  EXPECT_THAT(CauseOf(AccessFile::Open(path_, {"db"})), HasSubstr("cannot open"));
  EXPECT_THAT(CauseOf(AccessFile::Open(folder_, {"db"})), HasSubstr("cannot read"));
}

TEST_F(SetupTest, AFileIsNeverShrunkAndKeepsItsIdentity) {
  const auto open = [&](std::optional<uint64_t> size_bytes) {
    return OpenVolumes({{.path = path_, .size_bytes = size_bytes}});
  };
  EXPECT_EQ(CauseOf(open({})), path_ + " does not exist; --size creates it");
  const uint64_t id = open(8192)->front().id;
  EXPECT_THAT(CauseOf(open(4096)), HasSubstr("has 8192 bytes, not 4096"));
  EXPECT_EQ(open({})->front().file->size_bytes(), 8192U);
  EXPECT_EQ(open(16384)->front().id, id);
  EXPECT_THAT(CauseOf(OpenVolumes({{.path = "/dev/null"}})), HasSubstr("neither a file nor"));
}

TEST_F(SetupTest, TheSameFileIsRefusedUnderAnotherPath) {
  std::ofstream(path_) << "contents";
  std::filesystem::create_hard_link(path_, folder_ + "/hard");
  std::filesystem::create_symlink(path_, folder_ + "/soft");
  for (const char* other : {"/file", "/hard", "/soft"}) {
    EXPECT_THAT(CauseOf(OpenVolumes({{.name = "a", .path = path_},
                                     {.name = "b", .path = folder_ + other, .identity = "b"}})),
                HasSubstr("are the same disk"));
  }
}

TEST_F(SetupTest, ASearchForHolesIsBounded) {
  constexpr uint32_t kStride = 128 << 10;
  const Descriptor file(open(path_.c_str(), O_RDWR | O_CREAT, 0600));
  for (off_t i = 0; i < 200; ++i) ASSERT_EQ(pwrite(file.get(), "x", 1, i * kStride), 1);
  const auto extents = HoleFinder(file.get()).Find(0, uint64_t{199} * kStride, 0);
  if (extents.size() == 1) GTEST_SKIP() << "this file system shows no such holes";
  ASSERT_EQ(extents.size(), HoleFinder::kMostExtents);
  EXPECT_EQ(extents[0].flags, 0U);
  EXPECT_EQ(extents[1].flags, SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO);
  EXPECT_EQ(extents[0].length + extents[1].length, kStride);
}

TEST_F(SetupTest, ARingTakesMoreCallsThanItHasEntriesIntoSlabsThatComeAndGo) {
  std::ofstream(path_) << "x";
  const Descriptor file(open(path_.c_str(), O_RDONLY));
  const auto ring = Ring::Open(2, 128, [](skua_blk_io* io, int result) { io->length += result; });
  if (!ring.ok()) GTEST_SKIP() << ring.status();
  for (int round = 0; round < 2; ++round) {
    auto* const slab = static_cast<std::byte*>((*ring)->AllocateSlab());
    const bool is_registered = (*ring)->registered_slabs() == 1;
    skua_blk_io total = {};
    for (size_t i = 0; i < 3000; ++i) {
      (*ring)->Start({SKUA_BLK_READ, file.get(), slab + i, 0, 1, 0, &total});
    }
    while (total.length < 3000) (*ring)->Step();
    EXPECT_EQ(std::count(slab, slab + 4000, std::byte{'x'}), 3000);
    (*ring)->FreeSlab(slab);
    if (!is_registered) GTEST_SKIP() << "buffers cannot be registered here";
    EXPECT_EQ((*ring)->registered_slabs(), 0U);
  }
}

}  // namespace
}  // namespace skua::blk::serve
