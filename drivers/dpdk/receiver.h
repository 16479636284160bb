// The receiving half of a link: polls its queues, keeps the datagrams for its own ports, hands
// those of other links to their handoff rings, and leaves all else to the control plane.
//
// A datagram is normally lent to the caller in its mbuf. While the link's handoff ring has anything
// in it, the link's own datagrams go through it too, which keeps them in order and starves neither
// source.

#ifndef SKUA_DRIVERS_DPDK_RECEIVER_H_
#define SKUA_DRIVERS_DPDK_RECEIVER_H_

#include <rte_mbuf.h>

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "base/clock_time.h"
#include "base/counters.h"
#include "dpdk/bindings.h"
#include "dpdk/control_plane.h"
#include "dpdk/device.h"
#include "dpdk/handoff_ring.h"
#include "dpdk/queue.h"
#include "link/link.h"
#include "net/frame.h"
#include "net/udp6_frame.h"
#include "net/udp_frame.h"

namespace skua::dpdk {

class Receiver {
 public:
  Receiver(Device& device, Seat seat, const Assignment& queues, const Bindings& bindings,
           ControlPlane& control, link::TroubleQueue& troubles,
           const link::Environment& environment);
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

  // For when the bindings have a new epoch.
  void Reassess();

 private:
  // The host that a predictor takes datagrams for, and the ports that listen on it.
  struct Expected {
    std::array<bool, Bindings::kMostTags> by_tag{};
    std::optional<base::IpHost> host;
  };

  static bool IsWhole(const rte_mbuf& mbuf) {
    return (mbuf.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_BAD) == 0 && mbuf.nb_segs == 1;
  }
  static base::Bytes BytesOf(const rte_mbuf& mbuf) {
    return {rte_pktmbuf_mtod(&mbuf, const std::byte*), mbuf.data_len};
  }

  // Whether it is a plain datagram for one of this link's ports.
  [[gnu::always_inline]] bool Predict(const rte_mbuf& mbuf, link::Incoming& datagram) const {
    if (!IsWhole(mbuf)) [[unlikely]] {
      return false;
    }
    if (predictor_.Parse(BytesOf(mbuf), datagram)) [[likely]] {
      return ipv4_.by_tag[bindings_.tag(datagram.port)];
    }
    return ipv6_predictor_.Parse(BytesOf(mbuf), datagram) &&
           ipv6_.by_tag[bindings_.tag(datagram.port)];
  }

  void Expect(const base::IpHost& host);
  link::Incoming Name(const net::Datagram& datagram);

  // These need the queue locked.

  // Makes datagrams of the lent mbufs, of which there is at least one. Returns how many are ours.
  [[gnu::always_inline]] size_t Sort(link::Incoming* frames) {
    size_t done = 0;
    do {
      if (!Predict(*lent_[done], *frames)) [[unlikely]] {
        return SortUnusual(frames - done, done);
      }
      ++frames;
    } while (++done != lent_count_);
    return done;
  }

  size_t Poll(Queue& queue, base::Time now, std::span<link::Incoming> frames);
  size_t SortUnusual(link::Incoming* frames, size_t done);
  bool SortInFull(rte_mbuf& mbuf, link::Incoming& frame);
  bool Parse(Queue& queue, rte_mbuf& mbuf, base::Time now, net::Datagram& datagram);
  void ReturnLent();

  size_t PollSeveral(base::Time now, std::span<link::Incoming> frames);
  size_t TakeFromHandoffRing(std::span<link::Incoming> frames);

  Device& device_;
  const PortDemux& demux_;
  const Assignment& queues_;
  const Bindings& bindings_;
  ControlPlane& control_;
  link::TroubleQueue& troubles_;
  HandoffRing& handoff_;
  base::Counters& counters_;
  base::HostCache& hosts_;
  const Seat seat_;
  const os::BiasedLock::User user_;
  net::DatagramPredictor predictor_;
  net::Ipv6Predictor ipv6_predictor_;
  Expected ipv4_;
  Expected ipv6_;
  uint32_t misses_ = 0;
  size_t next_queue_ = 0;

  // What the last poll took from a queue, and when. Each mbuf has one segment.
  base::Time polled_at_;
  Queue* lender_;
  size_t lent_count_ = 0;
  std::array<rte_mbuf*, link::kMaxBurst> lent_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_RECEIVER_H_
