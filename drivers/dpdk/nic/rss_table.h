// A NIC's RSS redirection table, and what it holds while shards' ports are spread by it.

#ifndef SKUA_DRIVERS_DPDK_NIC_RSS_TABLE_H_
#define SKUA_DRIVERS_DPDK_NIC_RSS_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "base/ip_host.h"

namespace skua::dpdk {

// The RTE_ETH_RSS_* bit for UDP to that host.
uint64_t RssKindOf(const base::IpHost& host);

// One that tells clients apart. It is as long as any NIC's, lasts for ever, and must not be
// changed.
uint8_t* OrdinaryRssKey();

// `queues` has one for each entry. False if the NIC refuses.
[[nodiscard]] bool WriteRssTable(uint16_t port_id, std::span<const uint16_t> queues);

// The NIC has one table, so it leads each of these ports to the queues of them all.
class SpreadPorts {
 public:
  void Set(const base::IpHost& host, uint16_t udp_port, std::span<const uint16_t> queues) {
    queues_[{host, udp_port}].assign(queues.begin(), queues.end());
  }

  // False if it was not there.
  bool Erase(const base::IpHost& host, uint16_t udp_port) {
    return queues_.erase({host, udp_port}) != 0;
  }

  bool empty() const { return queues_.empty(); }
  size_t size() const { return queues_.size(); }

  // All zero if there is no port. A shard keeps its entries while others of its port open and
  // close.
  std::vector<uint16_t> Table(size_t entries) const;

 private:
  base::HashMap<std::pair<base::IpHost, uint16_t>, std::vector<uint16_t>> queues_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_RSS_TABLE_H_
