// Memory that the device may use: the slabs of the packet pools, and ranges that users offer.

#ifndef SKUA_VERBS_REGISTRATIONS_H_
#define SKUA_VERBS_REGISTRATIONS_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "base/bytes.h"
#include "link/buffer_pool.h"
#include "verbs/handles.h"

namespace skua::verbs {

// A pool whose buffers have their slab's region as their handle.
link::BufferPool::Options RegisteredPool(ibv_pd* domain, size_t buffer_bytes, size_t max_buffers,
                                         int access);

inline uint32_t KeyOf(const link::Buffer& buffer) {
  return static_cast<const ibv_mr*>(buffer.handle)->lkey;
}

class Registrations {
 public:
  explicit Registrations(ibv_pd* domain) : domain_(domain) {}

  // From any thread. The next Add of this range takes the region, if that still lives. Null
  // for a range that Add would leave out.
  std::shared_ptr<ibv_mr> Pin(base::Bytes memory);

  // A range that is small, or that the device refuses, is left out, and is sent by copying. False
  // if it was refused.
  bool Add(base::Bytes memory);

  // Returns the region, if any, for the caller to keep while the device may be reading it.
  std::shared_ptr<ibv_mr> Remove(base::Bytes memory);

  // Null if no region is found to cover all of `memory`.
  const ibv_mr* Find(base::Bytes memory) const;

 private:
  std::shared_ptr<ibv_mr> Register(base::Bytes memory) const;
  std::shared_ptr<ibv_mr> TakePinned(base::Bytes memory);

  ibv_pd* const domain_;
  std::multimap<const std::byte*, std::shared_ptr<ibv_mr>> regions_;  // By their first byte.

  std::mutex pinned_mutex_;  // Never held across a call of verbs.
  // Those that Add has yet to take, by their first byte and size.
  std::multimap<std::pair<const std::byte*, size_t>, std::weak_ptr<ibv_mr>> pinned_;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_REGISTRATIONS_H_
