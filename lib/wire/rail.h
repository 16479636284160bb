// What rails and spraying add to packets. See doc/wire.md.

#ifndef SKUA_WIRE_RAIL_H_
#define SKUA_WIRE_RAIL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "base/bytes.h"
#include "wire/packet.h"

namespace skua::wire {

inline constexpr size_t kMaxRails = 8;

// The body of a path challenge that tests a rail, and of its response.
struct RailProbe {
  uint64_t time = 0;   // The challenger's own, which only rises. The response echoes it.
  uint64_t proof = 0;  // That the challenger knows the handshake's cookie.
  uint32_t max_frame_bytes = 0;
  uint32_t addresses = 0;  // In a response: how many follow.
};

// Of a rail other than the first. An IPv4 host is in its mapped form.
struct RailAddress {
  std::array<uint8_t, 16> host{};
  uint16_t port = 0;
};
static_assert(sizeof(RailProbe) == 24 && sizeof(RailAddress) == 18);

// A challenge this long asks for the addresses.
inline constexpr size_t kFullRailProbeBytes =
    sizeof(RailProbe) + (kMaxRails - 1) * sizeof(RailAddress);

// Appends the marks to an ack whose ranges end at `to`, and returns the bytes that it has added.
inline size_t WriteMarks(std::byte* to, std::span<const uint16_t> marks) {
  const size_t bytes = MarkListBytes(marks.size());
  base::Store(to + bytes - 4, static_cast<uint32_t>(marks.size()) << 16U);
  base::Copy(to, std::as_bytes(marks).data(), marks.size_bytes());
  return bytes;
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_RAIL_H_
