#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "common/command_line.h"
#include "common/device_string.h"
#include "common/histogram.h"
#include "common/units.h"

namespace skua::apps {
namespace {

using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;

template <typename Value>
bool FailsWith(const absl::StatusOr<Value>& result, const char* phrase) {
  return !result.ok() && result.status().ToString().find(phrase) != std::string::npos;
}

TEST(DeviceString, IsReadAsTheLibraryReadsIt) {
  const std::string_view device = "pci:0000:3b:00.0,ip=10.0.0.1/24 + udp:eth1, key_file = /c++/k";
  EXPECT_EQ(RailsOf(device).size(), 2U);
  EXPECT_EQ(KindOf(device), "pci");
  EXPECT_EQ(DeviceNameOf(device), "0000:3b:00.0");
  EXPECT_EQ(OptionOf(device, "ip"), "10.0.0.1/24");
  EXPECT_EQ(KeyFileOf(device), "/c++/k");
  EXPECT_EQ(DeviceNameOf("udp,key_file=a:b"), "");
  EXPECT_EQ(KeyFileOf("memif:a+b"), "");
  EXPECT_EQ(KeyFileOf("udp,key_file=/a+udp"), "/a+udp");
  EXPECT_EQ(KeyFileOf("udp,key_file=/a+udp:eth1"), "/a");
}

TEST(Units, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(*ParseSize("64"), 64U);
  EXPECT_EQ(*ParseSize("4k"), 4096U);
  EXPECT_EQ(*ParseSize("4 KiB"), 4096U);
  EXPECT_EQ(*ParseSize("1.5M"), 1536U * 1024);
  EXPECT_EQ(*ParseRate("20k"), 20e3);
  EXPECT_EQ(*ParseRate("1.5M/s"), 1.5e6);
  EXPECT_EQ(*ParseRate(" 2mpps"), 2e6);
  EXPECT_EQ(*ParseDuration("10\u03bcs"), 10us);
  EXPECT_EQ(*ParseCount("1.1k"), 1100U);
  EXPECT_EQ(*ParseDuration("10us"), 10us);
  EXPECT_EQ(*ParseDuration("0.25s"), 250ms);
  EXPECT_EQ(*ParseDuration("0"), 0ms);
}

TEST(Units, AnAmbiguousOneGetsAMessage) {
  EXPECT_TRUE(FailsWith(ParseSize("4kB"), "'4kB' is ambiguous"));
  EXPECT_TRUE(FailsWith(ParseRate("1m"), "ambiguous"));
  EXPECT_TRUE(FailsWith(ParseDuration("10"), "ambiguous"));
  EXPECT_TRUE(FailsWith(ParseDuration("1m"), "ambiguous"));
}

TEST(Units, BitsAndSharesAreNeverGuessed) {
  EXPECT_EQ(*ParseBitRate("10G"), 10e9);
  EXPECT_EQ(*ParseBitRate("2.5 Gb/s"), 2.5e9);
  EXPECT_EQ(*ParseBitRate("100mbit"), 100e6);
  EXPECT_EQ(*ParseShare("0"), 0);
  EXPECT_DOUBLE_EQ(*ParseShare("0.1%"), 1e-3);
  EXPECT_TRUE(FailsWith(ParseBitRate("1GB/s"), "ambiguous"));
  EXPECT_TRUE(FailsWith(ParseBitRate("10000"), "ambiguous"));
  EXPECT_TRUE(FailsWith(ParseShare("0.1"), "ambiguous"));
  EXPECT_TRUE(FailsWith(ParseShare("101%"), "over 100%"));
}

TEST(Units, NonsenseIsRefused) {
  for (const char* text : {"", "k", "nan", "inf", "-1", "1.5", "4x", "1e30", "4k4"}) {
    EXPECT_FALSE(ParseSize(text).ok()) << text;
    EXPECT_FALSE(ParseCount(text).ok()) << text;
  }
}

TEST(Units, ArePrintedToThreeDigits) {
  EXPECT_EQ(FormatSize(1000), "1000 B");
  EXPECT_EQ(FormatSize(1536), "1.5 KiB");
  EXPECT_EQ(FormatCount(999'900), "1 M");
  EXPECT_EQ(FormatDuration(1254), "1.25 us");
  EXPECT_EQ(FormatShare(0), "0%");
  EXPECT_EQ(FormatShare(1), "100%");
  EXPECT_EQ(FormatShare(0.12345), "12.3%");
  EXPECT_EQ(FormatShare(1e-9), "0.0000001%");
  EXPECT_EQ(FormatShare(0.999999), "99.9999%");
}

TEST(Histogram, PercentilesAreWithinOnePercentAndNeverLow) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> values(100'000);
  Histogram histogram;
  for (uint64_t& value : values) {
    value = random();
    value >>= random() % 64;
    histogram.Record(value);
  }
  std::sort(values.begin(), values.end());
  for (const size_t rank : {1, 10'000, 50'000, 99'000, 99'900, 99'999, 100'000}) {
    const uint64_t exact = values[rank - 1];
    const uint64_t estimate = histogram.Percentile(static_cast<double>(rank) / 1000);
    EXPECT_GE(estimate, exact);
    EXPECT_LE(estimate - exact, exact / 128);
  }
}

TEST(Histogram, SurvivesATripToAnotherProcess) {
  Histogram here;
  Histogram there;
  here.Record(10);
  there.Record(20);
  there.Record(3'000'000);
  ASSERT_TRUE(here.MergeWords(there.ToWords()));
  ASSERT_TRUE(here.MergeWords(Histogram().ToWords()));
  EXPECT_EQ(here.count(), 3U);
  EXPECT_EQ(here.min(), 10U);
  EXPECT_EQ(here.Percentile(50), 20U);
  EXPECT_EQ(here.max(), 3'000'000U);
  EXPECT_EQ(here.mean(), 1'000'010);
  EXPECT_FALSE(here.MergeWords(std::vector<uint64_t>{0, 0, 0, 1U << 20U, 1}));
  here.Clear();
  EXPECT_EQ(here.Percentile(99), 0U);
}

class CommandLineTest : public testing::Test {
 protected:
  // What it complains of; empty if nothing.
  std::string Parse(std::vector<std::string> words) {
    CommandLine line("tool", "", "", "");
    line.Add("size", "BYTES", "", Into(size_, ParseSize));
    line.Add("label", "TEXT", "", Into(label_));
    line.AddSwitch("verify", "", verify_);
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    testing::internal::CaptureStderr();
    const std::optional<int> exit_status = line.Parse(arguments);
    const std::string complaint = testing::internal::GetCapturedStderr();
    EXPECT_EQ(exit_status.value_or(0),
              complaint.find("--help") == std::string::npos ? 0 : kUsageExitStatus);
    return complaint.substr(0, complaint.find('\n'));
  }

  std::string label_;
  uint64_t size_ = 0;
  bool verify_ = false;
};

TEST_F(CommandLineTest, TakesBothFormsOfAValue) {
  EXPECT_EQ(Parse({"--size", "1k", "--verify"}), "");
  EXPECT_EQ(size_, 1024U);
  EXPECT_TRUE(verify_);
  EXPECT_EQ(Parse({"--size=2"}), "");
  EXPECT_EQ(size_, 2U);
}

TEST_F(CommandLineTest, TheLastOfARepeatedOptionHolds) {
  EXPECT_THAT(Parse({"--size", "1", "--verify", "--size", "2", "--verify"}),
              testing::HasSubstr("warning: --size is given more than once"));
  EXPECT_EQ(size_, 2U);
}

TEST_F(CommandLineTest, TakesAValueAsItIs) {
  for (const std::string value : {"", "--verify", "-h", "[a,b]", "a=b", "{}", "%%"}) {
    EXPECT_EQ(Parse({"--label=" + value, "--size", "1"}), "");
    EXPECT_EQ(label_, value);
    EXPECT_FALSE(verify_);
  }
}

TEST_F(CommandLineTest, NamesEachMistake) {
  EXPECT_EQ(Parse({"--sise", "1"}), "tool: unknown option '--sise'");
  EXPECT_EQ(Parse({"--size"}), "tool: --size needs BYTES");
  EXPECT_EQ(Parse({"--size", "--verify"}), "tool: --size needs BYTES");
  EXPECT_EQ(Parse({"--verify=no"}), "tool: --verify takes no value");
  EXPECT_EQ(Parse({"stray"}), "tool: unexpected argument 'stray'");
  EXPECT_TRUE(Parse({"--size", "big"}).starts_with("tool: --size: 'big' is not a number"));
}

}  // namespace
}  // namespace skua::apps
