// Frames of either family, the general way: the parser for whatever arrives, and the headers of
// whatever is sent. Nearly all datagrams take the short cuts in udp_frame.h and udp6_frame.h.

#ifndef SKUA_NET_FRAME_H_
#define SKUA_NET_FRAME_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "net/headers.h"
#include "net/interface.h"

namespace skua::net {

// Has its hosts in full, so it means the same to every worker.
struct Datagram {
  base::Bytes payload;
  IpHost source;
  IpHost destination;
  uint16_t source_port = 0;
  uint16_t port = 0;
  bool congestion_mark = false;
};

enum class FrameKind : uint8_t {
  kDatagram,
  kArp,
  kDiscovery,  // An IPv6 neighbour solicitation or advertisement.
  kIcmp,       // Any other ICMP or ICMPv6 message, of at least a header.
  kForeign,    // For another host, VLAN or protocol, a fragment, or with IPv6 extension headers.
  kMalformed,
};

// For ARP and ICMP, the payload is the message. ICMP has hosts, and no ports.
struct Packet : Datagram {
  FrameKind kind = FrameKind::kMalformed;
  Mac station{};          // The one that sent the frame.
  bool to_group = false;  // The frame was a broadcast or a multicast.
  uint8_t hop_limit = 0;
  base::Bytes whole;  // From the IP header on.
};

// Reads nothing beyond the first 96 bytes. Of the checksums it verifies only the IPv4 header's.
Packet ParseFrame(const Interface& interface, base::Bytes frame);

// The IPv6 groups that neighbour discovery uses, and where a group's frames go.
IpHost AllNodes();
IpHost SolicitedNodes(const IpHost& host);
Mac MacOfGroup(const IpHost& group);

// Those whose frames a NIC must let in. None, with no IPv6 address.
std::vector<Mac> DiscoveryGroups(const Interface& interface);

struct Envelope {
  Mac next_hop;
  IpHost source;
  IpHost destination;
  uint8_t protocol;
  uint8_t hop_limit = 64;
};

// Writes the Ethernet and IP headers for a message that may not be fragmented, and returns their
// end.
std::byte* WriteHeaders(std::byte* to, const Interface& interface, const Envelope& envelope,
                        size_t message_bytes);

}  // namespace skua::net

#endif  // SKUA_NET_FRAME_H_
