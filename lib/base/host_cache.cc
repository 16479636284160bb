#include "base/host_cache.h"

#include <new>

namespace skua::base {

HostCache::HostCache(HostTable& table)
    : table_(table), slots_(static_cast<Slot*>(std::calloc(kSlots, sizeof(Slot)))) {
  if (slots_ == nullptr) throw std::bad_alloc();
}

const IpHost* HostCache::Fetch(Address address) {
  const std::optional<IpHost> host = table_.Find(address);
  if (!host) return nullptr;
  Slot& slot = SlotOf(address);
  slot = {address.WithPort(0), *host};
  return &slot.host;
}

std::optional<IpHost> HostCache::Find(Address address) {
  if (!address.is_ipv6()) return table_.Find(address);
  const IpHost* host = FindIpv6(address);
  return host != nullptr ? std::optional(*host) : std::nullopt;
}

std::string HostCache::Format(Address address) {
  const std::optional<IpHost> host = Find(address);
  return host ? host->ToString(address.port()) : table_.Format(address);
}

ShardName HostCache::ShardOf(Address address) {
  const std::optional<IpHost> host = Find(address);
  return host ? host->shard() : std::nullopt;
}

Address HostCache::WithShard(Address address, ShardName shard) {
  const std::optional<IpHost> host = Find(address);
  if (!host || host->shard() == shard) return address;
  return table_.Name(host->WithShard(shard), address.port());
}

bool HostCache::Intern(Address address, ShardName shard) {
  const std::optional<IpHost> host = Find(address);
  return host && table_.Intern(host->WithShard(shard), 0, HostTable::Origin::kMet);
}

bool HostCache::Intern(Address address) {
  if (!address.is_ipv6()) return true;
  const IpHost* host = FindIpv6(address);
  return host != nullptr && table_.Intern(*host, 0, HostTable::Origin::kMet);
}

bool HostCache::Hold(Address address) {
  if (!address.is_ipv6()) return true;
  const IpHost* host = FindIpv6(address);
  return host != nullptr && table_.Hold(*host, 0);
}

}  // namespace skua::base
