// The sockets of a port that shards share: for each of its hosts, one SO_REUSEPORT group with a
// socket for each shard, and a filter program that picks the socket as wire::ShardFor does.
//
// The kernel numbers a group's sockets in the order of binding, and renumbers them when one closes.
// So all are bound at once and stay until the last shard has gone. The first is bound before it
// allows sharing, so a port that anyone else has is still "in use".

#ifndef SKUA_UDP_SHARED_PORT_H_
#define SKUA_UDP_SHARED_PORT_H_

#include <skua/types.h>

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ip_host.h"
#include "udp/socket.h"

namespace skua::udp {

// Thread-safe.
class SharedPort : public std::enable_shared_from_this<SharedPort> {
 public:
  // The shard's bound socket. Until it is destroyed, the shard's datagrams come to it; those of a
  // shard that has none go to another. A zero `number` makes a new group, at a free port.
  absl::StatusOr<Socket> Open(Shard shard, const base::IpHost& host, uint16_t number,
                              uint8_t service);

 private:
  struct Group {
    base::IpHost host;
    std::vector<Socket> sockets;
    std::vector<bool> taken;
  };
  class Lease;

  static absl::StatusOr<Group> BindGroup(size_t count, const base::IpHost& host, uint16_t number,
                                         uint8_t service);

  std::mutex mutex_;
  std::list<Group> groups_;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SHARED_PORT_H_
