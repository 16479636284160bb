// Reads sockets, and splits the trains that GRO delivers back into datagrams.
//
// A read may bring more datagrams than the caller has room for. They wait in their bank of slots,
// and the next call hands them out first while it reads into the other bank.

#ifndef SKUA_UDP_RECEIVER_H_
#define SKUA_UDP_RECEIVER_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "link/link.h"
#include "os/address.h"
#include "udp/error_queue.h"
#include "udp/own_hosts.h"
#include "udp/socket_set.h"

namespace skua::udp {

class Receiver {
 public:
  Receiver(SocketSet& sockets, ErrorQueue& errors, OwnHosts& own_hosts,
           const link::Environment& environment, size_t max_datagram_bytes);

  // Fills `frames` unless the sockets run dry, or were dry a few microseconds ago.
  size_t Receive(std::span<link::Incoming> frames);

  // Drops what still waits for `port`.
  void Forget(uint16_t port);

  bool has_waiting() const { return next_ != end_; }

 private:
  static constexpr size_t kBankSlots = link::kMaxBurst;
  // Room for any train, and an odd number of cache lines. Few slots are ever touched in full.
  static constexpr size_t kSlotBytes = 65536 + 64;

  struct Slot {
    iovec memory;
    os::SocketAddress source;
    alignas(cmsghdr) std::array<std::byte, 3 * CMSG_SPACE(sizeof(int)) +
                                               CMSG_SPACE(sizeof(in6_pktinfo))> control;

    link::Incoming rest;  // What has not been handed out yet.
    size_t segment_bytes;
  };

  // Reads up to `limit` trains behind those that wait, and returns how many datagrams they hold.
  size_t Read(Socket& socket, size_t limit);
  int64_t Call(const Socket& socket, size_t limit);
  size_t Parse(Socket& socket, mmsghdr& header, Slot& slot);
  void ParseControl(Socket& socket, const cmsghdr& item, Slot& slot);
  size_t HandOut(std::span<link::Incoming> frames);

  SocketSet& sockets_;
  ErrorQueue& errors_;
  OwnHosts& own_hosts_;
  base::HostCache& hosts_;
  base::Counters& counters_;
  const size_t max_datagram_bytes_;

  size_t next_ = 0;  // Slots from here to `end_` wait.
  size_t end_ = 0;
  size_t train_length_ = 1;  // The longest of the last read.
  uint64_t idle_ticks_ = 0;  // The time-stamp counter at the last poll, if that found nothing.

  std::unique_ptr<std::array<std::byte, 2 * kBankSlots * kSlotBytes>> memory_;
  std::array<mmsghdr, 2 * kBankSlots> headers_{};
  std::array<Slot, 2 * kBankSlots> slots_{};
};

}  // namespace skua::udp

#endif  // SKUA_UDP_RECEIVER_H_
