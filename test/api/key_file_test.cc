// Key files as people save them, and as they get them wrong.

#include <gmock/gmock.h>
#include <skua/inspect.h>
#include <skua/worker.h>
#include <sys/stat.h>

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "api/key_fixture.h"

namespace skua::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class KeyFiles : public testing::Test {
 protected:
  std::vector<KeyId> IdsIn(const std::string& text) {
    file_.Write(text);
    const auto keys = ReadKeyFile(file_.path());
    EXPECT_TRUE(keys.ok()) << keys.status();
    std::vector<KeyId> ids;
    for (const SecretKey& key : keys.value_or(std::vector<SecretKey>())) ids.push_back(IdOf(key));
    return ids;
  }

  // As a program hears it that names the file in its device.
  std::string FaultOf(const std::string& text) {
    file_.Write(text);
    return std::string(Worker::Open({.device = file_.device()}).status().message());
  }

  const std::string one_ = HexOf(KeyNumbered(1));
  const std::string two_ = HexOf(KeyNumbered(2));
  ScratchKeyFile file_;
};

TEST_F(KeyFiles, AreReadAsPeopleSaveThem) {
  std::string wide = "\xff\xfe";
  for (const char letter : one_ + "\r\n" + two_ + "\r\n") wide += {letter, '\0'};
  for (const std::string& text : {
           one_ + "\n" + two_ + "\n",
           one_ + "\n" + two_,
           absl::AsciiStrToUpper(one_) + "\n0x" + two_ + "\n",
           "\xef\xbb\xbf" + one_ + "\r\n" + two_ + "\r\n",
           one_ + "\r" + two_ + "\r",
           "# Cl\xc3\xa9s\n\n \t" + one_ + "  # in use\n#" + one_ + "\n\n" + two_ + "\t\n\n",
           wide,
       }) {
    EXPECT_THAT(IdsIn(text), ElementsAre(IdOf(KeyNumbered(1)), IdOf(KeyNumbered(2)))) << text;
  }
}

TEST_F(KeyFiles, AFaultNamesItsLineAndNeverTheKey) {
  const std::vector<std::pair<std::string, const char*>> faults = {
      {two_.substr(0, 62), "too short"},
      {two_ + "00", "too long"},
      {two_.substr(0, 40) + "g" + two_.substr(41), "character 41"},
      {two_ + " " + one_, "character 65"},
      {two_.substr(0, 32) + '\0' + two_.substr(33), "character 33"}};
  for (const auto& [line, cause] : faults) {
    EXPECT_THAT(FaultOf("# Ours\r\n" + one_ + "\r\n" + line + "\r\n"),
                AllOf(HasSubstr(file_.path() + ", line 3"), HasSubstr(cause),
                      Not(HasSubstr(one_.substr(0, 8))), Not(HasSubstr(two_.substr(0, 8)))));
  }
  EXPECT_THAT(FaultOf(""), HasSubstr("empty"));
  EXPECT_THAT(FaultOf("# " + one_), AllOf(HasSubstr("empty"), Not(HasSubstr(one_))));
  std::string many;
  for (size_t i = 0; i <= kMaxKeys; ++i) many += one_ + "\n";
  EXPECT_THAT(FaultOf(many), HasSubstr("line 4097"));
}

TEST_F(KeyFiles, APathThatIsNoKeyFileNeverMeansClearText) {
  for (const std::string& path : {std::string(), file_.path() + ".missing", testing::TempDir(),
                                  std::string("/dev/zero"), one_}) {
    const auto worker = Worker::Open({.device = "udp:lo,key_file=" + path});
    ASSERT_FALSE(worker.ok()) << path;
    EXPECT_THAT(std::string(worker.status().message()), Not(HasSubstr(one_)));
    EXPECT_FALSE(ProbeDevice("udp:lo,key_file=" + path).ok()) << path;
  }
}

TEST_F(KeyFiles, OneThatOthersCanReadGetsAWarning) {
  file_.Write(one_);
  EXPECT_THAT(ProbeDevice(file_.device())->warnings, Not(Contains(HasSubstr("key file"))));
  EXPECT_THAT(ProbeDevice(file_.device())->facts, Contains(HasSubstr("1 key from")));
  ASSERT_EQ(chmod(file_.path().c_str(), 0640), 0);
  EXPECT_THAT(ProbeDevice(file_.device())->warnings,
              Contains(AllOf(HasSubstr("can read the key file"), HasSubstr("chmod 600"))));
}

}  // namespace
}  // namespace skua::test
