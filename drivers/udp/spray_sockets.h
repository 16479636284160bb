// The sockets that sprayed frames leave by: one for each entropy, shared by all of a link's ports.
//
// Each is opened at its first use, and is bound to a wildcard, so the sender names the source host.
// The kernel drops whatever comes to one, ICMP errors too, so nobody has to read it.

#ifndef SKUA_UDP_SPRAY_SOCKETS_H_
#define SKUA_UDP_SPRAY_SOCKETS_H_

#include <skua/log.h>

#include <array>
#include <cstdint>
#include <memory>

#include "link/link.h"
#include "udp/socket.h"

namespace skua::udp {

class SpraySockets {
 public:
  SpraySockets(const LogHook& log, uint8_t dscp) : log_(log), service_(dscp << 2U) {}

  // Null if it cannot be had. The frame then leaves from its own port.
  const Socket* For(uint8_t entropy) {
    std::unique_ptr<Socket>& socket = sockets_[entropy % link::kMaxPaths];
    if (socket == nullptr && !has_failed_) socket = Open();
    return socket.get();
  }

 private:
  std::unique_ptr<Socket> Open();

  const LogHook& log_;
  const uint8_t service_;
  bool has_failed_ = false;  // For good, so that each entropy keeps its port.
  std::array<std::unique_ptr<Socket>, link::kMaxPaths> sockets_;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SPRAY_SOCKETS_H_
