// A growing queue of plain values, each known by an index that counts up and wraps.
//
// An element keeps its index for life, and its address until the ring grows. Not thread-safe.

#ifndef SKUA_BASE_RING_H_
#define SKUA_BASE_RING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "base/likely.h"

namespace skua::base {

template <typename T>
class Ring {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  // For an empty ring: the next element gets this index.
  void Start(uint32_t first) { head_ = tail_ = first; }

  uint32_t head() const { return head_; }
  uint32_t tail() const { return tail_; }
  uint32_t size() const { return tail_ - head_; }
  uint32_t capacity() const { return mask_ + 1; }
  bool empty() const { return head_ == tail_; }
  bool full() const { return static_cast<int32_t>(size()) > static_cast<int32_t>(mask_); }

  T& operator[](uint32_t index) { return slots_[index & mask_]; }
  const T& operator[](uint32_t index) const { return slots_[index & mask_]; }
  T& front() { return (*this)[head_]; }
  const T& front() const { return (*this)[head_]; }

  // Needs room. Returns the new last element, for the caller to fill.
  T& Push() { return (*this)[tail_++]; }

  // The element stays readable until the next Push.
  void Pop() { ++head_; }

  // Drops the elements from `index` on.
  void Truncate(uint32_t index) { tail_ = index; }

  void Reserve() {
    if (SKUA_UNLIKELY(full())) Grow();
  }
  void Reserve(size_t elements) {
    while (capacity() < elements) Grow();
  }

  // Frees the memory of an empty ring.
  void Shrink() {
    slots_.reset();
    mask_ = UINT32_MAX;
  }

 private:
  [[gnu::noinline]] void Grow() {
    const uint32_t larger = std::max(2U, 2 * capacity());
    auto slots = std::make_unique_for_overwrite<T[]>(larger);
    for (uint32_t index = head_; index != tail_; ++index) slots[index % larger] = (*this)[index];
    slots_ = std::move(slots);
    mask_ = larger - 1;
  }

  std::unique_ptr<T[]> slots_;
  uint32_t mask_ = UINT32_MAX;
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
};

}  // namespace skua::base

#endif  // SKUA_BASE_RING_H_
