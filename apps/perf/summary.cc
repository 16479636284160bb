#include "perf/summary.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace skua::perf {
namespace {

using absl::StrCat;

template <typename Number>
std::string TimeText(Number nanoseconds) {
  return apps::FormatDuration(static_cast<double>(nanoseconds));
}

std::string RateText(double per_second) { return apps::FormatCount(per_second) + "/s"; }

std::string TitleOf(const Plan& plan, const Step& step) {
  const std::string loop = step.rate > 0 ? StrCat(kArrivalNames[static_cast<size_t>(plan.arrival)],
                                                  " arrivals at ", RateText(step.rate))
                                         : StrCat(plan.DepthFor(step.mix), " in flight");
  const char* reply = IsRma(plan.traffic)          ? ""
                      : plan.reply == Reply::kEcho ? ", echoed"
                                                   : ", acknowledged";
  return StrCat(DescribeMix(step.mix), " ", kTrafficNames[static_cast<size_t>(plan.traffic)], reply,
                ", ", loop, ", for ", TimeText(step.tally.measured_ns),
                step.tally.interruptions > 0 ? " (interrupted)" : "");
}

}  // namespace

std::string MissedLatency(const Plan& plan, const Tally& tally) {
  if (!plan.max_p99) return "";
  const uint64_t p99_ns = tally.round_trip_ns.Percentile(99);
  const uint64_t unanswered = tally.unsent + tally.lost;
  if (p99_ns > static_cast<uint64_t>(plan.max_p99->count())) {
    return StrCat("the round trip's p99 is ", TimeText(p99_ns), ", over the limit of ",
                  TimeText(plan.max_p99->count()));
  }
  // What was never answered took longer than any limit.
  return unanswered * 100 >= tally.round_trip_ns.count() + unanswered
             ? "too few messages were answered to give a p99"
             : "";
}

std::vector<std::string> MissedThresholds(const Plan& plan, const Tally& tally) {
  std::vector<std::string> missed;
  if (std::string latency = MissedLatency(plan, tally); !latency.empty()) missed.push_back(latency);
  if (const double rate = tally.PerSecond(tally.completed);
      plan.min_rate && rate < *plan.min_rate) {
    missed.push_back(
        StrCat("the rate is ", RateText(rate), ", under the limit of ", RateText(*plan.min_rate)));
  }
  return missed;
}

void PrintStep(const Plan& plan, const Step& step) {
  const Tally& tally = step.tally;
  std::string text = TitleOf(plan, step) + "\n";
  const auto row = [&text](std::string name, const std::string& value) {
    name.resize(17, ' ');
    absl::StrAppend(&text, "  ", name, value, "\n");
  };
  if (step.rate > 0) row("offered", RateText(tally.PerSecond(tally.sent + tally.unsent)));
  row("achieved", StrCat(RateText(tally.PerSecond(tally.completed)), ", ",
                         apps::FormatBandwidth(tally.PerSecond(tally.bytes)), " one way"));
  if (tally.round_trip_ns.count() > 0) {
    row("round trip", FormatPercentiles(tally.round_trip_ns));
    if (plan.command == "latency") {
      row("half round trip", FormatPercentiles(tally.round_trip_ns, 0.5));
    }
  }
  if (tally.unsent > 0) {
    row("overloaded",
        StrCat(tally.unsent, " messages were never sent, and are not in the percentiles"));
  }
  if (tally.lost > 0) row("lost", StrCat(tally.lost, " of ", tally.sent, " datagrams"));
  if (plan.verify) {
    row("verified", StrCat(tally.verified, " payloads, ", tally.corrupt, " corrupt"));
  }
  for (const std::string& missed : step.missed) row("missed", missed);
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void PrintSearchOutcome(const Plan& plan, const Step* best) {
  std::printf("Highest rate with a round-trip p99 within %s: %s\n",
              TimeText(plan.max_p99->count()).c_str(),
              best != nullptr ? RateText(best->rate).c_str() : "none of those tried");
}

}  // namespace skua::perf
