// Two message engines on one thread, joined by a link that costs next to nothing, in virtual time.
// What is left to measure is the protocol itself, and it takes the same path on every run.

#ifndef SKUA_BENCH_MICRO_ENGINE_PAIR_H_
#define SKUA_BENCH_MICRO_ENGINE_PAIR_H_

#include <cstddef>
#include <memory>

#include "base/clock_time.h"

namespace skua::bench {

class EnginePair {
 public:
  // Sends injected or plain tagged messages of `size` bytes. They are connected on return.
  explicit EnginePair(size_t size, bool coalesce = true);
  ~EnginePair();

  // One message each way.
  void RoundTrip();

  // `count` messages one way, into receives that were posted before, or else after, they arrive.
  void Stream(size_t count, bool expected = true);

  // Posts that many receives which nothing will match.
  void AddBystanders(size_t count);

 private:
  class Host;

  void Step(Host& host);
  void RunUntilReceived(Host& host, size_t count);

  base::Time now_{};
  std::unique_ptr<Host> near_;
  std::unique_ptr<Host> far_;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_MICRO_ENGINE_PAIR_H_
