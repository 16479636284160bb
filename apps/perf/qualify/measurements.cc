// Runs of `latency`, `rate` and `bandwidth`, as those commands make them.

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "perf/member.h"
#include "perf/native_transport.h"
#include "perf/qualify/checks.h"
#include "perf/result_file.h"

namespace skua::perf::qualify {
namespace {

constexpr uint64_t kShortBytes = 64;
constexpr uint64_t kLongBytes = uint64_t{1} << 20U;

absl::Status TakeStep(const Context& context, const Plan& plan, Result& result) {
  Monitor monitor;
  Member member(plan, {}, OpenNativeTransport(context.worker), monitor);
  absl::Status status = member.Connect();
  if (status.ok()) status = member.Run(result.steps.emplace_back(Step{plan.mixes.front()}));
  result.counters = member.Leave();
  return status;
}

// `describe` is called if the run ends well.
Outcome RunPlan(const Context& context, Plan plan,
                const std::function<void(const Tally&, Outcome&)>& describe) {
  plan.placement = {.device = context.recorder.side().device, .cores = context.core};
  plan.servers = {context.server.ToString()};
  plan.duration = context.duration;
  plan.warm_up = std::min(plan.warm_up, context.duration);
  plan.timeout = context.timeout;
  Result result;
  const absl::Status status = TakeStep(context, plan, result);
  if (!status.ok()) return Outcome::Failed(status);

  const Tally& tally = result.steps.front().tally;
  Outcome outcome = {.run_json = ResultToJson(plan, result)};
  describe(tally, outcome);
  if (tally.corrupt > 0) outcome.Fail("payloads arrived corrupt", kCorruptionCure);
  if (tally.round_trip_ns.count() == 0) {
    outcome.Warn("nothing was measured in so short a time", "raise --duration");
  }
  return outcome;
}

}  // namespace

Outcome CheckLoad(const Context& context) {
  const Mix mix = {{kShortBytes, 60}, {1400, 25}, {9000, 10}, {100'000, 4}, {kLongBytes, 1}};
  return RunPlan(context, {.command = "rate", .mixes = {mix}, .verify = true},
                 [](const Tally& tally, Outcome& outcome) {
                   outcome.summary = absl::StrCat(
                       tally.verified, " messages of mixed sizes each way at full speed, ",
                       tally.corrupt, " corrupt");
                   outcome.figures = {{"verified", tally.verified}, {"corrupt", tally.corrupt}};
                 });
}

Outcome MeasureLatency(const Context& context) {
  return RunPlan(context, {.command = "latency", .mixes = {{{kShortBytes}}}},
                 [](const Tally& tally, Outcome& outcome) {
                   outcome.summary = "64 B, round trip";
                   for (const auto& [name, percent] :
                        {std::pair("p50", 50.0), {"p99", 99.0}, {"p99.9", 99.9}}) {
                     const auto time = static_cast<double>(tally.round_trip_ns.Percentile(percent));
                     absl::StrAppend(&outcome.summary, "  ", name, " ", apps::FormatDuration(time));
                     outcome.figures.emplace_back(absl::StrCat(name, "_us"), time / 1e3);
                   }
                 });
}

Outcome MeasureRate(const Context& context) {
  return RunPlan(context,
                 {.command = "rate", .reply = Reply::kAcknowledge, .mixes = {{{kShortBytes}}}},
                 [](const Tally& tally, Outcome& outcome) {
                   const double rate = tally.PerSecond(tally.completed);
                   outcome.summary = "64 B, " + apps::FormatRate(rate);
                   outcome.figures = {{"achieved_per_s", rate}};
                 });
}

Outcome MeasureBandwidth(const Context& context, Traffic traffic) {
  const Plan plan = {.command = "bandwidth",
                     .traffic = traffic,
                     .reply = Reply::kAcknowledge,
                     .mixes = {{{kLongBytes}}}};
  return RunPlan(context, plan, [](const Tally& tally, Outcome& outcome) {
    const double bytes = tally.PerSecond(tally.bytes);
    outcome.summary = absl::StrCat("1 MiB, ", apps::FormatBandwidth(bytes), " (",
                                   apps::FormatBitRate(8 * bytes), ")");
    outcome.figures = {{"bytes_per_s", bytes}};
  });
}

}  // namespace skua::perf::qualify
