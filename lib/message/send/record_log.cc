#include "message/send/record_log.h"

#include <algorithm>
#include <functional>

#include "base/invariant.h"

namespace skua::message {
namespace {

constexpr size_t kMostKeptInLargest = 8 * base::SizeClassPool::kLargestClass;

bool Holds(const base::SizeClassPool::Block& block, const Ticket& ticket) {
  return std::less_equal<>()(block.data(), ticket.record) &&
         std::less_equal<>()(ticket.record + ticket.record_bytes, block.data() + block.size());
}

}  // namespace

void RecordLog::Extend(size_t bytes, const base::Ring<Ticket>& tickets, base::SizeClassPool& pool) {
  const size_t wanted = bytes * (2 * size_t{tickets.size()} + 2);
  base::SizeClassPool::Block block = pool.Allocate(
      base::SizeClassPool::Cost(std::min(wanted, base::SizeClassPool::kLargestClass)));
  if (last_.size() != 0 && !tickets.empty()) {
    Earlier& earlier = earlier_.emplace_back();
    earlier = {std::move(last_), tickets.tail()};
  }
  last_ = std::move(block);
  cursor_ = last_.data();
  limit_ = cursor_ + last_.size();
  const bool is_largest = last_.size() == base::SizeClassPool::kLargestClass;
  keeps_last_ = pool.bytes_in_use() <= (is_largest ? kMostKeptInLargest : kMaxCopiedBytes / 2);
  has_surplus_ = !keeps_last_ || !earlier_.empty();
}

[[gnu::noinline]] void RecordLog::FreeSurplus(const base::Ring<Ticket>& tickets) {
  const uint32_t index = tickets.head();
  const auto kept = std::find_if(earlier_.begin(), earlier_.end(), [index](const Earlier& earlier) {
    return static_cast<int32_t>(earlier.end - index) > 0;
  });
  earlier_.erase(earlier_.begin(), kept);
  if (!keeps_last_ && tickets.empty()) {
    last_ = {};
    cursor_ = limit_ = nullptr;
    keeps_last_ = true;
  }
  has_surplus_ = !keeps_last_ || !earlier_.empty();
}

void RecordLog::OnErased(const base::Ring<Ticket>& tickets) {
  uint32_t index = tickets.head();
  for (Earlier& earlier : earlier_) {
    bool used = false;
    for (; index != tickets.tail(); ++index) {
      if (!tickets[index].Has(Ticket::kLogged)) continue;
      if (!Holds(earlier.block, tickets[index])) break;
      used = true;
    }
    earlier.end = index;
    if (!used) earlier.block = {};
  }
  std::erase_if(earlier_, [](const Earlier& earlier) { return earlier.block.size() == 0; });
  OnRetired(tickets);
}

void RecordLog::CheckInvariants(const base::Ring<Ticket>& tickets) const {
  SKUA_INVARIANT(last_.data() <= cursor_ && cursor_ <= limit_);
  SKUA_INVARIANT(!tickets.empty() || (earlier_.empty() && cursor_ == last_.data()));
  SKUA_INVARIANT(has_surplus_ == (!keeps_last_ || !earlier_.empty()));
  auto earlier = earlier_.begin();
  for (uint32_t index = tickets.head(); index != tickets.tail(); ++index) {
    const Ticket& ticket = tickets[index];
    while (earlier != earlier_.end() && static_cast<int32_t>(earlier->end - index) <= 0) ++earlier;
    if (!ticket.Has(Ticket::kLogged)) continue;
    SKUA_INVARIANT(earlier != earlier_.end()
                       ? Holds(earlier->block, ticket)
                       : Holds(last_, ticket) && ticket.record + ticket.record_bytes <= cursor_);
  }
}

}  // namespace skua::message
