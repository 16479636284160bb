// 32-bit sequence numbers that compare correctly across the wrap.
//
// Order is meaningful only between numbers less than 2^31 apart. `Tag` keeps numbers of different
// spaces from being mixed.

#ifndef SKUA_BASE_SEQUENCE_H_
#define SKUA_BASE_SEQUENCE_H_

#include <compare>
#include <cstdint>

namespace skua::base {

template <typename Tag>
class Sequence {
 public:
  constexpr Sequence() = default;
  explicit constexpr Sequence(uint32_t value) : value_(value) {}

  constexpr uint32_t value() const { return value_; }

  constexpr Sequence& operator++() {
    ++value_;
    return *this;
  }
  friend constexpr Sequence operator+(Sequence a, uint32_t n) { return Sequence(a.value_ + n); }
  friend constexpr Sequence operator-(Sequence a, uint32_t n) { return Sequence(a.value_ - n); }

  // Steps forward from `b` to `a`: huge if `a` is behind, so one comparison checks a window.
  friend constexpr uint32_t operator-(Sequence a, Sequence b) { return a.value_ - b.value_; }

  friend constexpr bool operator==(Sequence, Sequence) = default;
  friend constexpr std::strong_ordering operator<=>(Sequence a, Sequence b) {
    return static_cast<int32_t>(a - b) <=> 0;
  }

 private:
  uint32_t value_ = 0;
};

}  // namespace skua::base

#endif  // SKUA_BASE_SEQUENCE_H_
