// The Internet checksum (RFC 1071). Sums are of words as they lie in memory, so a folded one is
// stored as it is.

#ifndef SKUA_NET_CHECKSUM_H_
#define SKUA_NET_CHECKSUM_H_

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "net/headers.h"

namespace skua::net {

// Reduces a sum of words, in either byte order, to their one's complement sum.
constexpr uint16_t FoldSum(uint64_t sum) {
  sum = (sum & 0xffffffffU) + (sum >> 32U);
  sum = (sum & 0xffffU) + (sum >> 16U);
  sum = (sum & 0xffffU) + (sum >> 16U);
  return static_cast<uint16_t>(sum + (sum >> 16U));
}

// Not folded. For any packet it is below 2^48, so a few such sums can be added.
inline uint64_t SumWords(base::Bytes bytes) {
  // Each lane adds whole 64-bit words, and may wrap. The sum of their upper halves then tells what
  // that of the lower ones was, which saves masking each word.
  using Lanes = uint64_t __attribute__((vector_size(16)));
  Lanes whole{};
  Lanes upper{};
  const std::byte* at = bytes.data();
  const auto add_lanes = [&] {
    const auto words = base::Load<Lanes>(at);
    whole += words;
    upper += words >> 32U;
    at += sizeof words;
  };
  const size_t size = bytes.size();
  for (const std::byte* end = at + size / 64 * 64; at != end;) {
    add_lanes();
    add_lanes();
    add_lanes();
    add_lanes();
  }
  if ((size & 32U) != 0) {
    add_lanes();
    add_lanes();
  }
  if ((size & 16U) != 0) add_lanes();
  const Lanes halves = whole - (upper << 32U) + upper;
  uint64_t sum = halves[0] + halves[1];
  const auto add = [&](auto word) {
    sum += word;
    at += sizeof word;
  };
  if ((size & 8U) != 0) {
    add(base::Load<uint32_t>(at));
    add(base::Load<uint32_t>(at));
  }
  if ((size & 4U) != 0) add(base::Load<uint32_t>(at));
  if ((size & 2U) != 0) add(base::Load<uint16_t>(at));
  if ((size & 1U) != 0) add(base::Load<uint8_t>(at));
  return sum;
}

// What UDP and ICMPv6 add to their sums over IPv6.
inline uint64_t SumPseudoHeader(const IpHost& source, const IpHost& destination, uint8_t protocol,
                                size_t message_bytes) {
  return SumWords(std::as_bytes(std::span(source.octets()))) +
         SumWords(std::as_bytes(std::span(destination.octets()))) + __builtin_bswap16(protocol) +
         __builtin_bswap16(static_cast<uint16_t>(message_bytes));
}

// `start` is the sum of any pseudo-header.
inline bool HasRightChecksum(base::Bytes bytes, uint64_t start = 0) {
  return FoldSum(start + SumWords(bytes)) == 0xffffU;
}

// Fills the checksum field that is `offset` bytes into `bytes`.
inline void SetChecksum(base::MutableBytes bytes, size_t offset, uint64_t start = 0) {
  base::Store(&bytes[offset], uint16_t{0});
  base::Store(&bytes[offset], static_cast<uint16_t>(~FoldSum(start + SumWords(bytes))));
}

}  // namespace skua::net

#endif  // SKUA_NET_CHECKSUM_H_
