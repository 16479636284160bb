// The processor time of one hop of a ping-pong through fi_*, with both ends on this thread.

#include <algorithm>
#include <chrono>
#include <span>
#include <string>

#include "bench/one_thread/ping_pong.h"
#include "bench/one_thread/trials.h"

namespace skua::bench {
namespace {

// Enough for every peer to connect, and for the lock to favour this thread.
constexpr int kWarmUpHops = 32'768;
constexpr int kBatchHops = 1024;

double TimeHops(PingPong& game, std::chrono::nanoseconds duration) {
  for (int hop = 0; hop < kWarmUpHops; ++hop) game.Hop();
  return MedianOver(
      duration, [&] { return NanosecondsEach(kBatchHops, [&](size_t /*hop*/) { game.Hop(); }); });
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) {
  using namespace skua::bench;  // NOLINT(google-build-using-namespace)
  skua::apps::CommandLine line("hop-time", "[OPTION...] CASE...",
                               "Times a ping-pong on one thread. bench/compare runs it.",
                               "  hop-time tinject tsend tinject_keyed\n");
  Trials trials;
  for (const auto& [name, open] : FabricPingPongs()) {
    trials[name] = [open = open](std::chrono::nanoseconds duration) {
      return TimeHops(*open(), duration);
    };
  }
  return RunTrials(line, {words + 1, words + count}, trials);
}
