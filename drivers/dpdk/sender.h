// The sending half of a link: finds each datagram's way, and puts its headers on.
//
// The way to a host is remembered, with its ready-made header, for as long as the device says.
// Datagrams for a neighbour that has yet to answer wait here, up to a limit in number and in time.
// Every call takes the lock of the home queue.

#ifndef SKUA_DRIVERS_DPDK_SENDER_H_
#define SKUA_DRIVERS_DPDK_SENDER_H_

#include <rte_mbuf.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/clock_time.h"
#include "base/counters.h"
#include "base/hash_table.h"
#include "dpdk/device.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/queue.h"
#include "dpdk/zero_copy.h"
#include "link/link.h"
#include "net/udp_frame.h"

namespace skua::dpdk {

class Sender {
 public:
  Sender(Device& device, Seat seat, Queue& home, KernelPorts* kernel, base::Counters& counters);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  size_t Allocate(std::span<link::Buffer> buffers);
  void Free(std::span<const link::Buffer> buffers);
  void Send(base::Time now, std::span<const link::Outgoing> frames);

  // Whether any datagram waits for a neighbour.
  bool is_waiting() const { return !waiting_.empty(); }

  bool has_work() const { return is_waiting() || has_loans(); }
  void FinishWork(base::Time now);

  // How long that work can be left alone.
  base::Duration Patience(base::Time now) const;

  void Announce(base::Time now);

  // Null unless the port can send without a copy.
  ZeroCopy* zero_copy() const { return zero_copy_.get(); }

 private:
  struct Way {
    net::HeaderTemplate header;
    Route::Kind kind = Route::Kind::kNone;
    bool maybe_local = false;
    base::Time expires = base::Time::min();
  };

  struct Waiting {
    link::Outgoing frame;
    base::Time since;
  };

  bool has_loans() const { return zero_copy_ != nullptr && zero_copy_->has_loans(); }
  void RetryWaiting(base::Time now);

  // These need the lock held.
  void SendLocked(base::Time now, std::span<const link::Outgoing> frames);
  bool IsForThisProcess(uint16_t port) const;
  void SendLocally(const link::Outgoing& frame);
  void FindWay(uint32_t host, base::Time now);
  void SendArpRequest(uint32_t neighbour, base::Time now);
  rte_mbuf* Encapsulate(const link::Outgoing& frame, rte_mbuf& spare_segment);
  rte_mbuf* SegmentForTail(const link::Outgoing& frame, rte_mbuf& spare_segment);
  size_t AskForChecksums(std::span<rte_mbuf*> burst);
  void Divert(const link::Outgoing& frame, base::Time now);
  void Wait(const link::Outgoing& frame, base::Time now);

  Device& device_;
  Queue& home_;
  KernelPorts* kernel_;  // Null unless the address is the kernel's.
  base::Counters& counters_;
  const Seat seat_;
  const size_t header_bytes_;
  const std::unique_ptr<ZeroCopy> zero_copy_;

  uint32_t current_host_ = 0;
  Way current_;
  base::HashMap<uint32_t, Way> ways_;

  std::vector<Waiting> waiting_;
  uint32_t lessons_seen_ = 0;
  base::Time retry_at_;

  // Stand for tails while a port that gathers is being called.
  std::array<rte_mbuf, link::kMaxBurst> segments_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_SENDER_H_
