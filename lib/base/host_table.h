// The IPv6 hosts that a process knows, so that an Address can stay one word.
//
// An IPv6 Address is the top bit, 44 bits of a keyed hash of the host, and the port. So naming a
// host takes no look-up and no memory, and gives the same value for the life of the process. Only
// the way back, from a name to its host, needs this table. It refuses a host whose name another one
// has: among 100,000 hosts, that happens in one process of 3,500.
//
// A host that is held stays. Of the others, the table keeps the latest kMostMet that came from the
// network, and those that the program gave for as long as there is room.
//
// Every call takes IPv4 too, and then touches no state. Any thread may call, and a forked child
// inherits the entries. A worker goes through its HostCache, which spares it the lock.

#ifndef SKUA_BASE_HOST_TABLE_H_
#define SKUA_BASE_HOST_TABLE_H_

#include <skua/address.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/ip_host.h"
#include "base/keyed_hash.h"

namespace skua::base {

constexpr Address AddressFromKey(uint64_t key) { return std::bit_cast<Address>(key); }

// "[::]:0". It needs no entry.
inline constexpr Address kAnyIpv6 = AddressFromKey(uint64_t{1} << 63U);

// Whether its host is "any", of either family.
constexpr bool IsWildcard(Address address) { return address.key() << 1U >> 17U == 0; }

// An address may name one shard of its server. For IPv6 that is a part of the host's entry. For
// IPv4 it is this bit, and the index below it.
inline constexpr uint64_t kIpv4ShardBit = uint64_t{1} << 62U;
inline constexpr unsigned kIpv4ShardShift = 54;

constexpr ShardName ShardOfIpv4(Address address) {
  if ((address.key() & kIpv4ShardBit) == 0) return std::nullopt;
  return static_cast<uint8_t>(address.key() >> kIpv4ShardShift);
}

// A peer that has connections to several of a port's own hosts needs a name for each. The further
// ones are its address with a number in spare bits, which nothing that looks inside takes notice
// of.
constexpr unsigned AliasShift(Address address) { return address.is_ipv6() ? 60 : 48; }
constexpr uint32_t MostAliases(Address address) {
  if (address.is_ipv6()) return 7;
  return ShardOfIpv4(address) ? 63 : 16'383;
}
constexpr uint32_t AliasOf(Address address) {
  return static_cast<uint32_t>(address.key() >> AliasShift(address)) & MostAliases(address);
}
constexpr Address WithAlias(Address address, uint32_t alias) {
  return AddressFromKey(address.key() ^ uint64_t{AliasOf(address) ^ alias} << AliasShift(address));
}

class HostTable {
 public:
  static constexpr size_t kMostHosts = size_t{1} << 20U;
  static constexpr size_t kMostMet = 65'536;

  enum class Origin : uint8_t { kMet, kGiven };

  // The one that Address::ToString uses. The library, the provider and each driver module have
  // their own, so a driver must use the cache in its Environment instead.
  static HostTable& OfProcess();

  explicit HostTable(const Secret& secret, size_t most_hosts = kMostHosts,
                     size_t most_met = kMostMet);
  HostTable(const HostTable&) = delete;
  HostTable& operator=(const HostTable&) = delete;
  ~HostTable();

  // Enters nothing.
  Address Name(const IpHost& host, uint16_t port) const {
    if (!host.is_ipv6()) return NameIpv4(host, port);
    return host == IpHost() ? kAnyIpv6.WithPort(port) : NameIpv6(host, port);
  }
  Address NameIpv6(const IpHost& host, uint16_t port) const {
    const uint64_t hash =
        Fold(Fold(host.word(0) ^ keys_[0], host.word(1) ^ keys_[1]) ^ host.qualifiers(), keys_[2]);
    return AddressFromKey(hash >> 4U | kAnyIpv6.key()).WithPort(port);
  }

  // These two fail if the name is taken, or the table is full of hosts that are held.
  std::optional<Address> Intern(const IpHost& host, uint16_t port, Origin origin = Origin::kGiven);
  std::optional<Address> Hold(const IpHost& host, uint16_t port);

  // Undoes one Hold.
  void Release(Address address);

  // Nothing if the host was never entered, or has been forgotten.
  std::optional<IpHost> Find(Address address) const;
  std::string Format(Address address) const;

  size_t size() const;

 private:
  struct Entries;

  static Address NameIpv4(const IpHost& host, uint16_t port) {
    const Address server = Address::FromIpv4(host.ipv4(), port);
    const ShardName shard = host.shard();
    if (!shard) return server;
    return AddressFromKey(server.key() | kIpv4ShardBit | uint64_t{*shard} << kIpv4ShardShift);
  }

  static uint64_t Fold(uint64_t a, uint64_t b) {
    const auto product = __extension__ static_cast<unsigned __int128>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
  }

  std::optional<Address> Enter(const IpHost& host, uint16_t port, Origin origin, uint32_t holds);

  const std::array<uint64_t, 3> keys_;
  const size_t most_hosts_;
  const size_t most_met_;
  mutable std::mutex mutex_;
  std::unique_ptr<Entries> entries_;  // From the first IPv6 host on.
};

}  // namespace skua::base

#endif  // SKUA_BASE_HOST_TABLE_H_
