#include "perf/packets/summary.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/units.h"
#include "perf/monitor.h"
#include "perf/packets/departures.h"
#include "perf/summary.h"

namespace skua::perf {
namespace {

using absl::StrAppend;
using absl::StrCat;
using apps::FormatRate;
using apps::FormatShare;

template <typename Number>
std::string Elapsed(Number nanoseconds) {
  return apps::FormatDuration(static_cast<double>(nanoseconds));
}

std::string ClockText(double seconds) {
  const int64_t whole = std::llround(seconds);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string LoadText(const PacketPlan& plan, const Mix& sizes, double per_second) {
  const double bits = per_second * LineBitsOf(sizes);
  std::string text = StrCat(FormatRate(per_second), ", ", apps::FormatBitRate(bits));
  if (plan.line_bits_per_s) {
    StrAppend(&text, ", ", FormatShare(bits / *plan.line_bits_per_s), " of the line");
  }
  return text;
}

std::string LossText(const Leg& leg) {
  if (leg.lost == 0) return "lost 0";
  return StrCat("lost ", leg.lost, " (", FormatShare(leg.loss()), ")");
}

std::string LegText(const Leg& leg) {
  return StrCat("sent ", leg.sent, ", received ", leg.received, ", ", LossText(leg),
                ", duplicated ", leg.duplicated, ", reordered ", leg.reordered, ", corrupt ",
                leg.corrupt);
}

std::string TrialTitle(const PacketPlan& plan, const Trial& trial) {
  const std::string pace = trial.spec.rate == 0
                               ? "as fast as they go"
                               : StrCat(kArrivalNames[static_cast<size_t>(plan.pacing.arrival)],
                                        " arrivals at ", FormatRate(trial.spec.rate));
  return StrCat(DescribeFrames(trial.spec.sizes), " frames, ",
                trial.echoes_all ? "both ways, " : "one way, ", pace, ", ", trial.out.flows,
                trial.out.flows == 1 ? " flow" : " flows", ", for ", Elapsed(trial.out.duration_ns),
                trial.out.interrupted ? " (interrupted)" : "");
}

void AddCounts(const PacketPlan& plan, const Trial& trial, const Leg& whole, Block& block) {
  block.Row("achieved", LoadText(plan, trial.spec.sizes, trial.AchievedPerSecond()));
  if (const std::optional<Leg> leg = trial.Forward()) block.Row("forward", LegText(*leg));
  if (const std::optional<Leg> leg = trial.Return()) block.Row("return", LegText(*leg));
  if (trial.echoes_all) block.Row("there and back", LegText(whole));
  if (whole.lost > 0) {
    block.Row("lost", StrCat(whole.lost_in_network(),
                             trial.far ? " in the network, " : " in the network or the reflector, ",
                             whole.lost_in_tester, " in the tester's own queues"));
  }
  if (whole.foreign > 0)
    block.Row("foreign", StrCat(whole.foreign, " frames were not this step's"));
  if (trial.round_trip_ns.count() > 0) {
    block.Row("round trip", FormatPercentiles(trial.round_trip_ns));
    std::string jitter =
        StrCat(trial.round_trip_ns.count(), " of ", trial.out.samples, " came back");
    if (const auto both = trial.RoundTripJitterNs())
      StrAppend(&jitter, "; jitter ", Elapsed(*both));
    if (const auto leg = trial.Forward(); leg && leg->jitter_ns) {
      StrAppend(&jitter, ", forward ", Elapsed(*leg->jitter_ns));
    }
    block.Row("samples", jitter);
  }
  block.Row("longest gap", StrCat(Elapsed(*whole.longest_gap_ns), " in a flow"));
}

void AddSize(const PacketPlan& plan, const SizeResult& size, Block& block) {
  const auto limit_text = [](Limit limit) {
    return StrCat("; limited by the ", kLimitNames[static_cast<size_t>(limit)],
                  limit == Limit::kTester ? ", so the network may take more" : "");
  };
  if (size.theoretical_per_s) block.Row("theoretical", FormatRate(*size.theoretical_per_s));
  if (const auto& found = size.throughput) {
    block.Row("throughput", LoadText(plan, size.sizes, found->per_s) + limit_text(found->limit));
    if (!found->remark.empty()) block.Row("", found->remark);
  }
  if (const auto& latency = size.latency; latency && latency->round_trip_ns.count() > 0) {
    block.Row("latency", StrCat("mean ", Elapsed(latency->round_trip_ns.mean()), "  ",
                                RoundTripColumns(latency->round_trip_ns), "  jitter ",
                                Elapsed(latency->jitter_ns)));
  }
  if (const auto& latency = size.latency; latency && latency->lost > 0) {
    block.Row("",
              StrCat(latency->lost, " of ", latency->sent, " frames were lost while it was timed"));
  }
  for (const LossPoint& point : size.loss_curve) {
    block.Row(&point == &size.loss_curve.front() ? "loss" : "",
              absl::StrFormat("%4s  %9s  %s%s%s", FormatShare(point.load),
                              FormatRate(point.sent_per_s), LossText(point.leg),
                              point.leg.lost_in_tester == 0
                                  ? ""
                                  : StrCat(", ", point.leg.lost_in_tester, " in the tester"),
                              point.reached_rate ? "" : ", under the rate asked"));
  }
  if (const auto& bursts = size.back_to_back) {
    block.Row("back-to-back", absl::StrFormat("%.0f frames at %s, deviation %.0f%s", bursts->Mean(),
                                              FormatRate(bursts->rate_per_s), bursts->Deviation(),
                                              limit_text(bursts->limit)));
  }
  for (const std::string& missed : size.missed) block.Row("missed", missed);
}

}  // namespace

std::string DescribePacketSecond(Direction direction, const Tally& tally) {
  const std::string back =
      absl::StrFormat("back %9s  ", FormatRate(static_cast<double>(tally.completed)));
  return absl::StrFormat("sent %9s  %s%s", FormatRate(static_cast<double>(tally.sent)),
                         direction == Direction::kBoth ? back : "",
                         RoundTripColumns(tally.round_trip_ns));
}

void PrintTrial(const PacketPlan& plan, const Trial& trial,
                const std::vector<std::string>& missed) {
  Block block(TrialTitle(plan, trial));
  std::string sent = LoadText(plan, trial.spec.sizes, trial.SentPerSecond());
  if (trial.spec.rate > 0) StrAppend(&sent, "; up to ", Elapsed(trial.out.longest_lag_ns), " late");
  block.Row("sent", sent);
  if (const std::optional<Leg> whole = trial.Whole()) {
    AddCounts(plan, trial, *whole, block);
  } else {
    block.Row("forward", StrCat("sent ", trial.out.sent, ", of which ", trial.CountOwnDrops(),
                                " were dropped by the tester's own link; arrivals are unknown"));
  }
  for (const std::string& each : missed) block.Row("missed", each);
  block.Print();
}

void PrintEstimate(const PacketPlan& plan, double seconds) {
  Block(StrCat("RFC 2544 on ", plan.sizes.size(), plan.sizes.size() == 1 ? " size" : " sizes",
               ", with trials of ", Elapsed(plan.duration.count()), " and a line rate ",
               plan.line_bits_per_s ? "of " + apps::FormatBitRate(*plan.line_bits_per_s)
                                    : "that is unknown",
               ": about ", ClockText(seconds), " to go"))
      .Print();
}

void PrintProgress(const Progress& progress) {
  const Trial& trial = progress.trial;
  const Leg leg = *trial.Whole();
  std::string outcome = LossText(leg);
  if (leg.lost_in_tester > 0) StrAppend(&outcome, ", ", leg.lost_in_tester, " in the tester");
  if (trial.out.unsent > 0) StrAppend(&outcome, ", sent only ", FormatRate(trial.SentPerSecond()));
  Block(absl::StrFormat("%3.0f%%  %s left  %6s  %-12s %14s  %s", 100 * progress.done,
                        ClockText(progress.left_s), DescribeFrames(trial.spec.sizes),
                        kBenchmarkNames[static_cast<size_t>(progress.benchmark)],
                        trial.spec.count ? StrCat(*trial.spec.count, " frames")
                                         : FormatRate(trial.OfferedPerSecond()),
                        outcome))
      .Print();
}

void PrintRfc2544(const PacketPlan& plan, const Rfc2544Result& result) {
  for (const SizeResult& size : result.sizes) {
    Block block(DescribeFrames(size.sizes) + " frames");
    AddSize(plan, size, block);
    block.Print();
  }
  Block("Departures from RFC 2544\n  " + absl::StrJoin(ListDepartures(plan, result), "\n  "))
      .Print();
}

}  // namespace skua::perf
