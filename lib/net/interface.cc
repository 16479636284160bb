#include "net/interface.h"

#include <netinet/ether.h>

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "link/traffic_classes.h"

namespace skua::net {
namespace {

uint32_t HostBits(const IpHost& host) { return host.is_ipv6() ? 128 : 32; }

// The device says which interface is meant, so a scope has no place in its options.
std::optional<IpHost> ParseUnscoped(const std::string& text) {
  return text.find('%') == std::string::npos ? IpHost::Parse(text) : std::nullopt;
}

absl::Status ReadAddresses(const std::string& list, Interface& interface) {
  interface.addresses.clear();
  for (const auto text : absl::StrSplit(list, '|')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
    OwnAddress address{ParseUnscoped(parts.first).value_or(IpHost())};
    if (!absl::SimpleAtoi(parts.second, &address.prefix_bits) ||
        address.prefix_bits > HostBits(address.host) || !address.Covers(address.host) ||
        interface.Owns(address.host) || interface.addresses.size() == kMostGivenAddresses) {
      return absl::InvalidArgumentError(absl::StrCat(
          "ip= takes a host's address and its prefix, as in ip=10.0.0.1/24 or ip=fd00::1/64, or up "
          "to ",
          kMostGivenAddresses, " different ones with | between them"));
    }
    interface.addresses.push_back(address);
  }
  return absl::OkStatus();
}

absl::Status ReadGateways(const std::string& list, Interface& interface) {
  for (const auto text : absl::StrSplit(list, '|')) {
    const IpHost gateway = ParseUnscoped(std::string(text)).value_or(IpHost());
    // Clouds give a host a /32 or a /128, and a router outside it.
    const auto stands_alone = [&](const OwnAddress& address) {
      return address.host.is_ipv6() == gateway.is_ipv6() &&
             address.prefix_bits == HostBits(gateway);
    };
    const bool on_link =
        interface.IsNeighbour(gateway) ||
        (IsUnicast(gateway) && std::ranges::any_of(interface.addresses, stands_alone));
    if (!on_link || interface.Owns(gateway) ||
        std::ranges::count(interface.gateways, gateway.is_ipv6(), &IpHost::is_ipv6) != 0) {
      return absl::InvalidArgumentError(
          "gateway= takes the address of another host in the subnet of ip=, a link-local IPv6 "
          "one, or any if ip= is a /32 or a /128; for both families, put | between the two");
    }
    interface.gateways.push_back(gateway);
  }
  return absl::OkStatus();
}

}  // namespace

bool OwnAddress::Covers(const IpHost& other) const {
  if (!IsUnicast(other) || !host.SharesPrefix(other, prefix_bits)) return false;
  // Subnets of one or two addresses have no broadcast address (RFC 3021).
  if (other.is_ipv6() || prefix_bits >= 31) return true;
  const uint32_t host_mask = UINT32_MAX >> prefix_bits;
  return (other.ipv4() & host_mask) != host_mask;
}

absl::Status Interface::ApplyOptions(const link::DeviceSpec& spec) {
  absl::Status status;
  if (const auto option = spec.options.find("ip"); option != spec.options.end()) {
    status = ReadAddresses(option->second, *this);
  }
  if (const auto option = spec.options.find("gateway"); option != spec.options.end()) {
    status.Update(ReadGateways(option->second, *this));
  }
  if (const auto option = spec.options.find("next_hop"); option != spec.options.end()) {
    ether_addr parsed{};
    if (option->second.size() != 17 || ether_aton_r(option->second.c_str(), &parsed) == nullptr) {
      status.Update(absl::InvalidArgumentError(
          "next_hop= takes a MAC address, as in next_hop=02:00:00:00:00:01"));
    }
    next_hop_mac = std::bit_cast<Mac>(parsed);
  }
  status.Update(spec.ReadNumber("vlan", 1, kVlanIdMask - 1, vlan));
  status.Update(link::ReadTrafficClasses(spec, dscp, marks));
  status.Update(spec.ReadNumber("mtu", HasFamily(true) ? kMinIpv6Mtu : kMinMtu, kMaxMtu, mtu));
  return status;
}

void Interface::SetScope(uint32_t index) {
  scope = index;
  const auto rescope = [index](IpHost& host) {
    host = IpHost::FromIpv6(host.octets().data(), index);
  };
  for (OwnAddress& address : addresses) rescope(address.host);
  for (IpHost& gateway : gateways) rescope(gateway);
}

bool Interface::Owns(const IpHost& host) const {
  return std::ranges::find(addresses, host, &OwnAddress::host) != addresses.end();
}

bool Interface::HasFamily(bool ipv6) const {
  return std::ranges::any_of(addresses,
                             [ipv6](const OwnAddress& own) { return own.host.is_ipv6() == ipv6; });
}

bool Interface::IsNeighbour(const IpHost& other) const {
  if (other.is_ipv6() && other.is_link_local()) return other.scope() == scope && HasFamily(true);
  return std::ranges::any_of(addresses, [&](const OwnAddress& own) { return own.Covers(other); });
}

std::optional<IpHost> Interface::NextHop(const IpHost& destination) const {
  if (IsNeighbour(destination)) return destination;
  const auto gateway = std::ranges::find(gateways, destination.is_ipv6(), &IpHost::is_ipv6);
  if (gateway == gateways.end() || !IsUnicast(destination) ||
      (destination.is_ipv6() && destination.is_link_local())) {
    return std::nullopt;
  }
  return *gateway;
}

std::optional<IpHost> Interface::SourceFor(const IpHost& destination) const {
  const IpHost next_hop = NextHop(destination).value_or(destination);
  const auto rank = [&](const OwnAddress& own) {
    if (own.host.is_ipv6() != destination.is_ipv6()) return 0;
    if (own.host.is_link_local() != destination.is_link_local()) return 1;
    return own.Covers(next_hop) ? 3 : 2;
  };
  const auto best = std::ranges::max_element(addresses, {}, rank);
  if (best == addresses.end() || rank(*best) == 0) return std::nullopt;
  return best->host;
}

std::byte* Interface::WriteEthernet(std::byte* to, const Mac& destination, uint16_t type) const {
  base::Store(to, EthernetHeader{destination, mac, Big16(vlan == 0 ? type : kTypeVlan)});
  if (vlan != 0) base::Store(to + sizeof(EthernetHeader), VlanTag{Big16(vlan), Big16(type)});
  return to + ethernet_bytes();
}

}  // namespace skua::net
