#include "net/interface.h"

#include <netinet/ether.h>

#include <bit>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "link/traffic_classes.h"

namespace skua::net {

absl::Status Interface::ApplyOptions(const link::DeviceSpec& spec) {
  if (const auto ip = spec.options.find("ip"); ip != spec.options.end()) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(ip->second, absl::MaxSplits('/', 1));
    host = link::ParseHost(parts.first).value_or(0);
    if (!absl::SimpleAtoi(parts.second, &prefix_bits) || prefix_bits > 32 || !IsNeighbour(host)) {
      return absl::InvalidArgumentError(
          "ip= takes a host's address and its prefix, as in ip=10.0.0.1/24");
    }
  }
  if (const auto option = spec.options.find("gateway"); option != spec.options.end()) {
    gateway = link::ParseHost(option->second).value_or(0);
    // Clouds give a host a /32, and a router outside it.
    const bool on_link = prefix_bits == 32 && host != 0 && IsUnicast(gateway);
    if (gateway == host || !(on_link || IsNeighbour(gateway))) {
      return absl::InvalidArgumentError(
          "gateway= takes the address of another host in the subnet of ip=, or any if that "
          "is a /32");
    }
  }
  if (const auto option = spec.options.find("next_hop"); option != spec.options.end()) {
    ether_addr parsed{};
    if (option->second.size() != 17 || ether_aton_r(option->second.c_str(), &parsed) == nullptr) {
      return absl::InvalidArgumentError(
          "next_hop= takes a MAC address, as in next_hop=02:00:00:00:00:01");
    }
    next_hop_mac = std::bit_cast<Mac>(parsed);
  }
  absl::Status status = spec.ReadNumber("vlan", 1, kVlanIdMask - 1, vlan);
  status.Update(link::ReadTrafficClasses(spec, dscp, marks));
  status.Update(spec.ReadNumber("mtu", kMinMtu, kMaxMtu, mtu));
  return status;
}

bool Interface::IsNeighbour(uint32_t other) const {
  const auto host_mask = static_cast<uint32_t>(uint64_t{0xffffffff} >> prefix_bits);
  // Subnets of one or two addresses have no broadcast address (RFC 3021).
  const bool broadcast = prefix_bits < 31 && (other & host_mask) == host_mask;
  return IsUnicast(other) && ((other ^ host) & ~host_mask) == 0 && !broadcast;
}

std::optional<uint32_t> Interface::NextHop(uint32_t destination) const {
  if (IsNeighbour(destination)) return destination;
  if (gateway != 0 && IsUnicast(destination)) return gateway;
  return std::nullopt;
}

std::byte* Interface::WriteEthernet(std::byte* to, const Mac& destination, uint16_t type) const {
  base::Store(to, EthernetHeader{destination, mac, Big16(vlan == 0 ? type : kTypeVlan)});
  if (vlan != 0) base::Store(to + sizeof(EthernetHeader), VlanTag{Big16(vlan), Big16(type)});
  return to + ethernet_bytes();
}

}  // namespace skua::net
