// How a datagram travels as unreliable-datagram messages.
//
// A message is a Header, between IPv6 hosts an Ipv6Hosts, and then the payload. If that is more
// than the path's MTU, as with RoCE on an Ethernet of MTU 1500, it goes as two messages, whose
// immediate data is a serial number times two, plus one for the second. Numbers are little-endian.

#ifndef SKUA_VERBS_FRAME_H_
#define SKUA_VERBS_FRAME_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/ip_host.h"

namespace skua::verbs {

struct Header {
  uint32_t source_host;  // Zero for IPv6.
  uint16_t source_port;
  uint16_t destination_port;
};

struct Ipv6Hosts {
  base::IpHost::Octets source;
  uint32_t destination_digest;
};
static_assert(sizeof(Ipv6Hosts) == 20, "what link::Properties::MaxDatagramBytes leaves for it");

// FNV-1a. It only has to tell apart the few hosts of one link.
inline uint32_t DigestOf(const base::IpHost& host) {
  uint32_t digest = 0x811c9dc5;
  for (const uint8_t octet : host.octets()) digest = (digest ^ octet) * 0x01000193;
  return digest;
}

// What the headers of the frames between two hosts say of them.
struct Envelope {
  static Envelope Between(const base::IpHost& source, const base::IpHost& destination) {
    if (!source.is_ipv6()) return {source.ipv4(), sizeof(Header), {}};
    return {0, sizeof(Header) + sizeof(Ipv6Hosts), {source.octets(), DigestOf(destination)}};
  }

  uint32_t source_host = 0;
  uint32_t header_bytes = 0;
  Ipv6Hosts ipv6{};
};

// The same on every Skua queue pair. The top bit is clear, since that marks a privileged key.
inline constexpr uint32_t kQueueKey = 0x536b7561;

inline constexpr size_t kSmallestMtu = 1024;
inline constexpr size_t kLargestMtu = 4096;

// The most bytes, header included, that one or two messages carry on a path of this MTU.
constexpr size_t FrameLimit(size_t mtu) { return std::max(mtu, 2 * kSmallestMtu); }

}  // namespace skua::verbs

#endif  // SKUA_VERBS_FRAME_H_
