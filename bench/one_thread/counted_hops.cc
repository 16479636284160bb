// Runs ping-pongs for bench/instructions, in slowed time. It marks each batch of hops for
// callgrind, with the name of its case and its length.

#include <valgrind/callgrind.h>

#include <chrono>
#include <span>
#include <string>

#include "bench/one_thread/ping_pong.h"
#include "bench/one_thread/slow_time.h"
#include "bench/pair/session.h"

namespace skua::bench {
namespace {

// About what a hop takes between two cores. Timers fire as often for each hop as they do there.
constexpr std::chrono::nanoseconds kHopTime(500);

// A worker's clock turns to the time-stamp counter after 5 ms, and its lock favours a thread that
// has taken it 4,096 times in a row.
constexpr std::chrono::milliseconds kWarmUpTime(6);
constexpr int kWarmUpHops = 12'288;

constexpr int kBatches = 9;
constexpr int kBatchHops = 256;

void CountHops(const std::string& name, PingPong& game) {
  Pacer pacer;
  for (int hop = 0; hop < kWarmUpHops; ++hop) {
    game.Hop();
    if (hop % 16 == 0) pacer.Await(16 * std::chrono::nanoseconds(kWarmUpTime) / kWarmUpHops);
  }
  const std::string label = name + " " + std::to_string(kBatchHops);
  CALLGRIND_START_INSTRUMENTATION;
  // The first batch is not reported: callgrind translates the code again during it.
  for (int batch = 0; batch <= kBatches; ++batch) {
    CALLGRIND_ZERO_STATS;
    for (int hop = 0; hop < kBatchHops; ++hop) {
      pacer.Await(kHopTime);
      CALLGRIND_TOGGLE_COLLECT;
      game.Hop();
      CALLGRIND_TOGGLE_COLLECT;
    }
    if (batch > 0) CALLGRIND_DUMP_STATS_AT(label.c_str());
  }
  CALLGRIND_STOP_INSTRUMENTATION;
}

void CountCases(std::span<char* const> names) {
  PingPongs cases = FabricPingPongs();
  cases.merge(NativePingPongs());
  cases.merge(CallPingPongs());
  for (const std::string name : names) {
    if (!cases.contains(name)) Die("no case is called " + name);
    CountHops(name, *cases[name]());
  }
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { skua::bench::CountCases({words + 1, words + count}); }
