// Finds objects by a 64-bit key that they hold themselves, for look-ups on the path of every
// packet.
//
// It is an open-addressed table of bare pointers, at most half full, so a hit takes about ten
// instructions and an entry 16 to 32 bytes. It owns no object, and never shrinks. Not thread-safe.

#ifndef SKUA_BASE_POINTER_TABLE_H_
#define SKUA_BASE_POINTER_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/invariant.h"
#include "base/likely.h"

namespace skua::base {

// Every bit of the result depends on every bit of `key`.
inline uint64_t Scramble(uint64_t key) {
  __extension__ const auto product = static_cast<unsigned __int128>(key) * 0x9e3779b97f4a7c15U;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
}

// For keys whose low bits are spread already, such as random ids.
inline uint64_t AsItIs(uint64_t key, uint64_t /*seed*/) { return key; }
inline uint64_t Scrambled(uint64_t key, uint64_t seed) {
  return __builtin_bswap64((key ^ seed) * 0x9e3779b97f4a7c15U);  // The top bits are the good ones.
}

// `kKeyOf` is a function from a const T& to its key, which must not change while it is in the
// table.
template <typename T, auto kKeyOf, auto kHash = &Scrambled>
class PointerTable {
 public:
  // A table whose keys strangers choose needs a seed that they cannot guess.
  explicit PointerTable(uint64_t seed = 0) : seed_(seed) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  T* Find(uint64_t key) const {
    for (size_t slot = Home(key);; slot = Next(slot)) {
      T* element = slots_[slot];
      if (SKUA_UNLIKELY(element == nullptr)) return nullptr;
      if (SKUA_LIKELY(kKeyOf(*element) == key)) return element;
    }
  }

  // After this, one Insert does not allocate.
  void Reserve() {
    if (2 * (size_ + 1) <= slots_.size()) return;
    const std::vector<T*> old = std::exchange(slots_, std::vector<T*>(2 * slots_.size()));
    mask_ = slots_.size() - 1;
    for (T* element : old) {
      if (element != nullptr) Place(*element);
    }
  }

  // No other element has its key.
  void Insert(T& element) {
    Reserve();
    Place(element);
    ++size_;
  }

  // Does nothing if `element` is not in the table.
  void Erase(const T& element) {
    size_t hole = Home(kKeyOf(element));
    for (; slots_[hole] != &element; hole = Next(hole)) {
      if (slots_[hole] == nullptr) return;
    }
    // Each later element of the run moves up, unless that would put it before its home.
    for (size_t slot = Next(hole); slots_[slot] != nullptr; slot = Next(slot)) {
      if (((slot - Home(kKeyOf(*slots_[slot]))) & mask_) < ((slot - hole) & mask_)) continue;
      slots_[std::exchange(hole, slot)] = slots_[slot];
    }
    slots_[hole] = nullptr;
    --size_;
  }

  // `visit` must not change the table.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (T* element : slots_) {
      if (element != nullptr) visit(*element);
    }
  }

  // Calls `erase`, which must erase the element that it is given, until none is left.
  template <typename Eraser>
  void EraseEach(Eraser erase) {
    for (size_t slot = 0; !empty(); slot = Next(slot)) {
      while (slots_[slot] != nullptr) erase(*slots_[slot]);
    }
  }

  void CheckInvariants() const {
    size_t count = 0;
    ForEach([&](const T& element) {
      SKUA_INVARIANT(Find(kKeyOf(element)) == &element);
      ++count;
    });
    SKUA_INVARIANT(count == size_ && 2 * size_ <= slots_.size());
  }

 private:
  size_t Home(uint64_t key) const { return kHash(key, seed_) & mask_; }
  size_t Next(size_t slot) const { return (slot + 1) & mask_; }

  void Place(T& element) {
    size_t slot = Home(kKeyOf(element));
    while (slots_[slot] != nullptr) slot = Next(slot);
    slots_[slot] = &element;
  }

  std::vector<T*> slots_ = std::vector<T*>(16);
  size_t mask_ = slots_.size() - 1;
  uint64_t seed_;
  size_t size_ = 0;
};

}  // namespace skua::base

#endif  // SKUA_BASE_POINTER_TABLE_H_
