// The buffers of a target's I/O: powers of two from 4 KiB, cut from slabs that the host gives.
//
// A slab has one size of buffer while any is in use. What was freed last is used first, so a steady
// load stays in the cache.

#ifndef SKUA_BLOCK_TARGET_BUFFER_POOL_H_
#define SKUA_BLOCK_TARGET_BUFFER_POOL_H_

#include <skua/blk.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <list>
#include <vector>

#include "base/intrusive_list.h"

namespace skua::block {

// With no functions, slabs come from the system.
struct SlabSource {
  void* (*allocate)(void* user) = nullptr;
  void (*free)(void* user, void* slab) = nullptr;
  void* user = nullptr;
};

class BufferPool {
  struct Slab : base::ListNode<Slab> {
    std::byte* memory = nullptr;
    size_t buffer_bytes = 0;
    size_t cut_bytes = 0;
    size_t in_use = 0;
    std::vector<std::byte*> returned;
  };

 public:
  static constexpr size_t kPageBytes = 4096;

  struct Buffer {
    std::byte* data = nullptr;
    Slab* slab = nullptr;
  };

  explicit BufferPool(SlabSource source);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  // What a buffer of that length really takes.
  static size_t RoundUp(size_t bytes) {
    return bytes == 0 ? 0 : std::bit_ceil(std::max(bytes, kPageBytes));
  }

  // Empty if the host has no slab to give.
  Buffer Take(size_t bytes);
  void Return(Buffer buffer);

 private:
  base::List<Slab>& OpenSlabs(size_t buffer_bytes) {
    return open_[std::countr_zero(buffer_bytes / kPageBytes)];
  }
  Slab* TakeSlab();

  SlabSource source_;
  std::list<Slab> slabs_;
  std::array<base::List<Slab>, std::bit_width(SKUA_BLK_SLAB_BYTES / kPageBytes)> open_;
  std::vector<Slab*> spare_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_BUFFER_POOL_H_
