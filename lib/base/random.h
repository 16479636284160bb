// A small seeded generator (SplitMix64) whose output is the same on every platform.
// Not for secrets: see keyed_hash.h.

#ifndef SKUA_BASE_RANDOM_H_
#define SKUA_BASE_RANDOM_H_

#include <cstdint>

namespace skua::base {

class Random {
 public:
  explicit constexpr Random(uint64_t seed) : state_(seed) {}

  constexpr uint64_t Next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
  }

  // In [0, bound). `bound` must not be zero.
  constexpr uint64_t Below(uint64_t bound) { return Next() % bound; }

  // In [0, 1).
  constexpr double Fraction() { return static_cast<double>(Next() >> 11U) * 0x1p-53; }

  constexpr bool Chance(double probability) { return Fraction() < probability; }

 private:
  uint64_t state_;
};

}  // namespace skua::base

#endif  // SKUA_BASE_RANDOM_H_
