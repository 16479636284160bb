// The address of an endpoint: a host and a port, on every kind of link.

#ifndef SKUA_ADDRESS_H_
#define SKUA_ADDRESS_H_

#include <cstdint>
#include <string>
#include <utility>

namespace skua {

// A small value. Only drivers and the code that parses addresses look inside it.
class Address {
 public:
  // No address: "any" where one is bound or matched.
  constexpr Address() = default;

  // Both numbers are in host byte order.
  static constexpr Address FromIpv4(uint32_t host, uint16_t port) {
    return Address((uint64_t{host} << 16U) | port);
  }

  constexpr uint32_t ipv4() const { return static_cast<uint32_t>(bits_ >> 16U); }
  constexpr uint16_t port() const { return static_cast<uint16_t>(bits_); }
  constexpr bool empty() const { return bits_ == 0; }

  // Differs between any two addresses. For hashing; the value has no other meaning.
  constexpr uint64_t key() const { return bits_; }

  // "192.0.2.1:7000"
  std::string ToString() const {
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

  uint64_t bits_ = 0;
};

}  // namespace skua

#endif  // SKUA_ADDRESS_H_
