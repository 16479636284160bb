// The ports of one link and their sockets, and which socket a frame leaves by.
//
// A port is one socket, except for a wildcard on a named interface. A wildcard socket would take
// the port on other interfaces too, so such a port has a socket for each address, and follows the
// interface's addresses as they come and go.

#ifndef SKUA_UDP_PORT_TABLE_H_
#define SKUA_UDP_PORT_TABLE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/hash_table.h"
#include "link/link.h"
#include "udp/error_queue.h"
#include "udp/host_view.h"
#include "udp/shared_port.h"
#include "udp/socket.h"
#include "udp/socket_set.h"
#include "udp/source_cache.h"

namespace skua::udp {

class PortTable {
 public:
  PortTable(HostView view, SocketSet& sockets, ErrorQueue& errors,
            const link::Environment& environment, uint8_t dscp);
  PortTable(const PortTable&) = delete;
  PortTable& operator=(const PortTable&) = delete;
  ~PortTable();

  // As in link::Link.
  absl::StatusOr<Address> Bind(Address wanted, const link::Share* share = nullptr);
  void Unbind(uint16_t number);

  // Null if the port is not bound, or has no address of the destination's family. It may open a
  // socket, but closes none.
  const Socket* SocketFor(const link::Outgoing& frame) {
    if (frame.source_port != last_number_) {
      const auto found = ports_.find(frame.source_port);
      if (found == ports_.end()) return nullptr;
      last_number_ = frame.source_port;
      last_ = found->second.get();
    }
    Socket* socket = last_->only[frame.destination.is_ipv6() ? 1 : 0];
    if (socket == nullptr && (socket = Choose(*last_, frame)) == nullptr) return nullptr;
    sockets_.Expect(*socket);
    return socket;
  }

  // The host that a frame with no `source_host` would leave from.
  std::optional<base::IpHost> SourceFor(uint16_t number, Address destination);

  // For a frame that has no socket.
  void CountUnsendable(const link::Outgoing& frame);

  // Takes in changes to the host's addresses. It may close sockets.
  absl::Status FollowAddresses();

  // The kernel says "no route" also when the interface is down, or the bound address is gone.
  link::Trouble::Kind Refine(const link::Trouble& trouble) const;

 private:
  // So many free ports listen on all of an interface's addresses from the start. Further ones take
  // an address when they first send from it, to save descriptors.
  static constexpr size_t kMostEagerFreePorts = 16;

  struct Port {
    // For IPv4 and for IPv6: the socket that sends, if there is nothing to choose.
    std::array<Socket*, 2> only{};
    SocketSet::List sockets;  // The first one is kept for good.
    Address published;
    bool per_address = false;
    bool eager = false;
    std::vector<base::IpHost> refused;   // Addresses at which the port could not be had.
    std::shared_ptr<SharedPort> shared;  // Null unless it is a shard.
    Shard shard;
  };

  absl::StatusOr<base::IpHost> HostToBind(Address wanted);
  absl::Status OpenSockets(Port& port, const base::IpHost& host, uint16_t number);
  absl::StatusOr<Socket> BindSocket(const Port& port, const base::IpHost& host,
                                    uint16_t number) const;
  absl::Status AddSocket(Port& port, const base::IpHost& host, uint16_t number);
  Socket* Extend(Port& port, const base::IpHost& host);
  void Close(Socket& socket);
  void Close(Port& port);
  void Update(Port& port);
  void TellSocketSet();

  Socket* Choose(Port& port, const link::Outgoing& frame);
  Socket* FindSocket(Port& port, Address host);

  HostView view_;
  SocketSet& sockets_;
  ErrorQueue& errors_;
  const link::Environment environment_;
  const uint8_t service_;
  base::HashMap<uint16_t, std::unique_ptr<Port>> ports_;
  uint32_t last_number_ = UINT32_MAX;  // That of `last_`, if it is valid.
  Port* last_ = nullptr;
  SourceCache sources_;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_PORT_TABLE_H_
