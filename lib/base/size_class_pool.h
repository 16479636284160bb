// Blocks of memory in power-of-two classes from 256 B to 8 KiB, refilled in batches.
//
// Larger blocks are transient: they come from the heap and go back to it. The pool keeps what it
// has taken for the classes until Trim(). It must outlive its blocks. Not thread-safe.

#ifndef SKUA_BASE_SIZE_CLASS_POOL_H_
#define SKUA_BASE_SIZE_CLASS_POOL_H_

#include <array>
#include <bit>
#include <cstddef>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace skua::base {

class SizeClassPool {
 public:
  static constexpr size_t kSmallestClass = 256;
  static constexpr size_t kLargestClass = 8192;

  // Owns its memory, and returns it to the pool when destroyed.
  class Block {
   public:
    Block() = default;
    Block(Block&& other) noexcept { Swap(other); }
    Block& operator=(Block&& other) noexcept {
      Swap(other);
      return *this;
    }
    ~Block() {
      if (pool_ != nullptr) pool_->Release(bytes_);
    }

    std::byte* data() const { return bytes_.data(); }
    size_t size() const { return bytes_.size(); }
    MutableBytes bytes() const { return bytes_; }

    // Gives the memory to the heap instead, for an owner that will not soon want it again.
    void Free() {
      if (pool_ != nullptr) std::exchange(pool_, nullptr)->Free(std::exchange(bytes_, {}));
    }

   private:
    friend class SizeClassPool;

    Block(SizeClassPool* pool, MutableBytes bytes) : pool_(pool), bytes_(bytes) {}

    void Swap(Block& other) {
      std::swap(pool_, other.pool_);
      std::swap(bytes_, other.bytes_);
    }

    SizeClassPool* pool_ = nullptr;
    MutableBytes bytes_;
  };

  SizeClassPool() = default;
  SizeClassPool(const SizeClassPool&) = delete;
  SizeClassPool& operator=(const SizeClassPool&) = delete;
  ~SizeClassPool();

  // A size of zero gives an empty block that costs nothing.
  Block Allocate(size_t size);

  // The memory that a block of `size` bytes takes up.
  static constexpr size_t Cost(size_t size) {
    if (size == 0 || size > kLargestClass) return size;
    return size <= kSmallestClass ? kSmallestClass : std::bit_ceil(size);
  }

  // The cost of all live blocks.
  size_t bytes_in_use() const { return in_use_; }

  // The memory that waits in the classes for reuse.
  size_t bytes_cached() const { return cached_; }

  // Returns the cached memory to the heap.
  void Trim();

 private:
  static constexpr size_t kClasses = std::countr_zero(kLargestClass / kSmallestClass) + 1;

  std::vector<std::byte*>& FreeList(size_t cost) {
    return free_[std::countr_zero(cost / kSmallestClass)];
  }
  void Refill(size_t cost);
  void Release(MutableBytes bytes);
  void Free(MutableBytes bytes);

  std::array<std::vector<std::byte*>, kClasses> free_;
  size_t in_use_ = 0;
  size_t cached_ = 0;
};

}  // namespace skua::base

#endif  // SKUA_BASE_SIZE_CLASS_POOL_H_
