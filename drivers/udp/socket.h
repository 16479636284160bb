// A kernel UDP socket, set up for Skua: non-blocking, with large buffers, DF, GRO and ECN.

#ifndef SKUA_UDP_SOCKET_H_
#define SKUA_UDP_SOCKET_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "os/descriptor.h"

namespace skua::udp {

inline constexpr size_t kHeaderBytes = 28;  // IPv4 and UDP.

// Limits of one segmented send, in every kernel that has them.
inline constexpr size_t kMaxTrainBytes = 65535 - kHeaderBytes;
inline constexpr size_t kMaxTrainSegments = 64;

struct Socket {
  // `service` is the IPv4 header's traffic class, without ECN.
  static absl::StatusOr<Socket> Open(uint8_t service);

  // What the kernel granted, its own overhead included.
  size_t ReceiveBufferBytes() const;
  bool CanSegment() const;
  absl::StatusOr<size_t> InterfaceMtu(const std::string& interface) const;

  os::Descriptor descriptor;
  uint16_t port = 0;

  // The kernel's count of overruns, as last seen.
  uint32_t overruns = 0;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SOCKET_H_
