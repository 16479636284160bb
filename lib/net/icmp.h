// ICMP and ICMPv6: answers to ping, and the errors that say why a datagram did not arrive.

#ifndef SKUA_NET_ICMP_H_
#define SKUA_NET_ICMP_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "link/trouble.h"
#include "net/frame.h"
#include "net/interface.h"

namespace skua::net {

// What became of a datagram of ours, which it describes but for the payload.
struct Complaint {
  Datagram about;
  link::Trouble::Kind kind = link::Trouble::Kind::kNone;
  uint16_t max_datagram_bytes = 0;  // With kTooBig.
};

// kNone unless the message is an error that says why a datagram did not arrive.
link::Trouble::Kind KindOfError(bool ipv6, uint8_t type, uint8_t code);

// The largest UDP payload. An MTU below the family's least is taken for that least.
uint16_t DatagramBytesForMtu(bool ipv6, uint32_t mtu);

// For a packet of kind kIcmp. Nothing unless it is a sound error about a datagram from the host
// that it is sent to.
std::optional<Complaint> ParseComplaint(const Interface& interface, const Packet& icmp);

// These two write an answer, which goes back by the station that the packet came from, and return
// its size. That is zero if none is due, or if it does not fit.

size_t WriteEchoReply(base::MutableBytes to, const Interface& interface, const Packet& icmp);

// It quotes only the headers. A datagram that is shorter than its answer gets none, so that a
// forged source gains nothing.
size_t WritePortUnreachable(base::MutableBytes to, const Interface& interface,
                            const Packet& datagram);

}  // namespace skua::net

#endif  // SKUA_NET_ICMP_H_
