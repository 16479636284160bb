// The address of an endpoint: a host and a port, on every kind of link.

#ifndef SKUA_ADDRESS_H_
#define SKUA_ADDRESS_H_

#include <cstdint>
#include <string>
#include <utility>

namespace skua {

// A small value. An IPv4 address is all there; an IPv6 host is a name for an entry in a table, and
// means something only in this process and its forked children. ResolveAddress makes either.
class Address {
 public:
  // No address: "any" where one is bound or matched.
  constexpr Address() = default;

  // Both numbers are in host byte order.
  static constexpr Address FromIpv4(uint32_t host, uint16_t port) {
    return Address((uint64_t{host} << 16U) | port);
  }

  constexpr bool is_ipv6() const { return (bits_ >> 63U) != 0; }

  // Has no meaning for an IPv6 address.
  constexpr uint32_t ipv4() const { return static_cast<uint32_t>(bits_ >> 16U); }
  constexpr uint16_t port() const { return static_cast<uint16_t>(bits_); }
  constexpr bool empty() const { return bits_ == 0; }

  // The same host, of either family.
  constexpr Address WithPort(uint16_t port) const { return Address((bits_ >> 16U << 16U) | port); }

  // Differs between any two addresses. For hashing; the value has no other meaning.
  constexpr uint64_t key() const { return bits_; }

  // "192.0.2.1:7000", "[2001:db8::1]:7000" or "[fe80::1%eth0]:7000", and "/3" for a shard.
  std::string ToString() const {
    if (*this != FromIpv4(ipv4(), port())) return LongToString();
    const auto octet = [this](unsigned shift) { return std::to_string((ipv4() >> shift) & 0xffU); };
    return octet(24) + '.' + octet(16) + '.' + octet(8) + '.' + octet(0) + ':' +
           std::to_string(port());
  }

  friend constexpr bool operator==(Address, Address) = default;

  template <typename Hasher>
  friend Hasher AbslHashValue(Hasher hasher, Address address) {
    return Hasher::combine(std::move(hasher), address.bits_);
  }

 private:
  explicit constexpr Address(uint64_t bits) : bits_(bits) {}

  // For one that is more than an IPv4 host and a port.
  [[gnu::visibility("default")]] std::string LongToString() const;

  uint64_t bits_ = 0;
};

}  // namespace skua

#endif  // SKUA_ADDRESS_H_
