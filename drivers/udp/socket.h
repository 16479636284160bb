// A kernel UDP socket, set up for Skua: non-blocking, with large buffers, DF, GRO, ECN and a queue
// of errors.

#ifndef SKUA_UDP_SOCKET_H_
#define SKUA_UDP_SOCKET_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/ip_host.h"
#include "os/address.h"
#include "os/descriptor.h"

namespace skua::udp {

inline constexpr size_t kHeaderBytes = 28;  // IPv4 and UDP.
inline constexpr size_t kIpv6HeaderBytes = 48;

// Limits of one segmented send, in every kernel that has them.
inline constexpr size_t kMaxTrainBytes = 65535 - kHeaderBytes;
inline constexpr size_t kMaxTrainSegments = 64;

struct Socket {
  // Not yet bound. `service` is the traffic class, without ECN. For a wildcard it takes both
  // families, or IPv4 where the kernel has no other, and tells the host of each arrival.
  static absl::StatusOr<Socket> Open(const base::IpHost& host, uint8_t service);

  absl::Status Bind(uint16_t wanted_port);

  // From now on it queues neither datagrams nor errors.
  absl::Status RefuseArrivals() const;

  bool Carries(bool ipv6) const { return family != (ipv6 ? os::Family::kIpv4 : os::Family::kIpv6); }

  // What the kernel granted, its own overhead included.
  absl::StatusOr<size_t> ReceiveBufferBytes() const;
  bool CanSegment() const;

  // The overruns that no datagram has told of.
  uint32_t UntoldOverruns() const;

  std::shared_ptr<void> lease;  // Its place in a SharedPort, which must outlast the descriptor.
  os::Descriptor descriptor;
  uint16_t port = 0;
  os::Family family = os::Family::kIpv4;
  bool gone = false;  // Its host is no longer the link's.
  Address name;       // Of its host, with port zero. Empty for a wildcard.

  // The kernel's count of overruns, as last seen.
  uint32_t overruns = 0;

  uint64_t used_ticks = 0;  // When it last had traffic, as far as SocketSet needs to know.
  base::IpHost host;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SOCKET_H_
