// Times a cache line's trip from one core to another, which tells whether they share a cache.

#ifndef SKUA_BENCH_PAIR_HANDOFF_H_
#define SKUA_BENCH_PAIR_HANDOFF_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace skua::bench {

// Both sides call it, one as `first`, with `turn` at zero, which it is again afterwards. The
// fastest batch counts, since an interrupt can only slow one down.
inline std::chrono::nanoseconds TimeHandoff(std::atomic<uint32_t>& turn, bool first) {
  constexpr uint32_t kTurnsPerBatch = 400;
  constexpr uint32_t kTurns = 10 * kTurnsPerBatch;
  auto fastest = std::chrono::nanoseconds::max();
  for (uint32_t mine = first ? 0 : 1; mine < kTurns;) {
    const auto start = std::chrono::steady_clock::now();
    for (const uint32_t end = mine + kTurnsPerBatch; mine < end; mine += 2) {
      while (turn.load(std::memory_order_acquire) != mine) {
      }
      turn.store((mine + 1) % kTurns, std::memory_order_release);
    }
    fastest = std::min(fastest, std::chrono::steady_clock::now() - start);
  }
  return fastest / kTurnsPerBatch;
}

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_HANDOFF_H_
