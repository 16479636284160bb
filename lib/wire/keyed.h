// What a key adds to packets. See doc/wire.md.
//
// A packet of a connection is sealed: it has a count in place of its checksum, and ends with a tag.
// Any other keeps its checksum, and can be signed: it then has a flag, and ends with a Signature.

#ifndef SKUA_WIRE_KEYED_H_
#define SKUA_WIRE_KEYED_H_

#include <skua/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "wire/packet.h"

namespace skua::wire {

inline constexpr size_t kTagBytes = 16;

// Each direction takes its next key after this many packets.
inline constexpr uint64_t kPacketsPerKey = uint64_t{1} << 24U;

// Between ends that have a key.
inline bool IsSealed(HeaderView header) {
  constexpr unsigned kNeverSealed = 0b0100'0000'0111'1100;  // By type: 2 to 6, and 14.
  return (kNeverSealed >> static_cast<unsigned>(header.type()) & 1U) == 0 && !header.Has(kSigned);
}

struct Signature {
  KeyId key = 0;
  std::array<std::byte, 16> mac{};
};
static_assert(sizeof(Signature) == 24);

// The hash of a connection's handshake, which names it for good.
using Binding = std::array<std::byte, 32>;

// The body of a signed probe: it asks for a signed reset, if its connection is unknown at `place`.
struct Inquiry {
  Binding binding{};
  uint64_t place = 0;
};

// In the `number` of a signed reset.
enum class ResetCause : uint32_t { kForgotten, kKeyRemoved };

}  // namespace skua::wire

#endif  // SKUA_WIRE_KEYED_H_
