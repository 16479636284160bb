#include "perf/summary.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/units.h"
#include "perf/monitor.h"

namespace skua::perf {
namespace {

using absl::StrCat;

template <typename Number>
std::string TimeText(Number nanoseconds) {
  return apps::FormatDuration(static_cast<double>(nanoseconds));
}

template <typename Number>
std::string RateText(Number per_second) {
  return apps::FormatRate(static_cast<double>(per_second));
}

std::string WireText(const Tally& tally) {
  const double frames_per_s =
      static_cast<double>(tally.frames_sent) * 1e9 / static_cast<double>(tally.wire_ns);
  return StrCat("sent ", tally.frames_sent, " frames (", RateText(frames_per_s), ", ",
                apps::FormatSize(tally.wire_bytes_sent), ", ", tally.frames_resent,
                " resends), received ", tally.frames_received, " (",
                apps::FormatSize(tally.wire_bytes_received), ")");
}

std::string TitleOf(const Plan& plan, const Step& step) {
  const std::string loop = step.rate > 0
                               ? StrCat(kArrivalNames[static_cast<size_t>(plan.pacing.arrival)],
                                        " arrivals at ", RateText(step.rate))
                               : StrCat(plan.DepthFor(step.mix), " in flight");
  const char* reply = IsRma(plan.traffic)          ? ""
                      : plan.reply == Reply::kEcho ? ", echoed"
                                                   : ", acknowledged";
  const std::string deadline =
      plan.deadline ? ", deadline " + TimeText(plan.deadline->count()) : "";
  return StrCat(DescribeMix(step.mix), " ", kTrafficNames[static_cast<size_t>(plan.traffic)], reply,
                deadline, ", ", loop, ", for ", TimeText(step.tally.measured_ns),
                step.tally.interruptions > 0 ? " (interrupted)" : "");
}

}  // namespace

void Block::Row(std::string name, const std::string& value) {
  name.resize(17, ' ');
  absl::StrAppend(&text_, "  ", name, value, "\n");
}

void Block::Print() const {
  std::fputs(text_.c_str(), stdout);
  std::fflush(stdout);
}

std::string DescribeSecond(const Tally& tally) {
  return absl::StrFormat("sent %9s  done %9s %10s  %s", RateText(tally.sent),
                         RateText(tally.completed),
                         apps::FormatBandwidth(static_cast<double>(tally.bytes)),
                         RoundTripColumns(tally.round_trip_ns));
}

void PrintStep(const Plan& plan, const Step& step) {
  const Tally& tally = step.tally;
  Block block(TitleOf(plan, step));
  if (step.rate > 0) block.Row("offered", RateText(tally.PerSecond(tally.sent + tally.unsent)));
  block.Row("achieved", StrCat(RateText(tally.PerSecond(tally.completed)), ", ",
                               apps::FormatBandwidth(tally.PerSecond(tally.bytes)), " one way"));
  if (tally.round_trip_ns.count() > 0) {
    block.Row("round trip", FormatPercentiles(tally.round_trip_ns));
    if (plan.command == "latency") {
      block.Row("half round trip", FormatPercentiles(tally.round_trip_ns, 0.5));
    }
  }
  if (tally.frames_sent > 0) block.Row("on the wire", WireText(tally));
  if (tally.unsent > 0) {
    block.Row("overloaded",
              StrCat(tally.unsent, " messages were never sent, and are not in the percentiles"));
  }
  if (tally.lost > 0) {
    const char* what =
        plan.traffic == Traffic::kCall ? " calls missed their deadline or were shed" : " datagrams";
    block.Row("lost", StrCat(tally.lost, " of ", tally.sent, what));
  }
  if (plan.verify) {
    block.Row("verified", StrCat(tally.verified, " payloads, ", tally.corrupt, " corrupt"));
  }
  for (const std::string& missed : step.missed) block.Row("missed", missed);
  block.Print();
}

void PrintSearchOutcome(const Plan& plan, const Step* best) {
  std::vector<std::string> limits;
  if (const auto& p99 = plan.thresholds.max_p99) {
    limits.push_back("a round-trip p99 within " + TimeText(p99->count()));
  }
  if (const auto& loss = plan.thresholds.max_loss) {
    limits.push_back("a loss within " + apps::FormatShare(*loss));
  }
  std::printf("Highest rate with %s: %s\n", absl::StrJoin(limits, " and ").c_str(),
              best != nullptr ? RateText(best->rate).c_str() : "none of those tried");
}

}  // namespace skua::perf
