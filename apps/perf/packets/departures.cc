#include "perf/packets/departures.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/units.h"
#include "perf/frame_sizes.h"

namespace skua::perf {
namespace {

std::string Lasting(std::chrono::nanoseconds time) {
  return apps::FormatDuration(static_cast<double>(time.count()));
}

void ListShortcuts(const PacketPlan& plan, std::vector<std::string>& list) {
  using absl::StrCat;
  if (plan.duration < std::chrono::seconds(60)) {
    list.push_back(StrCat("Trials lasted ", Lasting(plan.duration), "; section 24 asks for 60 s."));
  }
  if (plan.wait < std::chrono::seconds(2)) {
    list.push_back(
        StrCat("Late frames had ", Lasting(plan.wait), " to arrive; section 23 gives 2 s."));
  }
  if (plan.thresholds.max_loss > 0) {
    list.push_back(StrCat("A throughput trial could lose ",
                          apps::FormatShare(*plan.thresholds.max_loss),
                          " of its frames; section 26.1 allows none."));
  }
  if (plan.Includes(Benchmark::kLatency) && (plan.repeats < 20 || plan.duration.count() < 60e9)) {
    list.push_back(StrCat("Latency had ", plan.repeats, " x ", Lasting(2 * plan.duration),
                          "; section 26.2 asks for 20 x 120 s."));
  }
  if (plan.Includes(Benchmark::kBackToBack) && (plan.repeats < 50 || plan.duration.count() < 2e9)) {
    list.push_back(
        StrCat("Back-to-back had ", plan.repeats, " x bursts of up to ",
               Lasting(std::min<std::chrono::nanoseconds>(plan.duration, std::chrono::seconds(2))),
               "; section 26.4 asks for 50 x trials of 2 s."));
  }
}

void ListOmissions(const PacketPlan& plan, std::vector<std::string>& list) {
  std::vector<uint64_t> sizes;
  for (const uint64_t bytes : kStandardFrameBytes) {
    if (std::ranges::count(plan.sizes, Mix{{bytes}}) == 0) sizes.push_back(bytes);
  }
  if (!sizes.empty()) {
    list.push_back("Sizes of section 9.1 that were left out: " + absl::StrJoin(sizes, ", ") + ".");
  }
  if (plan.uses_ipv6()) {
    list.push_back(absl::StrCat("Frames were IPv6, in which the shortest test frame has ",
                                kShortestIpv6FrameBytes, " bytes."));
  }
  std::string benchmarks;
  for (size_t index = 0; index < kBenchmarkNames.size(); ++index) {
    if (plan.Includes(static_cast<Benchmark>(index))) continue;
    absl::StrAppend(&benchmarks, kBenchmarkNames[index], ", ");
  }
  list.push_back("Benchmarks that were not run: " + benchmarks + "system recovery and reset.");
}

}  // namespace

std::vector<std::string> ListDepartures(const PacketPlan& plan, const Rfc2544Result& result) {
  std::vector<std::string> list;
  if (result.interrupted || !result.status.ok()) list.emplace_back("The run was cut short.");
  std::vector<std::string> slow;
  for (const SizeResult& size : result.sizes) {
    if (size.top_per_s == 0 || size.top_per_s == size.theoretical_per_s) continue;
    slow.push_back(DescribeFrames(size.sizes) + " at " + apps::FormatRate(size.top_per_s));
  }
  if (!slow.empty()) {
    list.push_back(absl::StrCat(
        plan.line_bits_per_s ? "The generator could not fill the line" : "The line rate is unknown",
        ", so searches, loss curves and bursts start from the most that the tester sent: ",
        absl::StrJoin(slow, ", "), "."));
  }
  for (const SizeResult& size : result.sizes) {
    if (!size.latency || size.latency->unsent == 0) continue;
    list.push_back(absl::StrCat("The latency of ", DescribeFrames(size.sizes), " was timed at ",
                                apps::FormatRate(size.latency->rate_per_s), ", since ",
                                size.latency->unsent,
                                " frames were never sent; section 26.2 asks for the throughput."));
  }
  ListShortcuts(plan, list);
  ListOmissions(plan, list);
  list.emplace_back(plan.direction == Direction::kBoth
                        ? "A reflector returned the frames, so the way back carried only what "
                          "survived the way out."
                        : "Frames went one way; section 14 asks for both.");
  if (plan.Includes(Benchmark::kLatency)) {
    list.emplace_back(
        "Latency is the round trip of many frames, timed in software, with the tester's and the "
        "reflector's own time; section 26.2 times one frame, one way.");
  }
  list.emplace_back("Trials followed each other without the 5 s of rest of section 23.");
  return list;
}

}  // namespace skua::perf
