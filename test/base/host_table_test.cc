#include "base/host_table.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <string>
#include <thread>

#include "base/host_cache.h"

namespace skua::base {
namespace {

IpHost Numbered(unsigned number) { return *IpHost::Parse("fd00::" + std::to_string(number)); }

TEST(IpHost, ReadsWhatItWrites) {
  for (const char* text :
       {"192.0.2.1", "2001:db8::1", "::1", "::", "fe80::1%lo", "fe80::1%999999"}) {
    EXPECT_EQ(IpHost::Parse(text).value().ToString(), text);
  }
  EXPECT_EQ(IpHost::Parse("::ffff:192.0.2.1"), IpHost::FromIpv4(0xc0000201));
  EXPECT_EQ(IpHost::Parse("FD00::1%lo")->ToString(7), "[fd00::1]:7");
  for (const char* text : {"", "10.0.2", "[::1]", "fe80::1%", "fe80::1%no-such", "10.0.0.1%lo"}) {
    EXPECT_EQ(IpHost::Parse(text), std::nullopt) << text;
  }
}

TEST(IpHost, ComparesPrefixesWithinAFamily) {
  EXPECT_TRUE(IpHost::Parse("10.0.0.1")->SharesPrefix(*IpHost::Parse("10.0.1.1"), 23));
  EXPECT_FALSE(IpHost::Parse("10.0.0.1")->SharesPrefix(*IpHost::Parse("10.0.1.1"), 24));
  EXPECT_TRUE(Numbered(2).SharesPrefix(Numbered(3), 127));
  EXPECT_FALSE(Numbered(2).SharesPrefix(Numbered(3), 128));
  EXPECT_FALSE(Numbered(2).SharesPrefix(IpHost::FromIpv4(2), 0));
}

TEST(HostTable, LeavesIpv4AsItIsAndTellsScopesApart) {
  HostTable table({1, 2});
  EXPECT_EQ(table.Intern(IpHost::FromIpv4(5), 7), Address::FromIpv4(5, 7));
  EXPECT_EQ(table.Intern(IpHost(), 7), kAnyIpv6.WithPort(7));
  EXPECT_EQ(table.size(), 0U);
  EXPECT_NE(table.Name(*IpHost::Parse("fe80::1%7"), 7), table.Name(*IpHost::Parse("fe80::1%8"), 7));
}

TEST(HostTable, ForgetsHostsThatWereOnlyMetAndGivesThemTheSameNameAgain) {
  HostTable table({1, 2}, /*most_hosts=*/8, /*most_met=*/2);
  const Address given = table.Intern(Numbered(1), 7).value();
  const Address held = table.Hold(Numbered(2), 7).value();
  const Address met = table.Intern(Numbered(3), 7, HostTable::Origin::kMet).value();
  for (unsigned i = 10; i < 100; ++i)
    ASSERT_TRUE(table.Intern(Numbered(i), 7, HostTable::Origin::kMet));
  EXPECT_EQ(table.size(), 4U);
  EXPECT_EQ(table.Find(given), Numbered(1));
  EXPECT_EQ(table.Find(WithAlias(held, 3)), Numbered(2));
  EXPECT_EQ(table.Format(met), "[unknown]:7");
  EXPECT_EQ(table.Intern(Numbered(3), 7), met);
}

TEST(HostTable, RefusesANewHostOnlyWhileAllAreHeld) {
  HostTable table({1, 2}, /*most_hosts=*/2, /*most_met=*/2);
  const Address first = table.Hold(Numbered(1), 7).value();
  ASSERT_TRUE(table.Hold(Numbered(2), 7));
  EXPECT_FALSE(table.Intern(Numbered(3), 7));
  table.Release(first);
  EXPECT_TRUE(table.Intern(Numbered(3), 7));
  EXPECT_EQ(table.Find(first), std::nullopt);
}

TEST(HostTable, IsInheritedByAChildThatForksAtAnyMoment) {
  const Address address = HostTable::OfProcess().Intern(Numbered(1), 7).value();
  std::atomic<bool> done = false;
  std::thread other([&] {
    while (!done) {
      HostTable::OfProcess().Find(address);
      std::this_thread::yield();
    }
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(HostTable::OfProcess().Find(address) == Numbered(1) ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  done = true;
  other.join();
}

TEST(HostCache, KeepsStrangersOutOfTheTableAndNeverLosesAHeldHost) {
  HostTable table({1, 2});
  HostCache cache(table);
  const Address peer = cache.Note(*IpHost::Parse("2001:db8::1"), 7);
  ASSERT_TRUE(cache.Hold(peer));
  for (unsigned i = 0; i < 100'000; ++i) {
    const IpHost::Octets octets = {0xfd, 0, static_cast<uint8_t>(i), static_cast<uint8_t>(i >> 8U),
                                   static_cast<uint8_t>(i >> 16U)};
    const IpHost stranger = IpHost::FromIpv6(octets.data());
    ASSERT_EQ(cache.Find(cache.Note(stranger, 7)), stranger);
  }
  EXPECT_EQ(table.size(), 1U);
  EXPECT_EQ(cache.Format(peer), "[2001:db8::1]:7");
}

}  // namespace
}  // namespace skua::base
