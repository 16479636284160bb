#include "dpdk/nic/rss_table.h"

#include <rte_ethdev.h>

#include <array>
#include <set>

namespace skua::dpdk {

uint64_t RssKindOf(const base::IpHost& host) {
  return host.is_ipv6() ? RTE_ETH_RSS_NONFRAG_IPV6_UDP : RTE_ETH_RSS_NONFRAG_IPV4_UDP;
}

uint8_t* OrdinaryRssKey() {
  // Microsoft's, which most NICs have by default.
  static constexpr std::array<uint8_t, 40> kPattern = {
      0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
      0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
      0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};
  static auto key = [] {
    std::array<uint8_t, UINT8_MAX> bytes{};
    for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = kPattern[at % kPattern.size()];
    return bytes;
  }();
  return key.data();
}

bool WriteRssTable(uint16_t port_id, std::span<const uint16_t> queues) {
  std::vector<rte_eth_rss_reta_entry64> groups(queues.size() / RTE_ETH_RETA_GROUP_SIZE,
                                               {.mask = UINT64_MAX});
  for (size_t index = 0; index < queues.size(); ++index) {
    groups[index / RTE_ETH_RETA_GROUP_SIZE].reta[index % RTE_ETH_RETA_GROUP_SIZE] = queues[index];
  }
  return rte_eth_dev_rss_reta_update(port_id, groups.data(), queues.size()) == 0;
}

std::vector<uint16_t> SpreadPorts::Table(size_t entries) const {
  std::set<std::vector<uint16_t>> lists;
  for (const auto& [target, queues] : queues_) lists.insert(queues);
  std::vector<uint16_t> cycle;
  for (const auto& queues : lists) cycle.insert(cycle.end(), queues.begin(), queues.end());
  if (cycle.size() > entries) {
    const std::set<uint16_t> distinct(cycle.begin(), cycle.end());
    cycle.assign(distinct.begin(), distinct.end());
  }
  std::vector<uint16_t> table(entries);
  for (size_t index = 0; index < entries && !cycle.empty(); ++index) {
    table[index] = cycle[index % cycle.size()];
  }
  return table;
}

}  // namespace skua::dpdk
