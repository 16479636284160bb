// What guards a connection's packets on the wire. Today that is a CRC32C, which needs no state.
//
// Every packet is sealed here, and opened here before any of it is believed. Only the connection
// id may be read first, to find the Protection to open it with. A packet that belongs to no
// connection uses a default one.

#ifndef SKUA_PACKET_PROTECTION_PROTECTION_H_
#define SKUA_PACKET_PROTECTION_PROTECTION_H_

#include "base/bytes.h"
#include "wire/packet.h"

namespace skua::packet {

class Protection {
 public:
  // Writes `header` in front of a body that is in place in `frame`, and that `tail` continues.
  // With `copy_tail`, that is also copied into the room behind `frame`.
  void Seal(wire::HeaderWords header, base::MutableBytes frame, base::Bytes tail,
            bool copy_tail) const {
    wire::Seal(header, frame, tail, copy_tail);
  }

  // Whether `datagram`, which is at least a header long, is as its sender sealed it.
  [[nodiscard]] bool Open(base::Bytes datagram) const { return wire::HasValidChecksum(datagram); }

  // The same for a packet whose checksum has been found right in advance.
  [[nodiscard]] bool OpenChecksummed(base::Bytes /*datagram*/) const { return true; }
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_PROTECTION_H_
