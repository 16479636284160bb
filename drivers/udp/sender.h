// Writes bursts to sockets, in as few system calls and kernel packets as their shapes allow.
//
// Neighbouring frames of one size, mark and entropy for one destination form a train, which the
// kernel carries as a single packet and segments as late as it can (GSO). The kernel fetches one
// piece much faster than many. Full frames lie end to end already, and other trains are first
// copied into one piece, unless their frames are jumbo. What a full socket refuses waits, in order,
// in a backlog.
//
// A send that fails may only be reporting an ICMP error about an earlier datagram, to any peer. So
// it is tried again before its frames count as dropped.

#ifndef SKUA_UDP_SENDER_H_
#define SKUA_UDP_SENDER_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "link/link.h"
#include "os/address.h"
#include "udp/error_queue.h"
#include "udp/frame_arena.h"
#include "udp/own_hosts.h"
#include "udp/port_table.h"
#include "udp/spray_sockets.h"

namespace skua::udp {

class Sender {
 public:
  // A longer frame costs less to gather than to copy.
  static constexpr size_t kJoinedFrameBytes = 2048;

  Sender(PortTable& ports, ErrorQueue& errors, OwnHosts& own_hosts,
         const link::Environment& environment, size_t max_datagram_bytes, bool can_segment,
         uint8_t dscp);

  size_t Allocate(std::span<link::Buffer> buffers) {
    return backlog_.size() < link::kMaxBurst ? pool_.Allocate(buffers) : 0;
  }
  void Free(const link::Buffer& buffer) { pool_.Free(buffer); }
  void Send(std::span<const link::Outgoing> frames);

  uint16_t SourcePortFor(const link::Outgoing& frame);

  bool has_backlog() const { return !backlog_.empty(); }
  void RetryBacklog();

 private:
  using Frames = std::span<const link::Outgoing>;

  struct Train {
    os::SocketAddress destination;
    alignas(cmsghdr) std::array<std::byte, 2 * CMSG_SPACE(sizeof(int)) +
                                               CMSG_SPACE(sizeof(in6_pktinfo))> control;
    size_t length;
  };

  void SendAny(Frames frames);

  // These return how many of `frames` are done with, sent or dropped; fewer if a socket is full.
  size_t Write(Frames frames);
  size_t WriteRun(const Socket& socket, Frames frames);
  size_t WriteSprayed(const Socket& own, Frames frames);
  size_t WriteTrains(const Socket& socket, Frames frames);
  size_t WriteOne(const Socket& socket, const link::Outgoing& frame);
  size_t Recover(const Socket& socket, Frames train, int error);

  // Returns the errno, or zero.
  int WriteTrain(const Socket& socket, Frames train, bool with_source);

  size_t TrainLength(Frames frames) const;
  iovec Join(Frames frames);
  socklen_t Locate(Address destination, os::SocketAddress& address);
  iovec* Describe(Frames frames, bool with_source, iovec* pieces, Train& train, msghdr& message);
  void AddSource(Address host, msghdr& message);
  void CountFailure(int error, const Socket& socket, const link::Outgoing& frame);

  PortTable& ports_;
  ErrorQueue& errors_;
  OwnHosts& own_hosts_;
  base::HostCache& hosts_;
  base::Counters& counters_;
  const LogHook& log_;
  FrameArena pool_;
  bool can_segment_;
  const uint8_t dscp_;  // The link's own.
  int logged_error_ = 0;
  std::vector<link::Outgoing> backlog_;

  std::unique_ptr<std::byte[]> joined_;
  size_t joined_bytes_ = 0;
  std::array<mmsghdr, link::kMaxBurst> headers_{};
  std::array<Train, link::kMaxBurst> trains_{};
  std::array<iovec, 2 * link::kMaxBurst> pieces_{};

  SpraySockets spray_sockets_;
  std::vector<link::Outgoing> sprayed_;  // Copies that name their source host.
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SENDER_H_
