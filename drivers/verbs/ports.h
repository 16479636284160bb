// The ports of a link. Each is a kernel UDP socket, which reserves the port on the host and carries
// the notices by which links find each other's queue pairs. No data passes through it.

#ifndef SKUA_VERBS_PORTS_H_
#define SKUA_VERBS_PORTS_H_

#include <skua/address.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "base/hash_table.h"
#include "os/descriptor.h"
#include "verbs/location.h"

namespace skua::verbs {

class Ports {
 public:
  // Each socket is watched by `epoll`, with its port as the event's number.
  Ports(int epoll, uint32_t host, base::Counters& counters)
      : epoll_(epoll), host_(host), counters_(counters) {}

  absl::StatusOr<Address> Bind(Address wanted);
  void Unbind(uint16_t port);
  bool IsBound(uint16_t port) const { return sockets_.contains(port); }

  // Best effort.
  void Tell(uint16_t port, Address to, const Notice& notice) const;

  // Reads one datagram. Nothing if there is none, or if it is no notice.
  std::optional<std::pair<Address, Notice>> Read(uint16_t port) const;

 private:
  const int epoll_;
  const uint32_t host_;
  base::Counters& counters_;
  base::HashMap<uint16_t, os::Descriptor> sockets_;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_PORTS_H_
