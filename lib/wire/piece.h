// A part of a packet that is too long for its path. See doc/wire.md.
//
// The header's `number` is the first four bytes of the whole packet, and its `ack` is a Piece.

#ifndef SKUA_WIRE_PIECE_H_
#define SKUA_WIRE_PIECE_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "wire/packet.h"

namespace skua::wire {

// All pieces of a packet are as long as the first, but for the last.
struct Piece {
  static constexpr size_t kMost = 128;

  static Piece Of(const Header& header) { return std::bit_cast<Piece>(header.ack.value()); }
  PacketNumber AsAck() const { return PacketNumber(std::bit_cast<uint32_t>(*this)); }

  // The first of the fewest that fit frames of this size.
  static Piece First(size_t packet_bytes, size_t frame_bytes) {
    const size_t room = frame_bytes - kHeaderBytes;
    return {static_cast<uint16_t>(packet_bytes), 0,
            static_cast<uint8_t>((packet_bytes + room - 1) / room)};
  }

  size_t stride() const { return (size_t{packet_bytes} + count - 1) / count; }
  size_t offset() const { return index * stride(); }
  size_t bytes() const { return std::min(stride(), packet_bytes - offset()); }

  bool Describes(base::Bytes body) const {
    return count >= 2 && count <= kMost && index < count && packet_bytes >= kHeaderBytes &&
           (count - 1) * stride() < packet_bytes && body.size() == bytes();
  }

  uint16_t packet_bytes;
  uint8_t index;
  uint8_t count;
};

}  // namespace skua::wire

#endif  // SKUA_WIRE_PIECE_H_
