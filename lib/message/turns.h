// Whose turn it is: by priority, and within a priority in order of arrival.
//
// A priority that has had seven turns in a row leaves the next to those below it, so none starves.
// It owns nothing, and an element may leave it at any time.

#ifndef SKUA_MESSAGE_TURNS_H_
#define SKUA_MESSAGE_TURNS_H_

#include <skua/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/intrusive_list.h"

namespace skua::message {

inline constexpr size_t kPriorities = 4;

// From zero, for the lowest. Out of range for a value that is no priority.
constexpr size_t RankOf(Priority priority) {
  return static_cast<size_t>(static_cast<int>(priority) - static_cast<int>(Priority::kLow));
}

template <typename T>
class Turns {
 public:
  static constexpr uint8_t kMostInARow = 7;

  // False only if it is empty. It is exact after Next.
  bool may_have_any() const { return occupied_ != 0; }
  bool MayHaveAbove(Priority priority) const { return occupied_ >> (RankOf(priority) + 1) != 0; }

  // Does nothing if `element` is waiting already.
  void Add(T& element, Priority priority) {
    waiting_[RankOf(priority)].Add(element);
    occupied_ |= 1U << RankOf(priority);
  }

  // Whose turn it is, or null. This changes nobody's place.
  T* Next() {
    T* next = nullptr;
    for (size_t rank = 0; rank < kPriorities; ++rank) {
      if (waiting_[rank].empty()) {
        occupied_ &= ~(1U << rank);
      } else if (next == nullptr || in_a_row_[rank] < kMostInARow) {
        next = waiting_[rank].front();
      }
    }
    return next;
  }
  const T* Next() const { return const_cast<Turns&>(*this).Next(); }

  // `element` has had its turn, and leaves.
  void Served(T& element, Priority priority) {
    const size_t rank = RankOf(priority);
    base::List<T>::Remove(element);
    if (waiting_[rank].empty()) occupied_ &= ~(1U << rank);
    if (in_a_row_[rank] < kMostInARow) ++in_a_row_[rank];
    for (size_t above = rank + 1; above < kPriorities; ++above) in_a_row_[above] = 0;
  }

 private:
  uint8_t occupied_ = 0;  // A bit for each rank.
  std::array<uint8_t, kPriorities> in_a_row_{};
  std::array<base::List<T>, kPriorities> waiting_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_TURNS_H_
