#include "net/arp_table.h"

#include <algorithm>

namespace skua::net {

ArpTable::Answer ArpTable::Find(uint32_t neighbour, base::Time now) {
  Neighbour& entry = FindOrAdd(neighbour);
  const bool ask = now >= entry.ask_at;
  if (ask) {
    entry.ask_at = now + entry.retry;
    entry.retry = std::min(entry.retry * 2, kLastRetry);
  }
  return {entry.mac, ask};
}

void ArpTable::Learn(const Interface& interface, const Arp& arp, base::Time now) {
  if (interface.NextHop(arp.sender_host) != arp.sender_host || arp.sender_host == interface.host) {
    return;
  }
  if (arp.target_host != interface.host && !neighbours_.contains(arp.sender_host)) return;
  FindOrAdd(arp.sender_host) = {.mac = arp.sender_mac, .ask_at = now + kFreshFor};
}

ArpTable::Neighbour& ArpTable::FindOrAdd(uint32_t host) {
  // Only a flood fills the table, and those who matter are one request away.
  if (neighbours_.size() >= max_neighbours_ && !neighbours_.contains(host)) neighbours_.clear();
  return neighbours_[host];
}

}  // namespace skua::net
