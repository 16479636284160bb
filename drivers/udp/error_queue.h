// Turns what the kernel says about undelivered datagrams into the link's troubles.
//
// A socket queues each ICMP error, and fails its next call, of any kind, with that error. Until the
// queue is drained it takes room from arrivals and keeps the socket's descriptor ready. So whoever
// sees a call fail, or sees EPOLLERR, calls Drain.

#ifndef SKUA_UDP_ERROR_QUEUE_H_
#define SKUA_UDP_ERROR_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/host_table.h"
#include "link/trouble.h"
#include "udp/socket.h"

namespace skua::udp {

class ErrorQueue {
 public:
  struct Drained {
    bool had_icmp = false;
    uint32_t local_mtu = 0;  // Set if this host refused a datagram for its size.
  };

  // Whether a call's errno may be about an earlier datagram.
  static bool MayComeByIcmp(int error);

  explicit ErrorQueue(const base::HostTable& hosts) : hosts_(hosts) {}

  Drained Drain(const Socket& socket);

  void Report(const link::Trouble& trouble) { troubles_.Add(trouble); }
  void ReportTooBig(Address destination, uint16_t port, uint32_t mtu);
  void ReportSendError(int error, const Socket& socket, Address destination);

  size_t Take(std::span<link::Trouble> troubles) { return troubles_.Take(troubles); }

 private:
  const base::HostTable& hosts_;
  link::TroubleQueue troubles_;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_ERROR_QUEUE_H_
