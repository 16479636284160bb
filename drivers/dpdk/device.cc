#include "dpdk/device.h"

#include <optional>

namespace skua::dpdk {

Route Device::FindRoute(uint32_t destination, base::Time now) {
  const std::optional<uint32_t> neighbour = traits_.interface.NextHop(destination);
  if (!neighbour) return {};
  if (const std::optional<net::Mac>& given = traits_.interface.next_hop_mac) {
    return {.kind = Route::Kind::kWire, .next_hop = *given};
  }
  const std::lock_guard lock(arp_mutex_);
  const net::ArpTable::Answer answer = arp_table_.Find(*neighbour, now);
  return {.kind = answer.mac ? Route::Kind::kWire : Route::Kind::kUnresolved,
          .next_hop = answer.mac.value_or(net::Mac{}),
          .ask_for = answer.ask ? *neighbour : 0};
}

void Device::Learn(const net::Arp& arp, base::Time now) {
  const std::lock_guard lock(arp_mutex_);
  arp_table_.Learn(traits_.interface, arp, now);
  lessons_.fetch_add(1, std::memory_order_relaxed);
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
