// Checks the CRC of the next packet of a burst while the payload of this one is placed.
//
// A long packet is read twice: to check it, and only then to copy it to the user. The check keeps
// the multiplier busy and the copy the memory, so one packet's copy and the next one's check
// together take little longer than either. It holds nothing from one burst to the next.

#ifndef SKUA_PACKET_PROTECTION_LOOK_AHEAD_H_
#define SKUA_PACKET_PROTECTION_LOOK_AHEAD_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "base/invariant.h"
#include "base/likely.h"
#include "link/link.h"
#include "wire/packet.h"

namespace skua::packet {

class LookAhead {
 public:
  // Whether the checksum holds. Every frame of a burst for a port with no key, which stops before
  // `end`, comes here in turn.
  [[nodiscard]] bool Open(const link::Incoming& frame, const link::Incoming* end) {
    if (SKUA_LIKELY(!IsLong(frame))) return wire::HasValidChecksum(frame.payload);
    return OpenLong(frame, end);
  }

  // Copies from a packet that has been opened.
  void Place(std::byte* to, base::Bytes from) {
    if (next_.empty()) return base::Copy(to, from.data(), from.size());
    const base::Bytes next = std::exchange(next_, {});
    const uint32_t sum =
        wire::Crc32c().AddWhileCopying(next.subspan(sizeof(uint32_t)), to, from).value();
    next_checksum_holds_ = sum == base::Load<uint32_t>(next.data());
  }

  // Between bursts.
  void CheckInvariants() const { SKUA_INVARIANT(next_.empty() && !next_checksum_holds_); }

 private:
  static bool IsLong(const link::Incoming& frame) {
    return frame.payload.size() > wire::Crc32c::kInlineBytes + sizeof(uint32_t);
  }

  [[gnu::noinline]] bool OpenLong(const link::Incoming& frame, const link::Incoming* end) {
    const link::Incoming* next = &frame + 1;
    next_ = next != end && IsLong(*next) ? next->payload : base::Bytes();
    return std::exchange(next_checksum_holds_, false) || wire::HasValidChecksum(frame.payload);
  }

  base::Bytes next_;  // Always a long packet, so the next call of Open replaces both of these.
  bool next_checksum_holds_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_LOOK_AHEAD_H_
