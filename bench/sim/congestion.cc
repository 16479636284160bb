// Congestion control in the simulator: incast, random loss and long round trips. Prints one CSV
// table, the same on every machine. bench/sim/run draws it.

#include <chrono>
#include <cstdio>

#include "cluster/traffic.h"

namespace skua::test {
namespace {

using std::chrono::microseconds;

void Report(const char* curve, double x, const TrafficPlan& plan) {
  const TrafficResult result = RunTraffic(plan);
  const auto us = [](base::Duration time) { return static_cast<double>(time.count()) / 1000; };
  std::printf("%s,%g,%.1f,%.2f,%.3f,%.1f,%.1f,%.1f,%lu\n", curve, x, 100 * result.utilisation,
              100 * result.resent, result.fairness, us(result.idle_latency),
              us(result.median_latency), us(result.p99_latency), result.failures);
  std::fflush(stdout);
}

void Incast() {
  for (const size_t senders : {1, 2, 5, 10, 20, 50, 100, 200, 500}) {
    Report("incast", static_cast<double>(senders), {.senders = senders});
  }
}

// Messages too short for a rendezvous, so that only the senders' windows hold them back.
void EagerIncast() {
  for (const size_t senders : {1, 2, 5, 10, 20, 50, 100, 200}) {
    Report("eager_incast", static_cast<double>(senders),
           {.senders = senders, .message_bytes = 16'384, .messages_in_flight = 64});
  }
}

void Loss() {
  for (const double percent : {0.01, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0}) {
    Report("loss", percent, {.conditions = {.loss = percent / 100}});
  }
}

void RoundTrip() {
  for (const int round_trip_us : {10, 30, 100, 300, 1000, 2000}) {
    const microseconds round_trip(round_trip_us);
    Report("round_trip", round_trip_us,
           {.messages_in_flight = 32,
            .conditions = {.delay = round_trip / 2},
            .warm_up = microseconds(1000) + 20 * round_trip});
  }
}

}  // namespace
}  // namespace skua::test

int main() {
  std::puts("curve,x,link_percent,resent_percent,fairness,idle_us,median_us,p99_us,failures");
  skua::test::Incast();
  skua::test::EagerIncast();
  skua::test::Loss();
  skua::test::RoundTrip();
}
