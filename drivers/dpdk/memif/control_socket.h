// The Unix sockets and the messages of memif's control protocol, version 2. Nothing here blocks.

#ifndef SKUA_DRIVERS_DPDK_MEMIF_CONTROL_SOCKET_H_
#define SKUA_DRIVERS_DPDK_MEMIF_CONTROL_SOCKET_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "dpdk/fork.h"

namespace skua::dpdk {

struct ControlMessage {
  enum class Type : uint16_t {
    kAddRegion = 4,
    kAddRing = 5,
    kConnected = 7,
    kDisconnect = 8,
  };

  Type type() const { return base::Load<Type>(bytes.data()); }

  // Of kAddRing, whose attachment is the ring's interrupt.
  bool ring_leads_to_server() const { return (base::Load<uint16_t>(&bytes[2]) & 1U) != 0; }
  uint32_t ring_offset() const { return base::Load<uint32_t>(&bytes[8]); }

  std::array<std::byte, 128> bytes{};
  Descriptor attachment;
};

// These give an invalid descriptor, with errno set, on failure. Listen replaces a stale socket.
Descriptor ListenAt(const std::string& path);
Descriptor ConnectTo(const std::string& path);
Descriptor AcceptFrom(const Descriptor& listener);

// Removes the name of a socket, and returns a descriptor by whose Path() we alone can still reach
// it.
Descriptor HideSocket(const std::string& path);

enum class ReadResult : uint8_t { kMessage, kNothingYet, kClosed };

[[nodiscard]] ReadResult ReadMessage(const Descriptor& socket, ControlMessage& message);
[[nodiscard]] bool WriteMessage(const Descriptor& socket, ControlMessage& message);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_MEMIF_CONTROL_SOCKET_H_
