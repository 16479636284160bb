// The ports of a link. Each is a kernel UDP socket on each of its hosts, which reserves the port
// there and carries the notices by which links find each other's queue pairs. No data passes
// through it. What the kernel or ICMP says of a notice is reported as a trouble.

#ifndef SKUA_VERBS_PORTS_H_
#define SKUA_VERBS_PORTS_H_

#include <skua/address.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/hash_table.h"
#include "link/link.h"
#include "verbs/device.h"
#include "verbs/location.h"
#include "verbs/notice_socket.h"
#include "verbs/shared_port.h"

namespace skua::verbs {

class Ports {
 public:
  // Each socket is watched by `epoll`, with a number that has its port in the low 16 bits.
  Ports(int epoll, const Device& device, const link::Environment& environment,
        link::TroubleQueue& troubles)
      : epoll_(epoll), device_(device), environment_(environment), troubles_(troubles) {}
  Ports(const Ports&) = delete;
  Ports& operator=(const Ports&) = delete;
  ~Ports();

  absl::StatusOr<Address> Bind(Address wanted, const link::Share* share = nullptr);
  void Unbind(uint16_t port);
  bool IsBound(uint16_t port) const { return ports_.contains(port); }

  // Empty for a port that is bound to all hosts.
  Address HostOf(uint16_t port) const;

  // After the device's hosts have changed. Returns the first failure to listen on a new one.
  absl::Status FollowHosts();

  // Changes whenever a port may have other hosts than before. It is not zero.
  uint64_t epoch() const { return epoch_; }

  // Best effort.
  void Tell(Address local, const base::IpHost& host, uint16_t port, const Notice& notice) const;

  // Reads one datagram from the socket with that number. Nothing if there is none, or if it is no
  // notice.
  std::optional<Heard> Read(uint64_t number, bool has_errors) const;

  // Those that other shards have read since the last call.
  std::vector<Heard> TakeAnswers() const;

 private:
  struct Port {
    Address published;
    bool wildcard = false;
    std::vector<NoticeSocket> sockets;
    std::shared_ptr<SharedPort> shared;  // Null unless it is a shard.
    size_t shard = 0;
  };

  static uint64_t NumberOf(const NoticeSocket& socket) {
    return static_cast<uint64_t>(socket.descriptor()) << 32U | socket.local().port();
  }

  absl::StatusOr<const OwnHost*> HostToPublish(Address wanted) const;
  absl::Status Listen(Port& port, const OwnHost& own, uint16_t number) const;
  absl::Status ListenOnTheRest(Port& port) const;
  void Unwatch(const NoticeSocket& socket) const;

  const int epoll_;
  const Device& device_;
  const link::Environment& environment_;
  link::TroubleQueue& troubles_;
  base::HashMap<uint16_t, Port> ports_;
  std::vector<uint16_t> shard_ports_;
  uint64_t epoch_ = 1;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_PORTS_H_
