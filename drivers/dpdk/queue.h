// A receive and a transmit queue of an ethdev port, with their buffers and a transmit backlog.
//
// Everything but the locking needs the lock held. Frames that the port does not take wait in the
// backlog, in order. If it makes no progress for a second they are dropped: they are of no use by
// then, and the memory that they hold is.

#ifndef SKUA_DRIVERS_DPDK_QUEUE_H_
#define SKUA_DRIVERS_DPDK_QUEUE_H_

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/clock_time.h"
#include "base/counters.h"
#include "dpdk/mbuf_pool.h"
#include "dpdk/seat.h"
#include "link/link.h"
#include "os/biased_lock.h"

namespace skua::dpdk {

class alignas(RTE_CACHE_LINE_SIZE) Queue {
 public:
  struct Ends {
    uint16_t port;
    uint16_t receive_queue;
    uint16_t transmit_queue;
    rte_ring* fed = nullptr;  // If set, frames arrive here instead.
    bool cleans_up = false;   // Whether the driver's tx_done_cleanup is safe to call.
  };

  Queue(const Ends& ends, std::unique_ptr<MbufPool> pool);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  // Locks the queue for a link, or with Seat::kNobody for anyone else.
  class Guard : os::BiasedLock::Guard {
   public:
    Guard(Queue& queue, Seat seat) : os::BiasedLock::Guard(queue.lock_, LockUser(seat)) {}
  };

  // The short path: locks the queue only if the link has had it to itself for a while, and the
  // queue is plain. That is: up, with a plain pool, and with no backlog, surplus or sleeper.
  [[nodiscard, gnu::always_inline]] bool TryLockPlain(os::BiasedLock::User link) {
    if (!lock_.TryLockAsFavourite(link)) [[unlikely]] {
      return false;
    }
    if (plain_) [[likely]] {
      return true;
    }
    UnlockPlain();
    return false;
  }
  void UnlockPlain() { lock_.UnlockAsFavourite(); }

  // For a link that is closing.
  void Leave(Seat seat) { lock_.Retire(LockUser(seat)); }

  // A driver that uses vector instructions may give nothing if it is asked for any other number.
  static constexpr size_t kBurstMultiple = 8;

  // Buffers that sending leaves for reception.
  static constexpr size_t kReceiveReserve = 2 * link::kMaxBurst;

  // The driver's own calls, for a plain queue. Its port is ours, and so has none of the callbacks
  // that rte_eth_rx_burst and rte_eth_tx_burst look for, at 40 instructions a hop.
  size_t ReceivePlainly(std::span<rte_mbuf*> mbufs) const {
    return calls_.rx_pkt_burst(calls_.rxq.data[ends_.receive_queue], mbufs.data(), mbufs.size());
  }
  size_t TransmitPlainly(std::span<rte_mbuf*> mbufs) const {
    return calls_.tx_pkt_burst(calls_.txq.data[ends_.transmit_queue], mbufs.data(), mbufs.size());
  }

  MbufPool& pool() { return *pool_; }
  uint16_t index() const { return ends_.receive_queue; }

  // The port is not called while the queue is down.
  bool up() const { return up_; }
  void SetUp(bool up);

  // A suspended queue is down, and leaves its pool to the driver, which another thread is stopping
  // or starting.
  bool suspended() const { return suspended_; }
  void SetSuspended(bool suspended);

  // These two need no lock. A queue is neglected unless its keeper, or a link whose home it is,
  // has been polled lately.
  void NoteTended(base::Time now) { tended_at_.store(now, std::memory_order_relaxed); }
  bool is_neglected(base::Time now) const {
    return tended_at_.load(std::memory_order_relaxed) < now - kNeglectedAfter;
  }

  // Nor do these. The keeper is the shard that takes the clients whose hellos come here. Links that
  // poll several queues leave this one to it.
  Seat keeper() const { return keeper_.load(std::memory_order_relaxed); }
  void set_keeper(Seat seat) { keeper_.store(seat, std::memory_order_relaxed); }

  // How many links are asleep and count on this queue's interrupt.
  int sleepers() const { return sleepers_; }
  void AddSleepers(int count);

  size_t Receive(std::span<rte_mbuf*> mbufs) {
    if (mbufs.size() % kBurstMultiple != 0 || !surplus_.empty()) [[unlikely]] {
      return ReceiveUneven(mbufs);
    }
    return ReceiveEven(mbufs);
  }

  // Takes up to `frames` from a port that is about to lose them. Receive hands them out later, even
  // while the queue is down.
  void Salvage(size_t frames);

  // A buffer for sending, or null for back-pressure.
  rte_mbuf* Allocate() {
    return backlog_.size() < kBacklogPressure ? pool_->Take(kReceiveReserve) : nullptr;
  }

  // Lets the driver ready frames for the offloads that they ask for. Returns how many come before
  // the first that cannot be sent.
  size_t Prepare(std::span<rte_mbuf*> mbufs) const {
    return up_ ? rte_eth_tx_prepare(ends_.port, ends_.transmit_queue, mbufs.data(), mbufs.size())
               : 0;
  }

  // Returns how many the port took. None, if there is a backlog.
  size_t TryTransmit(std::span<rte_mbuf*> mbufs) const {
    return up_ && !has_backlog() ? TransmitBurst(mbufs) : 0;
  }

  // Takes what TryTransmit left.
  void Postpone(std::span<rte_mbuf*> mbufs, base::Time now, base::Counters& counters);

  void Transmit(rte_mbuf* mbuf, base::Time now, base::Counters& counters) {
    if (TryTransmit({&mbuf, 1}) == 0) Postpone({&mbuf, 1}, now, counters);
  }

  bool has_backlog() const { return !backlog_.empty(); }
  void RetryBacklog(base::Time now, base::Counters& counters);
  void DropBacklog();

  // Frees the backlog, and what has been received and not yet handed out.
  void Clear();

  // How long the backlog can be left alone.
  base::Duration BacklogPatience() const;

  // Asks the port to return the buffers of frames that have left.
  void Reclaim();

 private:
  static constexpr base::Duration kNeglectedAfter = std::chrono::milliseconds(3);
  static constexpr size_t kBacklogWhileDown = 128;
  static constexpr size_t kBacklogPressure = 512;
  static constexpr size_t kBacklogLimit = 1024;
  static constexpr base::Duration kBacklogLifetime = std::chrono::seconds(1);

  // After any change to what makes the queue plain.
  void Reassess();

  size_t TransmitBurst(std::span<rte_mbuf*> mbufs) const {
    return rte_eth_tx_burst(ends_.port, ends_.transmit_queue, mbufs.data(), mbufs.size());
  }
  size_t ReceiveEven(std::span<rte_mbuf*> mbufs) {
    if (ends_.fed != nullptr) [[unlikely]] {
      return ReceiveFed(mbufs);
    }
    return up_ ? rte_eth_rx_burst(ends_.port, ends_.receive_queue, mbufs.data(), mbufs.size()) : 0;
  }
  size_t ReceiveUneven(std::span<rte_mbuf*> mbufs);
  size_t ReceiveFed(std::span<rte_mbuf*> mbufs);

  base::Count DropReason() const {
    return up_ ? base::Count::kDropLinkOverrun : base::Count::kDropLinkDown;
  }

  os::BiasedLock lock_;
  Ends ends_;
  const struct rte_eth_fp_ops& calls_;
  bool plain_ = false;
  bool up_ = true;
  bool carrier_ = true;
  bool suspended_ = false;
  int sleepers_ = 0;
  std::unique_ptr<MbufPool> pool_;
  std::vector<rte_mbuf*> surplus_;  // Received beyond what was asked for, oldest first.
  std::vector<rte_mbuf*> backlog_;
  base::Time last_progress_;
  alignas(RTE_CACHE_LINE_SIZE) std::atomic<base::Time> tended_at_ = base::Time::min();
  std::atomic<Seat> keeper_ = Seat::kNobody;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_QUEUE_H_
