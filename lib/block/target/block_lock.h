// Keeps other writes off the blocks that are being read, changed and written back, on all shards.
//
// While nobody writes part of a block, a write of whole ones only counts itself in its shard's own
// word. Otherwise every write joins one list, and waits for the earlier ones that it overlaps,
// unless both are of whole blocks.

#ifndef SKUA_BLOCK_TARGET_BLOCK_LOCK_H_
#define SKUA_BLOCK_TARGET_BLOCK_LOCK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "base/intrusive_list.h"

namespace skua::block {

class BlockLock {
 public:
  // It stays in place from Join until Leave.
  struct Claim : base::ListNode<Claim> {
    uint64_t begin = 0;  // Of its blocks, in bytes.
    uint64_t end = 0;
    bool is_partial = false;

    // The lock's own.
    bool is_listed = false;
    std::atomic<size_t> blockers = 0;
  };

  explicit BlockLock(size_t shards) : unlisted_(shards) {}

  void Join(Claim& claim, size_t shard);
  bool IsGranted(const Claim& claim) const;
  void Leave(Claim& claim, size_t shard);

 private:
  struct alignas(64) Count {
    std::atomic<size_t> value = 0;
  };

  std::vector<Count> unlisted_;
  std::atomic<size_t> partials_ = 0;
  std::mutex mutex_;
  base::List<Claim> listed_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_BLOCK_LOCK_H_
