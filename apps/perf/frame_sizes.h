// How the bytes of a UDP payload are counted on an Ethernet.

#ifndef SKUA_APPS_PERF_FRAME_SIZES_H_
#define SKUA_APPS_PERF_FRAME_SIZES_H_

#include <cstdint>

namespace skua::perf {

// A UDP payload is this much shorter than its IP packet.
constexpr uint64_t IpAndUdpBytes(bool ipv6) { return (ipv6 ? 40 : 20) + 8; }

// A frame's size is that of RFC 2544: with the Ethernet, IP and UDP headers and the FCS.
inline constexpr uint64_t kEthernetBytes = 14 + 4;
constexpr uint64_t FrameOverheadBytes(bool ipv6) { return kEthernetBytes + IpAndUdpBytes(ipv6); }

inline constexpr uint64_t kShortestFrameBytes = 64;
inline constexpr uint64_t kShortestIpv6FrameBytes = 84;  // With the same payload.
inline constexpr uint64_t kLongestFrameBytes = 9216 + 14 + 4;

// The preamble and the gap between frames take the line's time too.
inline constexpr uint64_t kLineOverheadBytes = 8 + 12;

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_FRAME_SIZES_H_
