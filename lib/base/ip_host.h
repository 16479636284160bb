// An IPv4 or IPv6 host in full, as the kernel and the wire have it. An Address holds only a name
// for an IPv6 host; see host_table.h.

#ifndef SKUA_BASE_IP_HOST_H_
#define SKUA_BASE_IP_HOST_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"

namespace skua::base {

// The index of one of the endpoints that share an address, or nothing for the address itself.
using ShardName = std::optional<uint8_t>;

class IpHost {
 public:
  using Octets = std::array<uint8_t, 16>;

  // "::", which is IPv6's wildcard. That of IPv4 is FromIpv4(0).
  constexpr IpHost() = default;

  // In host byte order.
  static constexpr IpHost FromIpv4(uint32_t host) {
    IpHost made;
    made.octets_[10] = made.octets_[11] = 0xff;
    for (size_t i = 0; i < 4; ++i) made.octets_[15 - i] = static_cast<uint8_t>(host >> (8 * i));
    return made;
  }

  // 16 bytes in network order. An IPv4-mapped address gives that IPv4 host. `scope` is the index of
  // an interface, and is kept only for a link-local address.
  static IpHost FromIpv6(const void* octets, uint32_t scope = 0) {
    IpHost made;
    made.octets_ = Load<Octets>(static_cast<const std::byte*>(octets));
    if (made.HasLinkLocalPrefix()) made.scope_ = scope;
    return made;
  }

  // "192.0.2.1", "2001:db8::1" or "fe80::1%eth0", with no brackets. A scope is the name or the
  // index of an interface.
  static std::optional<IpHost> Parse(std::string_view text);

  bool is_ipv6() const { return word(0) != 0 || static_cast<uint32_t>(word(1)) != 0xffff0000U; }
  bool is_wildcard() const { return *this == IpHost() || *this == FromIpv4(0); }
  bool is_loopback() const {
    return is_ipv6() ? word(0) == 0 && word(1) == uint64_t{1} << 56U : octets_[12] == 127;
  }
  bool is_link_local() const { return is_ipv6() ? HasLinkLocalPrefix() : ipv4() >> 16U == 0xa9fe; }
  bool is_multicast() const { return is_ipv6() ? octets_[0] == 0xff : octets_[12] >> 4U == 0xe; }

  // For an IPv4 host, in host byte order.
  uint32_t ipv4() const { return __builtin_bswap32(static_cast<uint32_t>(word(1) >> 32U)); }

  // A shard's name has its index here, so that it is another host to a HostTable. No link sees one.
  ShardName shard() const { return shard_ == 0 ? std::nullopt : ShardName(shard_ - 1); }
  IpHost WithShard(ShardName shard) const {
    IpHost made = *this;
    made.shard_ = shard ? *shard + 1 : 0;
    return made;
  }

  // The scope and the shard, for a hash.
  uint64_t qualifiers() const { return scope_ | uint64_t{shard_} << 32U; }

  // IPv4 is in its mapped form.
  const Octets& octets() const { return octets_; }
  uint64_t word(size_t half) const {
    return Load<uint64_t>(reinterpret_cast<const std::byte*>(&octets_[8 * half]));
  }
  uint32_t scope() const { return scope_; }

  // Whether both are of one family and begin with the same bits, counted as that family does.
  bool SharesPrefix(const IpHost& other, unsigned bits) const;

  // As Parse takes it. With a port, an IPv6 host is in brackets.
  std::string ToString() const;
  std::string ToString(uint16_t port) const;

  friend bool operator==(const IpHost& a, const IpHost& b) {
    return a.word(1) == b.word(1) && a.word(0) == b.word(0) && a.qualifiers() == b.qualifiers();
  }

  template <typename Hasher>
  friend Hasher AbslHashValue(Hasher hasher, const IpHost& host) {
    return Hasher::combine(std::move(hasher), host.word(0), host.word(1), host.qualifiers());
  }

 private:
  bool HasLinkLocalPrefix() const { return octets_[0] == 0xfe && (octets_[1] & 0xc0U) == 0x80; }

  Octets octets_{};
  uint32_t scope_ = 0;
  uint32_t shard_ = 0;  // One more than its index.
};

}  // namespace skua::base

#endif  // SKUA_BASE_IP_HOST_H_
