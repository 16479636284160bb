// The measuring loops. Every stack runs these same ones, over a Wire of its own:
//
//   size_t Send(size_t count);  Sends up to `count` messages, and says how many it took.
//   void Expect();              Makes ready for one more arrival.
//   size_t Poll();              Makes progress, and says how many messages arrived.
//
// The client keeps a window of messages in flight, and the server answers each `step` of them with
// one message. So a message counts only once it is known to have arrived, and none is unexpected.
// A ping-pong is the case where window and step are both one.

#ifndef SKUA_BENCH_PAIR_LOOPS_H_
#define SKUA_BENCH_PAIR_LOOPS_H_

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>

#include "bench/pair/session.h"
#include "common/histogram.h"

namespace skua::bench {

struct Shape {
  static Shape PingPong() { return {1, 1, 1}; }
  static Shape Stream(size_t window) { return {window, std::max<size_t>(window / 4, 1), window}; }

  // 256 small messages in flight, and about 8 MiB of large ones.
  static Shape StreamOf(size_t size) {
    return Stream(std::clamp<size_t>(std::bit_floor((size_t{8} << 20U) / (size | 1U) + 1), 4, 256));
  }

  size_t window;
  size_t step;
  size_t depth;  // The receives that the server keeps posted. At least the window.
};

// Is told of each answer, and measures from one after the warm-up to one after the duration.
class Stopwatch {
 public:
  Stopwatch(std::chrono::nanoseconds duration, uint64_t warm_up_messages)
      : duration_(duration), warm_up_messages_(warm_up_messages) {}

  // `messages` is the number answered so far. False once the time is up.
  bool Lap(uint64_t messages) {
    const Clock::time_point now = Clock::now();
    if (measuring_) {
      laps_.Record((now - last_).count());
    } else if (messages <= warm_up_messages_) {
      start_ = now;  // Setting up connections is no part of the warm-up.
    } else if (now - start_ >= duration_ / 4) {
      measuring_ = true;
      start_ = now;
      first_messages_ = messages;
    }
    last_ = now;
    last_messages_ = messages;
    return !measuring_ || now - start_ < duration_ || laps_.count() < kLeastLaps;
  }

  Figures HalfRoundTrips() const {
    return {{"p50_us", static_cast<double>(laps_.Percentile(50)) / 2000},
            {"p99_us", static_cast<double>(laps_.Percentile(99)) / 2000},
            {"mean_us", laps_.mean() / 2000}};
  }

  Figures RoundTrips() const {
    return {{"round_trip_us", static_cast<double>(laps_.Percentile(50)) / 1000}};
  }

  // A wire that counts frames takes several `units` for each message of `size` bytes.
  Figures Throughput(size_t size, size_t units = 1) const {
    const double rate = static_cast<double>(last_messages_ - first_messages_) /
                        static_cast<double>(units) /
                        std::chrono::duration<double>(last_ - start_).count();
    return {{"million_per_s", rate / 1e6}, {"gb_per_s", rate * static_cast<double>(size) / 1e9}};
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Answers come in bunches, so a few laps say little about a slow stream.
  static constexpr uint64_t kLeastLaps = 8;

  std::chrono::nanoseconds duration_;
  uint64_t warm_up_messages_;
  bool measuring_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_;
  uint64_t first_messages_ = 0;
  uint64_t last_messages_ = 0;
  apps::Histogram laps_;
};

template <typename Wire>
Stopwatch Drive(Wire& wire, Shape shape, Session& session) {
  Stopwatch stopwatch(session.duration(), shape.depth);
  uint64_t total = UINT64_MAX;
  uint64_t sent = 0;
  uint64_t answered = 0;
  uint64_t expected = 0;
  size_t answers = 0;
  while (answered < total) {
    const uint64_t limit = std::min(total, answered + shape.window);
    if (sent < limit) sent += wire.Send(limit - sent);
    // The rest is done while those messages fly.
    for (; expected < limit; expected += shape.step) wire.Expect();
    if (answers > 0 && total == UINT64_MAX && !stopwatch.Lap(answered)) {
      // This uses up every receive that the server may have posted before it sees the total.
      total = (sent + shape.depth + shape.step) / shape.step * shape.step;
      session.total() = total;
    }
    answers = wire.Poll();
    answered += answers * shape.step;
  }
  return stopwatch;
}

template <typename Wire>
void Answer(Wire& wire, Shape shape, Session& session) {
  uint64_t received = 0;
  uint64_t answered = 0;
  uint64_t expected = 0;
  for (uint64_t total = UINT64_MAX; answered < total; total = session.total()) {
    for (; expected < std::min(total, received + shape.depth); ++expected) wire.Expect();
    received += wire.Poll();
    if (received - answered >= shape.step) answered += wire.Send(1) * shape.step;
  }
}

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_LOOPS_H_
