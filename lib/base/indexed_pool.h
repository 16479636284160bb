// A pool of objects that can be named by a handle, for names that travel over the wire.
//
// Objects never move. A handle holds a slot's index and its generation, so a stale or invented one
// finds nothing. The pool grows a slab at a time and keeps its slabs: the steady state does not
// allocate. Its owner sets the limit. Not thread-safe.

#ifndef SKUA_BASE_INDEXED_POOL_H_
#define SKUA_BASE_INDEXED_POOL_H_

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "base/likely.h"
#include "base/poison.h"

namespace skua::base {

template <typename T>
class IndexedPool {
 public:
  // Never zero.
  using Handle = uint64_t;

  IndexedPool() = default;
  IndexedPool(const IndexedPool&) = delete;
  IndexedPool& operator=(const IndexedPool&) = delete;
  ~IndexedPool() {
    assert(in_use_ == 0);
    for (auto& slab : slabs_) Unpoison(slab.get(), sizeof(Slab));
  }

  template <typename... Arguments>
  T& Create(Arguments&&... arguments) {
    if (SKUA_UNLIKELY(free_ == nullptr)) Grow();
    Slot& slot = *std::exchange(free_, free_->next_free);
    ++slot.generation;
    ++in_use_;
    Unpoison(slot.storage.data(), sizeof(T));
    return *new (slot.storage.data()) T(std::forward<Arguments>(arguments)...);
  }

  void Destroy(T& object) {
    Slot& slot = *reinterpret_cast<Slot*>(&object);
    object.~T();
    Poison(slot.storage.data(), sizeof(T));
    ++slot.generation;
    --in_use_;
    slot.next_free = std::exchange(free_, &slot);
  }

  static Handle HandleOf(const T& object) {
    const Slot& slot = *reinterpret_cast<const Slot*>(&object);
    return (Handle{slot.generation} << 32U) | slot.index;
  }

  // Null unless `handle` names an object that is still alive.
  T* Find(Handle handle) const {
    const auto index = static_cast<uint32_t>(handle);
    if (index / kSlabSlots >= slabs_.size()) return nullptr;
    Slot& slot = (*slabs_[index / kSlabSlots])[index % kSlabSlots];
    if (slot.generation != handle >> 32U || slot.generation % 2 == 0) return nullptr;
    return std::launder(reinterpret_cast<T*>(slot.storage.data()));
  }

  // Visits every live object; `visit` may destroy the one it is given. For slow paths.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (size_t index = 0; index < slabs_.size() * kSlabSlots && in_use_ != 0; ++index) {
      Slot& slot = (*slabs_[index / kSlabSlots])[index % kSlabSlots];
      if (slot.generation % 2 != 0) visit(*std::launder(reinterpret_cast<T*>(slot.storage.data())));
    }
  }

  size_t in_use() const { return in_use_; }

 private:
  static constexpr size_t kSlabSlots = 64;

  struct Slot {
    alignas(T) std::array<std::byte, sizeof(T)> storage;
    Slot* next_free;
    uint32_t index;
    uint32_t generation;  // Odd while the slot is in use.
  };
  using Slab = std::array<Slot, kSlabSlots>;

  [[gnu::noinline]] void Grow() {
    const size_t first = slabs_.size() * kSlabSlots;
    Slab& slab = *slabs_.emplace_back(std::make_unique<Slab>());
    for (size_t i = kSlabSlots; i-- > 0;) {
      slab[i].index = static_cast<uint32_t>(first + i);
      slab[i].next_free = std::exchange(free_, &slab[i]);
      Poison(slab[i].storage.data(), sizeof(T));
    }
  }

  Slot* free_ = nullptr;
  size_t in_use_ = 0;
  std::vector<std::unique_ptr<Slab>> slabs_;
};

}  // namespace skua::base

#endif  // SKUA_BASE_INDEXED_POOL_H_
