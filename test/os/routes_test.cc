// The choice of a host's own address, and routes, on networks as they are found in the field.

#include "os/routes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "namespaces.h"

namespace skua::os {
namespace {

using test::Isolated;
using test::Shell;
using testing::HasSubstr;

// The host, with a question mark if it is a guess; or the error.
std::string Chosen(std::string_view interface = {}, Family family = Family::kAny) {
  const absl::StatusOr<AddressChoice> choice = ChooseOwnAddress(family, interface);
  if (!choice.ok()) return std::string(choice.status().message());
  EXPECT_THAT(choice->reason, HasSubstr(choice->host.ToString()));
  return choice->host.ToString() + (choice->guess ? "?" : "");
}

base::IpHost HostOf(const char* text) { return base::IpHost::Parse(text).value_or(base::IpHost()); }

TEST(OwnAddress, IsTheDefaultRoutesSourceByAllRules) {
  Isolated([] {
    Shell(R"(ip link set lo up; wire e0 p0; wire e1 p1
      ip address add 10.0.0.1/24 dev e0; ip address add 10.1.0.1/24 dev e1
      ip address add 10.2.0.1/24 dev e1; ip address add 10.2.0.9/24 dev e1 label e1:1)");
    EXPECT_EQ(Chosen(), "10.0.0.1?");
    EXPECT_EQ(Chosen("e1"), "10.1.0.1");
    EXPECT_EQ(Chosen("e1:1"), "10.2.0.9");
    Shell("ip route add default via 10.2.0.2; ip route add 203.0.113.0/24 dev e0");
    EXPECT_EQ(Chosen(), "10.2.0.1");
    EXPECT_EQ(Chosen("e0"), "10.0.0.1");
    Shell("ip route replace default via 10.2.0.2 src 10.2.0.9");
    EXPECT_EQ(Chosen(), "10.2.0.9");
    Shell("ip route replace default nexthop via 10.1.0.2 nexthop via 10.0.0.2");
    EXPECT_EQ(Chosen(), "10.1.0.1?");
    Shell("ip route add default via 10.0.0.2 table 7; ip rule add lookup 7");
    EXPECT_EQ(Chosen(), "10.0.0.1");
    Shell("ip route replace blackhole default table 7");
    EXPECT_EQ(Chosen(), "10.0.0.1?");
  });
}

TEST(OwnAddress, MayBeOnLoopbackBehindUnnumberedUplinks) {
  Isolated([] {
    Shell("ip link set lo up; wire e0 p0; wire e1 p1; ip link set e0 mtu 9000");
    EXPECT_EQ(Chosen(), "127.0.0.1");
    EXPECT_EQ(Chosen("lo"), "127.0.0.1");
    Shell("ip address add 10.9.0.1/32 dev lo");
    EXPECT_EQ(Chosen(), "10.9.0.1");
    EXPECT_EQ(Chosen("lo"), "10.9.0.1");
    Shell("ip route add default nexthop via inet6 fe80::2 dev e0 nexthop via inet6 fe80::2 dev e1");
    EXPECT_EQ(Chosen(), "10.9.0.1");
    EXPECT_EQ(ChooseOwnAddress()->mtu, 9000U);

    // With no default route it could be a load balancer's, unless a route names it.
    Shell("ip route flush exact 0/0; ip address add 10.0.0.1/24 dev e0");
    EXPECT_EQ(Chosen(), "10.0.0.1?");
    Shell("ip route add 10.9.0.0/16 via 10.0.0.2 src 10.9.0.1");
    EXPECT_EQ(Chosen(), "10.9.0.1?");
  });
}

TEST(OwnAddress, IsAContainerBridgesOnlyIfThereIsNoOther) {
  Isolated([] {
    Shell(R"(ip link set lo up; n=0
      for bridge in docker0 br-0a1b2c3d4e5f cni0 virbr0 lab; do
        n=$((n + 1)); ip link add name $bridge up type bridge; wire v$n c$n
        ip link set v$n master $bridge; ip address add 172.1$n.0.1/16 dev $bridge; settle $bridge
      done)");
    EXPECT_EQ(Chosen(), "172.15.0.1?");
    Shell("wire bmc p1; ip address add 169.254.3.1/16 dev bmc; ip link del lab");
    EXPECT_EQ(Chosen(), "169.254.3.1?");
    Shell("wire e0 p0; ip address add fd00::1/64 dev e0 nodad");
    EXPECT_EQ(Chosen(), "fd00::1?");
    Shell("ip address add 10.0.0.1/24 dev e0");
    EXPECT_EQ(Chosen(), "10.0.0.1?");
    EXPECT_THAT(ChooseOwnAddress()->reason, HasSubstr("docker0 (for containers or guests)"));
    EXPECT_EQ(Chosen("docker0"), "172.11.0.1");

    // A macvlan stands in for a NIC.
    Shell(R"(ip address flush dev e0; ip link add name br-lan up type bridge
      ip link add link e0 name nic master br-lan up type macvlan
      ip address add 10.0.0.1/24 dev br-lan; settle br-lan)");
    EXPECT_EQ(Chosen(), "10.0.0.1?");
  });
}

TEST(OwnAddress, OfIpv6IsNeitherTentativeNorDeprecatedNorLinkLocalIfItCanBeHelped) {
  Isolated([] {
    Shell(R"(ip link set lo up; wire e0 p0; sysctl -qw net.ipv6.conf.e0.dad_transmits=1000
      ip address add fd00::7/64 dev e0)");
    EXPECT_THAT(Chosen("e0"), HasSubstr("fd00::7 on e0 is tentative"));
    Shell("ip address add fe80::1/64 dev e0 nodad; ip route add default via fe80::2 dev e0");
    EXPECT_EQ(Chosen(), "127.0.0.1");
    EXPECT_EQ(Chosen("e0"), "fe80::1%e0?");
    Shell("ip address add fd00::1/64 dev e0 nodad");
    Shell("ip address add fd00::2/64 dev e0 nodad preferred_lft 0");
    EXPECT_EQ(Chosen(), "fd00::1");
    Shell("ip -6 route del default");
    EXPECT_THAT(Chosen(), testing::StartsWith("fd00::1"));
    Shell("ip address add 10.0.0.1/24 dev e0");
    EXPECT_EQ(Chosen(), "10.0.0.1");
    EXPECT_EQ(Chosen("e0", Family::kIpv6), "fd00::1");
  });
}

TEST(Routes, GiveSourceGatewayAndInterfaceOrSayThatThereIsNone) {
  Isolated([] {
    Shell(R"(ip link set lo up; wire e0 p0; ip address add 10.0.0.1/24 dev e0
      ip address add fd00::1/64 dev e0 nodad; ip route add fd01::/64 via fe80::2 dev e0
      ip route add 10.1.0.0/24 via 10.0.0.2 mtu 1300; ip route add prohibit 10.2.0.0/24)");
    const Route route = *FindRoute(HostOf("10.1.0.5"));
    EXPECT_EQ(route.source, HostOf("10.0.0.1"));
    EXPECT_EQ(route.gateway, HostOf("10.0.0.2"));
    EXPECT_EQ(route.interface, FindInterface(*ListInterfaces(), "e0")->index);
    EXPECT_EQ(route.mtu, 1300U);
    EXPECT_EQ(FindRoute(HostOf("fd01::5"))->source, HostOf("fd00::1"));
    EXPECT_EQ(FindRoute(HostOf("fd01::5"))->gateway, HostOf("fe80::2%e0"));
    EXPECT_TRUE(FindRoute(HostOf("10.0.0.1"))->local);
    EXPECT_EQ(FindRoute(HostOf("10.3.0.5")).status(), absl::NotFoundError("no route to 10.3.0.5"));
    EXPECT_THAT(FindRoute(HostOf("10.2.0.5")).status().ToString(), HasSubstr("forbids"));
  });
}

}  // namespace
}  // namespace skua::os
