#include "net/neighbour_table.h"

#include <algorithm>

namespace skua::net {

NeighbourTable::Answer NeighbourTable::Find(const IpHost& neighbour, base::Time now) {
  Neighbour& entry = FindOrAdd(neighbour);
  const bool ask = now >= entry.ask_at;
  if (ask) {
    entry.ask_at = now + entry.retry;
    entry.retry = std::min(entry.retry * 2, kLastRetry);
  }
  return {entry.mac, ask};
}

void NeighbourTable::Learn(const Interface& interface, const NeighbourMessage& message,
                           base::Time now) {
  const IpHost& sender = message.sender_host;
  if (interface.NextHop(sender) != sender || interface.Owns(sender)) return;
  if (!interface.Owns(message.target_host) && !neighbours_.contains(sender)) return;
  FindOrAdd(sender) = {.mac = message.sender_mac, .ask_at = now + kFreshFor};
}

NeighbourTable::Neighbour& NeighbourTable::FindOrAdd(const IpHost& host) {
  // Only a flood fills the table, and those who matter are one request away.
  if (neighbours_.size() >= max_neighbours_ && !neighbours_.contains(host)) neighbours_.clear();
  return neighbours_[host];
}

}  // namespace skua::net
