// The receiving half of a link: polls its queues, keeps the datagrams for its own ports, hands
// those of other links to their handoff rings, and answers ARP and ping.
//
// A datagram is normally lent to the caller in its mbuf. While the link's handoff ring has anything
// in it, the link's own datagrams go through it too, which keeps them in order and starves neither
// source.

#ifndef SKUA_DRIVERS_DPDK_RECEIVER_H_
#define SKUA_DRIVERS_DPDK_RECEIVER_H_

#include <rte_mbuf.h>

#include <array>
#include <cstddef>
#include <span>

#include "base/clock_time.h"
#include "base/counters.h"
#include "dpdk/device.h"
#include "dpdk/handoff_ring.h"
#include "dpdk/queue.h"
#include "link/link.h"
#include "net/udp_frame.h"

namespace skua::dpdk {

class Receiver {
 public:
  Receiver(Device& device, Seat seat, const Assignment& queues, base::Counters& counters);
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  ~Receiver();

  // Also retries the backlogs of the queues that it polls.
  size_t Receive(base::Time now, std::span<link::Incoming> frames);

  // With `queue` locked: moves a burst from it into handoff rings, and returns whether there was
  // any.
  bool Drain(Queue& queue, base::Time now, size_t limit = 32);

 private:
  // These need the queue locked.
  size_t Poll(Queue& queue, base::Time now, std::span<link::Incoming> frames);
  bool Parse(Queue& queue, rte_mbuf& mbuf, base::Time now, link::Incoming& datagram);
  void HandleOther(Queue& queue, net::FrameKind kind, base::Bytes frame,
                   const link::Incoming& parsed, base::Time now);
  void ReturnLent();

  size_t PollSeveral(base::Time now, std::span<link::Incoming> frames);
  size_t TakeFromHandoffRing(std::span<link::Incoming> frames);

  Device& device_;
  const Assignment& queues_;
  HandoffRing& handoff_;
  base::Counters& counters_;
  const Seat seat_;
  size_t next_queue_ = 0;

  Queue* lender_;
  size_t lent_count_ = 0;
  std::array<rte_mbuf*, link::kMaxBurst> lent_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_RECEIVER_H_
