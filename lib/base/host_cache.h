// A worker's view of the HostTable: the IPv6 hosts that it has used lately, with no lock.
//
// A link notes each source here, and enters nothing in the table. That is enough to answer a
// stranger, who is forgotten when another host takes its slot. Whoever keeps an address for longer
// calls Hold or Intern first. The links and the engine of a worker share one, and one thread at a
// time uses it. It throws nothing but std::bad_alloc, from those two calls.

#ifndef SKUA_BASE_HOST_CACHE_H_
#define SKUA_BASE_HOST_CACHE_H_

#include <skua/address.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>

#include "base/host_table.h"
#include "base/ip_host.h"
#include "base/likely.h"

namespace skua::base {

class HostCache {
 public:
  explicit HostCache(HostTable& table = HostTable::OfProcess());

  HostTable& table() const { return table_; }

  Address Note(const IpHost& host, uint16_t port) {
    return host.is_ipv6() && host != IpHost() ? NoteIpv6(host, port) : table_.Name(host, port);
  }

  // For a host that is known to be IPv6, and not the wildcard.
  Address NoteIpv6(const IpHost& host, uint16_t port) {
    const Address address = table_.NameIpv6(host, port);
    SlotOf(address) = {address.WithPort(0), host};
    return address;
  }

  // For an IPv6 address. Null if its host is not known; otherwise valid until the next call.
  const IpHost* FindIpv6(Address address) {
    const Slot& slot = SlotOf(address);
    return SKUA_LIKELY(slot.name == address.WithPort(0)) ? &slot.host : Fetch(address);
  }

  // These take either family.
  std::optional<IpHost> Find(Address address);
  std::string Format(Address address);

  // The shard that an address names, and the same address with another shard or none. The second
  // enters nothing: the Intern that takes a shard does that.
  ShardName ShardOf(Address address);
  Address WithShard(Address address, ShardName shard);
  bool Intern(Address address, ShardName shard);

  // Where packets for the peer of this name go: it has neither a shard nor an alias.
  Address OnWire(Address peer) { return WithShard(WithAlias(peer, 0), std::nullopt); }

  // As in HostTable, for a host that is in the cache or the table.
  bool Intern(Address address);
  bool Hold(Address address);
  void Release(Address address) { table_.Release(address); }

 private:
  static constexpr size_t kSlots = 4096;

  struct Slot {
    Address name;
    IpHost host;
  };

  struct Free {
    void operator()(Slot* slots) const { std::free(slots); }
  };

  Slot& SlotOf(Address address) { return slots_.get()[(address.key() >> 16U) % kSlots]; }
  const IpHost* Fetch(Address address);

  HostTable& table_;
  std::unique_ptr<Slot, Free> slots_;  // Zero pages, which a worker with no IPv6 never touches.
};

}  // namespace skua::base

#endif  // SKUA_BASE_HOST_CACHE_H_
