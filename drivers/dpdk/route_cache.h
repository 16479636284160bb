// One link's ready-made headers: one for each host that it sends to, and each choice of source.
//
// A caller's hint is the index of an entry. It is believed only if that entry has the frame's key
// and has not expired, so a hint needs no care when the cache is emptied.

#ifndef SKUA_DRIVERS_DPDK_ROUTE_CACHE_H_
#define SKUA_DRIVERS_DPDK_ROUTE_CACHE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "base/clock_time.h"
#include "base/hash_table.h"
#include "dpdk/device.h"
#include "link/link.h"
#include "net/udp6_frame.h"
#include "net/udp_frame.h"

namespace skua::dpdk {

class RouteCache {
 public:
  // The destination's host, and all that the sender says about its own.
  using Key = std::pair<uint64_t, uint64_t>;

  struct alignas(64) Entry {
    Key key;
    base::Time expires = base::Time::min();

    // A payload below this size goes on the wire with that family's header. Otherwise zero.
    uint32_t ipv4_below = 0;
    uint32_t ipv6_below = 0;

    uint32_t source = 0;  // An index into the interface's addresses.
    Route::Kind kind = Route::Kind::kNone;
    bool maybe_local = false;  // The host is ours too, so the port decides.

    union Header {
      Header() : ipv6() {}
      net::HeaderTemplate ipv4;
      net::Ipv6HeaderTemplate ipv6;
    };
    alignas(16) Header header;
  };
  static_assert(sizeof(Entry) == 128);

  // Null if the hint is wrong. Entries are valid until the next Store.
  const Entry* Follow(link::RouteHint hint, Key key, base::Time now) const {
    if (hint.value >= size_) [[unlikely]] {
      return nullptr;
    }
    const Entry& entry = entries_[hint.value];
    if (entry.key != key || now >= entry.expires) [[unlikely]] {
      return nullptr;
    }
    return &entry;
  }

  // These two correct the hint.
  const Entry* Find(link::RouteHint& hint, Key key, base::Time now) const {
    const auto known = indices_.find(key);
    if (known == indices_.end()) return nullptr;
    hint = known->second;
    return Follow(hint, key, now);
  }

  const Entry& Store(link::RouteHint& hint, const Entry& entry) {
    if (size_ == kMostEntries) Clear();
    hint = indices_.try_emplace(entry.key, link::RouteHint{size_}).first->second;
    if (hint.value == size_) entries_.resize(++size_);
    return entries_[hint.value] = entry;
  }

  void Clear() {
    indices_.clear();
    size_ = 0;
  }

 private:
  static constexpr uint32_t kMostEntries = 1U << 17U;

  uint32_t size_ = 0;
  std::vector<Entry> entries_;
  base::HashMap<Key, link::RouteHint> indices_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_ROUTE_CACHE_H_
