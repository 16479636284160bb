// Prints the nanoseconds that a cache line takes from one of two cores to the other.

#include "bench/pair/handoff.h"

#include <sched.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

std::chrono::nanoseconds TakePart(const char* core, bool first) {
  alignas(128) static std::atomic<uint32_t> turn = 0;
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(std::strtoul(core, nullptr, 10), &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) {
    std::fprintf(stderr, "handoff: cannot run on core %s\n", core);
    std::_Exit(1);
  }
  return skua::bench::TimeHandoff(turn, first);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) {
    std::fputs("Usage: handoff CORE CORE\n", stderr);
    return 2;
  }
  const std::jthread other(TakePart, words[2], false);
  std::printf("%" PRId64 "\n", TakePart(words[1], true).count());
  return 0;
}
