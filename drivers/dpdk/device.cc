#include "dpdk/device.h"

#include <optional>

namespace skua::dpdk {

net::Interface Device::PresentInterface() const {
  const std::lock_guard lock(present_mutex_);
  return present_.value_or(traits_.interface);
}

void Device::Revise(const std::vector<net::OwnAddress>& addresses, uint32_t mtu) {
  {
    const std::lock_guard lock(present_mutex_);
    net::Interface next = present_.value_or(traits_.interface);
    if (next.addresses == addresses && next.mtu == mtu) return;
    next.addresses = addresses;
    next.mtu = mtu;
    present_ = std::move(next);
    revision_.fetch_add(1, std::memory_order_release);
  }
  demux_.WakeAll();
}

void Device::MarkStale() {
  stale_ = true;
  demux_.WakeAll();
}

Route Device::FindRoute(const base::IpHost& /*source*/, const base::IpHost& destination,
                        base::Time now) {
  const std::optional<base::IpHost> neighbour = traits_.interface.NextHop(destination);
  if (!neighbour) return {};
  if (const std::optional<net::Mac>& given = traits_.interface.next_hop_mac) {
    return {.kind = Route::Kind::kWire, .next_hop = *given};
  }
  const std::lock_guard lock(neighbours_mutex_);
  const net::NeighbourTable::Answer answer = neighbours_.Find(*neighbour, now);
  return {.kind = answer.mac ? Route::Kind::kWire : Route::Kind::kUnresolved,
          .next_hop = answer.mac.value_or(net::Mac{}),
          .ask_for = answer.ask ? neighbour : std::nullopt};
}

void Device::Learn(const net::NeighbourMessage& message, base::Time now) {
  const std::lock_guard lock(neighbours_mutex_);
  neighbours_.Learn(traits_.interface, message, now);
  lessons_.fetch_add(1, std::memory_order_relaxed);
}

bool Device::MayRefuse(base::Time now) {
  constexpr base::Duration kCost = std::chrono::milliseconds(1);
  constexpr int kAtOnce = 50;
  base::Time paid_until = refusals_paid_until_.load(std::memory_order_relaxed);
  const base::Time next = std::max(paid_until, now - kAtOnce * kCost) + kCost;
  return next <= now && refusals_paid_until_.compare_exchange_strong(paid_until, next);
}

void Device::Say(LogLevel level, std::string text) {
  constexpr size_t kMostUnread = 64;
  {
    const std::lock_guard lock(news_mutex_);
    if (news_.size() == kMostUnread) news_.erase(news_.begin());
    news_.emplace_back(level, std::move(text));
    has_news_ = true;
  }
  demux_.WakeAll();
}

void Device::SayOnce(const std::string& warning) {
  std::unique_lock lock(news_mutex_);
  const bool is_new = said_once_.insert(warning).second;
  lock.unlock();
  if (is_new) Say(LogLevel::kWarning, warning);
}

void Device::Report(const link::Environment& environment) {
  if (overruns_.load(std::memory_order_relaxed) != 0) {
    environment.counters.Add(base::Count::kDropLinkOverrun, overruns_.exchange(0));
  }
  if (!has_news_.load(std::memory_order_relaxed)) return;
  std::unique_lock lock(news_mutex_);
  has_news_ = false;
  const auto news = std::exchange(news_, {});
  lock.unlock();
  for (const auto& [level, text] : news) environment.log(level, text);
}

void Device::SetQueueSuspended(Queue& queue, bool suspended) {
  {
    const Queue::Guard guard(queue, Seat::kNobody);
    queue.SetSuspended(suspended);
  }
  if (suspended) return;
  announce_ = true;
  demux_.WakeAll();
}

void Device::SetQueueUp(Queue& queue, bool up) {
  {
    const Queue::Guard guard(queue, Seat::kNobody);
    queue.SetUp(up);
  }
  if (!up) return;
  announce_ = true;
  demux_.WakeAll();
}

}  // namespace skua::dpdk
