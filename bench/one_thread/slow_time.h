// Slows time down for the whole of a program that links this, as callgrind slows its instructions.
// Otherwise held acks, probes and the progress thread would run on hops where they never do.
//
// It replaces libc's clock_gettime, for the monotonic clock, and ppoll. Skua measures the
// time-stamp counter against that clock, so its usual fast clock follows, and no code of Skua's is
// changed.

#ifndef SKUA_BENCH_ONE_THREAD_SLOW_TIME_H_
#define SKUA_BENCH_ONE_THREAD_SLOW_TIME_H_

#include <chrono>

namespace skua::bench {

// Sleeps until `span` of slowed time has passed since the last call returned, or was due to.
class Pacer {
 public:
  void Await(std::chrono::nanoseconds span);

 private:
  std::chrono::steady_clock::time_point last_;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_ONE_THREAD_SLOW_TIME_H_
