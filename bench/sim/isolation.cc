// What slow, stuck and dead peers, and a backlog, cost the others, in the simulator. Prints three
// tables, the same on every machine; or those named: consumers, neighbours, urgent.

#include "cluster/isolation.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

namespace skua::test {
namespace {

void SlowConsumers() {
  std::printf("%-8s %-8s %6s %8s %9s %6s\n", "senders", "streams", "bytes", "sent", "fairness",
              "pace");
  for (const uint32_t features : {wire::kOfferedFeatures, 0U}) {
    for (const size_t senders : {1, 8, 1000}) {
      for (const size_t bytes : {256, 4096}) {
        const SlowConsumerResult result =
            RunSlowConsumer({.senders = senders, .bytes = bytes, .sender_features = features});
        std::printf("%-8zu %-8s %6zu %7.3fx %9.3f %6.3f\n", senders, features != 0 ? "yes" : "no",
                    bytes, result.sent_per_taken, result.fairness, result.pace);
        std::fflush(stdout);
      }
    }
  }
}

void Neighbours() {
  constexpr std::array kNames = {"slow link", "rare poller", "hoarder", "dead"};
  std::printf("%-12s %6s %10s %10s %10s %10s\n", "neighbours", "count", "1 MiB in", "1 MiB out",
              "1 KiB in", "1 KiB out");
  for (size_t kind = 0; kind < kNames.size(); ++kind) {
    for (const size_t count : {1, 30, 1000}) {
      std::printf("%-12s %6zu", kNames[kind], count);
      for (const size_t bytes : {size_t{1} << 20U, size_t{1024}}) {
        for (const bool hub_sends : {false, true}) {
          std::printf(" %9.2fx",
                      RunNeighbours({.kind = static_cast<NeighbourPlan::Kind>(kind),
                                     .neighbours = count,
                                     .hub_sends = hub_sends,
                                     .bytes = bytes,
                                     .settling = std::chrono::milliseconds(20 + count / 10)}));
          std::fflush(stdout);
        }
      }
      std::puts("");
    }
  }
}

void Urgent() {
  std::printf("%-8s %-11s %-20s %8s %9s %8s %9s %6s %7s\n", "priority", "switch", "load", "idle us",
              "median us", "p99 us", "over idle", "link", "resent");
  const auto us = [](base::Duration time) { return static_cast<double>(time.count()) / 1000; };
  for (const auto& [priority, has_priorities] : {std::pair(Priority::kUrgent, true),
                                                 {Priority::kUrgent, false},
                                                 {Priority::kNormal, false}}) {
    for (const UrgentPlan& plan : {UrgentPlan{priority, has_priorities, false},
                                   {priority, has_priorities, true},
                                   {priority, has_priorities, false, 4}}) {
      const UrgentResult result = RunUrgent(plan);
      const char* const load = plan.load_both_ways        ? "both ways"
                               : plan.client_speedup == 1 ? "one way"
                                                          : "from a faster link";
      std::printf("%-8s %-11s %-20s %8.1f %9.1f %8.1f %8.2fx %5.0f%% %6.2f%%\n",
                  priority == Priority::kUrgent ? "urgent" : "normal",
                  has_priorities ? "two queues" : "one queue", load, us(result.idle),
                  us(result.median), us(result.p99), us(result.p99) / us(result.idle),
                  100 * result.utilisation, 100 * result.resent);
    }
  }
}

}  // namespace
}  // namespace skua::test

int main(int count, char** arguments) {
  const std::vector<std::string_view> names(arguments + 1, arguments + count);
  const auto wanted = [&](std::string_view name) {
    return names.empty() || std::ranges::find(names, name) != names.end();
  };
  if (wanted("consumers")) skua::test::SlowConsumers();
  if (wanted("neighbours")) skua::test::Neighbours();
  if (wanted("urgent")) skua::test::Urgent();
}
