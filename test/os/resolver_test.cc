// From text to hosts.

#include "os/resolver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mount.h>

#include <string>

#include "namespaces.h"

namespace skua::os {
namespace {

// As ResolveAddress has it; or the error.
std::string Resolved(std::string_view text) {
  const absl::StatusOr<HostAndPort> parts = SplitHostAndPort(text);
  if (!parts.ok()) return std::string(parts.status().message());
  const auto hosts = ResolveHost(parts->host);
  return hosts.ok() ? hosts->front().ToString(parts->port) : std::string(hosts.status().message());
}

TEST(Resolver, TakesNumbersOfBothFamiliesAndNamesEachMistake) {
  for (const char* text : {"192.0.2.1:0", "[fd00::1]:7000", "[fe80::1%lo]:7000", "[::]:65535"}) {
    EXPECT_EQ(Resolved(text), text);
  }
  EXPECT_EQ(Resolved(" [FE80::1%1]:1 "), "[fe80::1%lo]:1");
  EXPECT_EQ(Resolved("[::ffff:192.0.2.1]:1"), "192.0.2.1:1");
  for (const auto& [text, words] : {std::pair("fd00::1:7000", "goes in brackets"),
                                    {"[fd00::1:7000", "a bracket is missing"},
                                    {"fd00::1]:7000", "a bracket is missing"},
                                    {"[fd00::1]", "a port from 0 to 65535"},
                                    {"[fd00::1]7000", "a port from 0 to 65535"},
                                    {"[]:1", "only an IPv6 address"},
                                    {"[fd00:::1]:1", "is not an IPv6 address"},
                                    {"[fe80::1]:1", "needs its interface"},
                                    {"[fe80::1%none]:1", "no interface \"none\""},
                                    {"[fe80::1%0]:1", "unknown scope"},
                                    {"[fd00::1%lo]:1", "only an address in fe80::/10"}}) {
    EXPECT_THAT(Resolved(text), testing::HasSubstr(words));
  }
}

TEST(Resolver, ANameWithBothFamiliesGivesIpv4UnlessOnlyIpv6HasARoute) {
  test::Isolated([] {
    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) != 0) {
      GTEST_SKIP() << "needs a mount namespace";
    }
    test::Shell(R"(hosts=$(mktemp); printf 'fd00::2 both\n10.0.0.2 both\nfd00::3 six\n' >$hosts
      mount --bind $hosts /etc/hosts; rm $hosts; ip link set lo up; wire e0 p0)");
    EXPECT_EQ(Resolved("both:1"), "10.0.0.2:1");
    EXPECT_EQ(Resolved("six:1"), "[fd00::3]:1");
    test::Shell("ip address add fd00::1/64 dev e0 nodad");
    EXPECT_EQ(Resolved("both:1"), "[fd00::2]:1");
    test::Shell("ip address add 10.0.0.1/24 dev e0");
    EXPECT_EQ(Resolved("both:1"), "10.0.0.2:1");
  });
}

}  // namespace
}  // namespace skua::os
