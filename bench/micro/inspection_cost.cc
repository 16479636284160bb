// What reading the statistics once a second takes from the message rate on memif, as JSON.
//
// One reading a second is far below the noise, so this reads as often as it can, in short turns
// with not reading, and divides the messages lost by the readings made. Reader and workers share
// one core, so the reader's own time counts too.

#include <sched.h>
#include <skua/worker.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <thread>

namespace skua {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

constexpr std::chrono::duration<double> kTurn = 25ms;
constexpr int kRounds = 21;

class Stream {
 public:
  Stream(const std::string& near, const std::string& far)
      : near_(Worker::Open({.device = near, .settings = {.linger = 0ms}}).value()),
        far_(Worker::Open({.device = far, .settings = {.linger = 0ms}}).value()) {}

  // Returns the messages per second, with 256 of 64 bytes in flight.
  double Run() {
    const iovec vector{payload_.data(), payload_.size()};
    const SteadyClock::time_point start = SteadyClock::now();
    size_t received = 0;
    while (SteadyClock::now() - start < kTurn) {
      while (posted_ < 256 && to_.ReceiveTagged(1, {&vector, 1}) == Error::kNone) ++posted_;
      while (sending_ < 256 && from_.SendTagged(peer_, 1, {&vector, 1}) == Error::kNone) ++sending_;
      near_.Poll();
      far_.Poll();
      sending_ -= near_.TakeCompletions(completions_);
      const size_t arrived = far_.TakeCompletions(completions_);
      posted_ -= arrived;
      received += arrived;
    }
    return static_cast<double>(received) /
           std::chrono::duration<double>(SteadyClock::now() - start).count();
  }

 private:
  std::array<std::byte, 64> payload_{};
  std::array<Completion, 256> completions_;
  Worker near_;
  Worker far_;
  Endpoint from_ = near_.OpenEndpoint().value();
  Endpoint to_ = far_.OpenEndpoint().value();
  const Address peer_ = to_.address();
  size_t posted_ = 0;
  size_t sending_ = 0;
};

// Returns the seconds of messaging that one reading of both workers cost in this round.
double MeasureRound(Stream& stream) {
  const double alone = stream.Run();
  std::atomic<bool> stop = false;
  int readings = 0;
  std::thread reader([&] {
    do {
      readings += Inspect(getpid(), {.timeout = 10ms}).ok() ? 1 : 0;
    } while (!stop);
  });
  const double watched = stream.Run();
  stop = true;
  reader.join();
  return (1 - watched / alone) * kTurn.count() / readings;
}

}  // namespace
}  // namespace skua

int main() {
  const std::string memif = "memif:inspection" + std::to_string(getpid());
  skua::Stream stream(memif + ",side=1", memif + ",side=2");
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(sched_getcpu(), &here);
  sched_setaffinity(0, sizeof here, &here);
  for (int tries = 0; tries < 400 && stream.Run() == 0; ++tries) {
  }
  std::array<double, skua::kRounds> costs{};
  for (double& cost : costs) cost = skua::MeasureRound(stream);
  std::ranges::sort(costs);
  const double median = costs[costs.size() / 2];
  std::printf("{\"reading_us\": %.1f, \"percent\": %.4f}\n", median * 1e6, median * 100);
}
