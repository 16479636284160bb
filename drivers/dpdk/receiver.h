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

  // The short path, for a link with one queue and an empty handoff ring. If the first succeeds,
  // the second must follow.
  [[nodiscard]] bool BeginPlainPoll(size_t frames) {
    return frames % Queue::kBurstMultiple == 0 && lender_->TryLockPlain(user_);
  }
  [[gnu::always_inline]] size_t FinishPlainPoll(base::Time now, std::span<link::Incoming> frames) {
    Queue& queue = *lender_;
    polled_at_ = now;
    if (lent_count_ != 0) queue.pool().GivePlainly({lent_.data(), lent_count_});
    size_t count = lent_count_ = queue.ReceivePlainly({lent_.data(), frames.size()});
    if (count != 0) count = Sort(frames.data());
    lender_->UnlockPlain();
    return count;
  }

  // Also retries the backlogs of the queues that it polls.
  size_t Receive(base::Time now, std::span<link::Incoming> frames);

  // With `queue` locked: moves a burst from it into handoff rings, and returns whether there was
  // any.
  bool Drain(Queue& queue, base::Time now, size_t limit = 32);

 private:
  [[gnu::always_inline]] bool Predict(const rte_mbuf& mbuf, link::Incoming& datagram) const {
    if ((mbuf.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_BAD) != 0 || mbuf.nb_segs != 1) [[unlikely]] {
      return false;
    }
    return predictor_.Parse({rte_pktmbuf_mtod(&mbuf, const std::byte*), mbuf.data_len}, datagram);
  }

  // These need the queue locked.

  // Makes datagrams of the lent mbufs, of which there is at least one. Returns how many are ours.
  [[gnu::always_inline]] size_t Sort(link::Incoming* frames) {
    size_t done = 0;
    do {
      if (!Predict(*lent_[done], *frames) || demux_.owner(frames->port) != seat_) [[unlikely]] {
        return SortUnusual(frames - done, done);
      }
      ++frames;
    } while (++done != lent_count_);
    return done;
  }

  size_t Poll(Queue& queue, base::Time now, std::span<link::Incoming> frames);
  size_t SortUnusual(link::Incoming* frames, size_t done);
  bool Parse(Queue& queue, rte_mbuf& mbuf, base::Time now, link::Incoming& datagram);
  void HandleOther(Queue& queue, net::FrameKind kind, base::Bytes frame,
                   const link::Incoming& parsed, base::Time now);
  void ReturnLent();

  size_t PollSeveral(base::Time now, std::span<link::Incoming> frames);
  size_t TakeFromHandoffRing(std::span<link::Incoming> frames);

  Device& device_;
  const PortDemux& demux_;
  const Assignment& queues_;
  HandoffRing& handoff_;
  base::Counters& counters_;
  const Seat seat_;
  const os::BiasedLock::User user_;
  net::DatagramPredictor predictor_;
  size_t next_queue_ = 0;

  // What the last poll took from a queue, and when. Each mbuf has one segment.
  base::Time polled_at_;
  Queue* lender_;
  size_t lent_count_ = 0;
  std::array<rte_mbuf*, link::kMaxBurst> lent_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_RECEIVER_H_
