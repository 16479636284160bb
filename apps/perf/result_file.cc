#include "perf/result_file.h"

#include "perf/result_json.h"

namespace skua::perf {
namespace {

Json PlanToJson(const Plan& plan, size_t members) {
  Json json = {{"command", plan.command},
               {"connect", plan.servers},
               {"device", plan.placement.device},
               {"provider", plan.placement.provider},
               {"cores", plan.placement.cores},
               {"members", members},
               {"peers", plan.peers},
               {"pattern", kLayoutNames[static_cast<size_t>(plan.layout)]},
               {"op", kTrafficNames[static_cast<size_t>(plan.traffic)]},
               {"reply", kReplyNames[static_cast<size_t>(plan.reply)]},
               {"duration_s", Seconds(plan.duration)},
               {"warm_up_s", Seconds(plan.warm_up)},
               {"timeout_s", Seconds(plan.timeout)},
               {"verify", plan.verify},
               {"seed", plan.seed}};
  if (!plan.placement.uses_skua()) json.erase("device");
  if (plan.deadline) json["deadline_s"] = Seconds(*plan.deadline);
  if (!plan.rates.empty()) {
    json["rates_per_s"] = plan.rates;
    AddPacing(plan.pacing, json);
    json["search"] = plan.search;
  }
  AddThresholds(plan.thresholds, json);
  return json;
}

Json StepToJson(const Plan& plan, const Step& step) {
  const Tally& tally = step.tally;
  const apps::Histogram& times = tally.round_trip_ns;
  Json json = {{"sizes", MixToJson(step.mix)},
               {"depth", plan.DepthFor(step.mix)},
               {"rate_per_s", step.rate},
               {"duration_s", static_cast<double>(tally.measured_ns) / 1e9},
               {"offered_per_s", tally.PerSecond(tally.sent + tally.unsent)},
               {"achieved_per_s", tally.PerSecond(tally.completed)},
               {"bytes_per_s", tally.PerSecond(tally.bytes)},
               {"sent", tally.sent},
               {"answered", times.count()},
               {"unsent", tally.unsent},
               {"lost", tally.lost},
               {"verified", tally.verified},
               {"corrupt", tally.corrupt},
               {"interrupted", tally.interruptions > 0},
               {"missed", step.missed}};
  if (tally.frames_sent > 0) {
    json.update({{"frames_sent", tally.frames_sent},
                 {"frames_received", tally.frames_received},
                 {"frames_resent", tally.frames_resent},
                 {"wire_bytes_sent", tally.wire_bytes_sent},
                 {"wire_bytes_received", tally.wire_bytes_received}});
  }
  AddRoundTrips(times, json);
  json["timeline"] = TimelineToJson(tally.timeline, true);
  return json;
}

}  // namespace

std::string ResultToJson(const Plan& plan, const Result& result) {
  Json json = RunToJson(plan.output.label, PlanToJson(plan, result.members), result.error,
                        !result.missed && !result.incomplete);
  Json steps = Json::array();
  for (const Step& step : result.steps) steps.push_back(StepToJson(plan, step));
  AddSteps(std::move(steps), result.headline, json);
  json["counters"] = result.counters;
  return Dump(json);
}

std::string TotalsToJson(const Responder::Totals& totals, const Counters& counters) {
  Json json = Preamble(kTotalsFormat);
  json.update({{"flows", totals.sessions},
               {"messages", totals.messages},
               {"corrupt", totals.corrupt},
               {"frames", totals.frames},
               {"counters", counters}});
  return Dump(json);
}

}  // namespace skua::perf
