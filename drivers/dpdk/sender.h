// The sending half of a link: finds each datagram's route, and puts its headers on.
//
// The route to a host is remembered, with its ready-made header, for as long as the device says.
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
#include "dpdk/device.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/queue.h"
#include "dpdk/route_cache.h"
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
  using Way = RouteCache::Entry;

  struct Waiting {
    link::Outgoing frame;
    base::Time since;
  };

  bool has_loans() const { return zero_copy_ != nullptr && zero_copy_->has_loans(); }
  void RetryWaiting(base::Time now);

  size_t AllocateSlowly(std::span<link::Buffer> buffers);
  void SendBurst(base::Time now, std::span<const link::Outgoing> frames);

  link::RouteHint& HintOf(const link::Outgoing& frame) {
    return frame.route != nullptr ? *frame.route : spare_hint_;
  }
  bool LeadsToWire(const Way& way, uint16_t port) const;
  rte_mbuf* Encapsulate(const Way& way, const link::Outgoing& frame, uint32_t bytes) const;

  // These need the lock held.
  void SendLocked(base::Time now, std::span<const link::Outgoing> frames);
  rte_mbuf* SendUnusual(const link::Outgoing& frame, base::Time now, size_t position);
  void SendLocally(const link::Outgoing& frame);
  const Way& FindWay(const link::Outgoing& frame, base::Time now);
  void SendArpRequest(uint32_t neighbour, base::Time now);
  rte_mbuf* SegmentForTail(const link::Outgoing& frame, size_t position);
  size_t AskForChecksums(std::span<rte_mbuf*> burst);
  void TransmitBurst(size_t count);
  void Postpone(std::span<rte_mbuf*> rest);
  void Wait(const link::Outgoing& frame, base::Time now);

  Device& device_;
  const PortDemux& demux_;
  HandoffRing& handoff_;
  Queue& home_;
  KernelPorts* kernel_;  // Null unless the address is the kernel's.
  base::Counters& counters_;
  const Seat seat_;
  const os::BiasedLock::User user_;
  const uint32_t header_bytes_;
  const bool checksums_;
  const std::unique_ptr<ZeroCopy> zero_copy_;

  RouteCache routes_;
  link::RouteHint spare_hint_;  // For callers that keep none.

  std::vector<Waiting> waiting_;
  uint32_t lessons_seen_ = 0;
  base::Time retry_at_;

  // The burst that the port is being given, and what stands for its tails if the port gathers.
  base::Time sent_at_;
  std::array<rte_mbuf*, link::kMaxBurst> burst_{};
  std::array<rte_mbuf_ext_shared_info, link::kMaxBurst> tails_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_SENDER_H_
