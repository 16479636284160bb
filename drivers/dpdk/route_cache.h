// One link's ready-made headers, one cache line for each host that it sends to.
//
// A caller's hint is the index of an entry. It is believed only if that entry is for the host and
// has not expired, so a hint needs no care when the cache is emptied.

#ifndef SKUA_DRIVERS_DPDK_ROUTE_CACHE_H_
#define SKUA_DRIVERS_DPDK_ROUTE_CACHE_H_

#include <cstdint>
#include <vector>

#include "base/clock_time.h"
#include "base/hash_table.h"
#include "dpdk/device.h"
#include "link/link.h"
#include "net/udp_frame.h"

namespace skua::dpdk {

class RouteCache {
 public:
  struct alignas(64) Entry {
    net::HeaderTemplate header;
    base::Time expires = base::Time::min();
    uint32_t host = 0;
    Route::Kind kind = Route::Kind::kNone;
    bool maybe_local = false;  // The host is ours too, so the port decides.
  };
  static_assert(sizeof(Entry) == 64);

  // Null if the hint is wrong. Entries are valid until the next Store.
  const Entry* Follow(link::RouteHint hint, uint32_t host, base::Time now) const {
    if (hint.value >= size_) [[unlikely]] {
      return nullptr;
    }
    const Entry& entry = entries_[hint.value];
    if (entry.host != host || now >= entry.expires) [[unlikely]] {
      return nullptr;
    }
    return &entry;
  }

  // These two correct the hint.
  const Entry* Find(link::RouteHint& hint, uint32_t host, base::Time now) const {
    const auto known = indices_.find(host);
    if (known == indices_.end()) return nullptr;
    hint = known->second;
    return Follow(hint, host, now);
  }

  const Entry& Store(link::RouteHint& hint, const Entry& entry) {
    if (size_ == kMostEntries) {
      indices_.clear();
      size_ = 0;
    }
    hint = indices_.try_emplace(entry.host, link::RouteHint{size_}).first->second;
    if (hint.value == size_) entries_.resize(++size_);
    return entries_[hint.value] = entry;
  }

 private:
  static constexpr uint32_t kMostEntries = 1U << 17U;

  uint32_t size_ = 0;
  std::vector<Entry> entries_;
  base::HashMap<uint32_t, link::RouteHint> indices_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_ROUTE_CACHE_H_
