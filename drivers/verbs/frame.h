// How a datagram travels as unreliable-datagram messages.
//
// A message is a Header and then the payload. If that is more than the path's MTU, as with RoCE on
// an Ethernet of MTU 1500, it goes as two messages, whose immediate data is a serial number times
// two, plus one for the second. Numbers are little-endian.

#ifndef SKUA_VERBS_FRAME_H_
#define SKUA_VERBS_FRAME_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace skua::verbs {

struct Header {
  uint32_t source_host;
  uint16_t source_port;
  uint16_t destination_port;
};

// The same on every Skua queue pair. The top bit is clear, since that marks a privileged key.
inline constexpr uint32_t kQueueKey = 0x536b7561;

inline constexpr size_t kSmallestMtu = 1024;
inline constexpr size_t kLargestMtu = 4096;

// The most bytes, header included, that one or two messages carry on a path of this MTU.
constexpr size_t FrameLimit(size_t mtu) { return std::max(mtu, 2 * kSmallestMtu); }

}  // namespace skua::verbs

#endif  // SKUA_VERBS_FRAME_H_
