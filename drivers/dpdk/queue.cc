#include "dpdk/queue.h"

#include <algorithm>
#include <array>
#include <utility>

namespace skua::dpdk {

Queue::Queue(const Ends& ends, std::unique_ptr<MbufPool> pool)
    : ends_(ends), calls_(rte_eth_fp_ops[ends.port]), pool_(std::move(pool)) {
  surplus_.reserve(link::kMaxBurst + kBurstMultiple);
  backlog_.reserve(kBacklogLimit);
  lock_.AllowBias();
  Reassess();
}

Queue::~Queue() { Clear(); }

void Queue::Reassess() {
  up_ = carrier_ && !suspended_;
  plain_ = up_ && pool_->is_plain() && ends_.fed == nullptr && !has_backlog() && surplus_.empty() &&
           sleepers_ == 0;
}

void Queue::SetUp(bool up) {
  carrier_ = up;
  Reassess();
}

void Queue::SetSuspended(bool suspended) {
  suspended_ = suspended;
  pool_->LendToDriver(suspended);
  Reassess();
}

void Queue::AddSleepers(int count) {
  sleepers_ += count;
  Reassess();
}

void Queue::Clear() {
  for (rte_mbuf* mbuf : surplus_) pool_->Give(mbuf);
  surplus_.clear();
  DropBacklog();
}

size_t Queue::ReceiveUneven(std::span<rte_mbuf*> mbufs) {
  if (const size_t held = surplus_.size(); held < mbufs.size()) {
    surplus_.resize(held + RTE_ALIGN_CEIL(mbufs.size() - held, kBurstMultiple));
    surplus_.resize(held + ReceiveEven(std::span(surplus_).subspan(held)));
  }
  const auto end = surplus_.begin() + std::min(std::ssize(surplus_), std::ssize(mbufs));
  const size_t count = std::copy(surplus_.begin(), end, mbufs.begin()) - mbufs.begin();
  surplus_.erase(surplus_.begin(), end);
  Reassess();
  return count;
}

void Queue::Salvage(size_t frames) {
  std::array<rte_mbuf*, link::kMaxBurst> burst{};
  for (size_t taken = 0; taken < frames;) {
    const std::span arrived(burst.data(), ReceiveEven(burst));
    if (arrived.empty()) break;
    surplus_.insert(surplus_.end(), arrived.begin(), arrived.end());
    taken += arrived.size();
  }
  Reassess();
}

size_t Queue::ReceiveFed(std::span<rte_mbuf*> mbufs) {
  return rte_ring_sc_dequeue_burst(ends_.fed, reinterpret_cast<void**>(mbufs.data()), mbufs.size(),
                                   nullptr);
}

void Queue::Postpone(std::span<rte_mbuf*> mbufs, base::Time now, base::Counters& counters) {
  if (!has_backlog()) last_progress_ = now;
  for (rte_mbuf* mbuf : mbufs) {
    if (backlog_.size() < (up_ ? kBacklogLimit : kBacklogWhileDown)) {
      backlog_.push_back(mbuf);
    } else {
      counters.Add(DropReason());
      pool_->Give(mbuf);
    }
  }
  RetryBacklog(now, counters);
}

void Queue::RetryBacklog(base::Time now, base::Counters& counters) {
  const size_t burst = std::min(backlog_.size(), link::kMaxBurst);
  const uint16_t sent = up_ ? TransmitBurst({backlog_.data(), burst}) : 0;
  if (sent > 0) {
    backlog_.erase(backlog_.begin(), backlog_.begin() + sent);
    last_progress_ = now;
  } else if (now - last_progress_ >= kBacklogLifetime) {
    counters.Add(DropReason(), backlog_.size());
    DropBacklog();
  }
  Reassess();
}

void Queue::DropBacklog() {
  for (rte_mbuf* mbuf : backlog_) pool_->Give(mbuf);
  backlog_.clear();
  Reassess();
}

base::Duration Queue::BacklogPatience() const {
  if (!has_backlog()) return base::Duration::max();
  return up_ ? std::chrono::milliseconds(1) : kBacklogLifetime;
}

void Queue::Reclaim() {
  if (!up_ || (ends_.cleans_up &&
               rte_eth_tx_done_cleanup(ends_.port, ends_.transmit_queue, 0) != -ENOTSUP)) {
    return;
  }
  // The other ports reclaim as they transmit, and some of them also for an empty burst. Later
  // versions of memif look at the first frame of even that.
  rte_mbuf unsent{};
  unsent.pool = pool_->get();
  rte_mbuf* first = &unsent;
  TransmitBurst({&first, 0});
}

}  // namespace skua::dpdk
