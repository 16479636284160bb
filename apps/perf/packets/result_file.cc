#include "perf/packets/result_file.h"

#include "absl/strings/str_cat.h"
#include "perf/packets/departures.h"
#include "perf/result_json.h"

namespace skua::perf {
namespace {

void AddPorts(const char* name, const std::optional<PortRange>& ports, Json& json) {
  if (!ports || ports->first == 0) return;
  json[name] = absl::StrCat(ports->first, "-", ports->first + ports->count - 1);
}

Json PacketPlanToJson(const PacketPlan& plan) {
  Json json = {{"command", plan.command},
               {"connect", plan.servers},
               {"device", plan.placement.device},
               {"cores", plan.placement.cores},
               {"reflector", kFarEndNames[static_cast<size_t>(plan.far_end)]},
               {"direction", kDirectionNames[static_cast<size_t>(plan.direction)]},
               {"duration_s", Seconds(plan.duration)},
               {"wait_s", Seconds(plan.wait)},
               {"timeout_s", Seconds(plan.timeout)},
               {"seed", plan.seed}};
  if (plan.uses_ipv6()) json["ipv6"] = true;
  if (plan.line_bits_per_s) json["line_bits_per_s"] = *plan.line_bits_per_s;
  if (plan.source_ports && plan.source_ports->first == 0) json["flows"] = plan.source_ports->count;
  AddPorts("source_ports", plan.source_ports, json);
  AddPorts("destination_ports", plan.destination_ports, json);
  AddPacing(plan.pacing, json);
  AddThresholds(plan.thresholds, json);
  if (const std::optional<FrameRate>& least = plan.min_rate) {
    if (least->unit == FrameRate::Unit::kFrames) json["min_rate_per_s"] = least->value;
    if (least->unit == FrameRate::Unit::kBits) json["min_rate_bits_per_s"] = least->value;
    if (least->unit == FrameRate::Unit::kShareOfLine) json["min_rate_percent"] = 100 * least->value;
  }
  return json;
}

Json RateToJson(const PacketPlan& plan, const Mix& sizes, double per_second) {
  const double bits = per_second * LineBitsOf(sizes);
  Json json = {{"achieved_per_s", per_second}, {"bits_per_s", bits}};
  if (plan.line_bits_per_s) json["line_percent"] = 100 * bits / *plan.line_bits_per_s;
  return json;
}

Json LegToJson(const Leg& leg) {
  Json json = {{"sent", leg.sent},
               {"received", leg.received},
               {"lost", leg.lost},
               {"loss_percent", 100 * leg.loss()},
               {"lost_in_network", leg.lost_in_network()},
               {"lost_in_tester", leg.lost_in_tester},
               {"duplicated", leg.duplicated},
               {"reordered", leg.reordered},
               {"corrupt", leg.corrupt},
               {"foreign", leg.foreign}};
  if (leg.jitter_ns) json["jitter_us"] = *leg.jitter_ns / 1e3;
  if (leg.longest_gap_ns) json["longest_gap_us"] = Microseconds(*leg.longest_gap_ns);
  return json;
}

Json TrialToJson(const PacketPlan& plan, const Trial& trial) {
  const std::optional<Leg> whole = trial.Whole();
  Json json = {{"sizes", MixToJson(trial.spec.sizes)},
               {"flows", trial.out.flows},
               {"rate_per_s", trial.spec.rate},
               {"duration_s", static_cast<double>(trial.out.duration_ns) / 1e9},
               {"offered_per_s", trial.OfferedPerSecond()},
               {"sent_per_s", trial.SentPerSecond()}};
  json.update(RateToJson(plan, trial.spec.sizes, trial.AchievedPerSecond()));
  json.update(whole ? LegToJson(*whole)
                    : Json{{"sent", trial.out.sent},
                           {"received", nullptr},
                           {"lost", nullptr},
                           {"lost_in_tester", trial.CountOwnDrops()}});
  if (const std::optional<double> jitter = trial.RoundTripJitterNs())
    json["jitter_us"] = *jitter / 1e3;
  if (const std::optional<Leg> leg = trial.Forward()) json["forward"] = LegToJson(*leg);
  if (const std::optional<Leg> leg = trial.Return()) json["return"] = LegToJson(*leg);
  json.update({{"unsent", trial.out.unsent},
               {"refused", trial.CountRefused()},
               {"reached_rate", trial.ReachedRate()},
               {"longest_lag_us", Microseconds(trial.out.longest_lag_ns)},
               {"sampled", trial.out.samples},
               {"answered", trial.round_trip_ns.count()},
               {"interrupted", trial.out.interrupted},
               {"missed", trial.Judge(plan.ThresholdsFor(trial.spec.sizes))}});
  AddRoundTrips(trial.round_trip_ns, json);
  json["timeline"] = TimelineToJson(trial.OverTime(), whole.has_value());
  return json;
}

Json LatencyToJson(const Latency& latency) {
  Json json = {{"rate_per_s", latency.rate_per_s},
               {"sent", latency.sent},
               {"unsent", latency.unsent},
               {"lost", latency.lost},
               {"answered", latency.round_trip_ns.count()},
               {"jitter_us", latency.jitter_ns / 1e3}};
  AddRoundTrips(latency.round_trip_ns, json);
  json["timeline"] = TimelineToJson(latency.timeline, true);
  return json;
}

Json SizeToJson(const PacketPlan& plan, const SizeResult& size) {
  Json json = {{"sizes", MixToJson(size.sizes)}, {"top_per_s", size.top_per_s}};
  if (size.theoretical_per_s) json["theoretical_per_s"] = *size.theoretical_per_s;
  if (const auto& found = size.throughput) {
    json["throughput"] = RateToJson(plan, size.sizes, found->per_s);
    json["throughput"].update(
        {{"limit", kLimitNames[static_cast<size_t>(found->limit)]}, {"remark", found->remark}});
  }
  if (size.latency) json["latency"] = LatencyToJson(*size.latency);
  for (const LossPoint& point : size.loss_curve) {
    Json entry = {{"load_percent", std::round(100 * point.load)},
                  {"sent_per_s", point.sent_per_s},
                  {"reached_rate", point.reached_rate}};
    if (size.theoretical_per_s) {
      entry["line_percent"] = 100 * point.sent_per_s / *size.theoretical_per_s;
    }
    entry.update(LegToJson(point.leg));
    json["loss_curve"].push_back(std::move(entry));
  }
  if (const auto& bursts = size.back_to_back) {
    json["back_to_back"] = {{"frames", bursts->Mean()},
                            {"deviation", bursts->Deviation()},
                            {"runs", bursts->frames},
                            {"rate_per_s", bursts->rate_per_s},
                            {"limit", kLimitNames[static_cast<size_t>(bursts->limit)]}};
  }
  json["missed"] = size.missed;
  return json;
}

}  // namespace

std::string PacketsToJson(const PacketPlan& plan, const std::vector<Trial>& trials) {
  const Trial& last = trials.back();
  const bool cut_short = last.out.interrupted || !last.status.ok();
  bool met = !cut_short || !plan.ThresholdsFor(last.spec.sizes).any();
  Json steps = Json::array();
  for (const Trial& trial : trials) {
    steps.push_back(TrialToJson(plan, trial));
    met = met && steps.back()["missed"].empty();
  }
  Json json =
      RunToJson(plan.output.label, PacketPlanToJson(plan), std::string(last.status.message()), met);
  AddSteps(std::move(steps), trials.size() - 1, json);
  return Dump(json);
}

std::string Rfc2544ToJson(const PacketPlan& plan, const Rfc2544Result& result) {
  Json configuration = PacketPlanToJson(plan);
  for (const Benchmark benchmark : plan.benchmarks) {
    configuration["tests"].push_back(kBenchmarkNames[static_cast<size_t>(benchmark)]);
  }
  configuration.update({{"repeat", plan.repeats}, {"resolution_percent", 100 * plan.resolution}});
  Json json =
      RunToJson(plan.output.label, std::move(configuration), std::string(result.status.message()),
                !result.missed() && !result.interrupted && result.status.ok());
  json["interrupted"] = result.interrupted;
  json["departures"] = ListDepartures(plan, result);
  json["results"] = Json::array();
  for (const SizeResult& size : result.sizes) json["results"].push_back(SizeToJson(plan, size));
  return Dump(json);
}

}  // namespace skua::perf
