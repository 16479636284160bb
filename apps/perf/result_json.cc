#include "perf/result_json.h"

#include <unistd.h>

#include <cmath>
#include <ctime>

namespace skua::perf {
namespace {

// Eight points for each nine, for as long as there are samples to tell them apart.
Json CurveToJson(const apps::Histogram& histogram) {
  Json curve = Json::array();
  for (int point = 0; point <= 40; ++point) {
    const double one_in = std::pow(10, point / 8.0);
    if (one_in > static_cast<double>(histogram.count())) break;
    const double percent = 100 - 100 / one_in;
    curve.push_back({percent, Microseconds(histogram.Percentile(percent))});
  }
  return curve;
}

}  // namespace

double Microseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

std::string Dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json Preamble(const char* format) {
  char host[256] = {};
  gethostname(host, sizeof(host) - 1);
  char ended[32] = {};
  const std::time_t now = std::time(nullptr);
  std::tm parts = {};
  std::strftime(ended, sizeof(ended), "%FT%TZ", gmtime_r(&now, &parts));
  return {{"format", format},
          {"version", kFormatVersion},
          {"skua_version", SKUA_VERSION},
          {"host", host},
          {"ended", ended}};
}

Json MixToJson(const Mix& mix) {
  Json json = Json::array();
  for (const WeightedSize& size : mix) {
    json.push_back({{"bytes", size.bytes}, {"weight", size.weight}});
  }
  return json;
}

Json RunToJson(const std::string& label, Json configuration, const std::string& error,
               bool thresholds_met) {
  Json json = Preamble(kFormat);
  json["label"] = label;
  json["configuration"] = std::move(configuration);
  json["error"] = error;
  json["thresholds_met"] = thresholds_met;
  return json;
}

void AddSteps(Json steps, size_t headline, Json& run) {
  run["headline_step"] = headline;
  run.update(steps.at(headline));
  run.erase("round_trip_curve");
  run.erase("timeline");
  run["steps"] = std::move(steps);
}

void AddPacing(const Pacing& pacing, Json& configuration) {
  configuration["arrival"] = kArrivalNames[static_cast<size_t>(pacing.arrival)];
  if (pacing.arrival == Arrival::kBurst) configuration["burst"] = pacing.burst;
}

void AddThresholds(const Thresholds& thresholds, Json& configuration) {
  if (thresholds.max_p99) configuration["max_p99_us"] = Microseconds(thresholds.max_p99->count());
  if (thresholds.min_rate) configuration["min_rate_per_s"] = *thresholds.min_rate;
  if (thresholds.max_loss) configuration["max_loss_percent"] = *thresholds.max_loss * 100;
}

void AddRoundTrips(const apps::Histogram& times, Json& step) {
  Json round_trip = {{"min", Microseconds(times.min())}, {"mean", times.mean() / 1e3}};
  for (const auto& [name, percent] : apps::kPercentiles) {
    round_trip[name] = Microseconds(times.Percentile(percent));
  }
  step["round_trip_us"] = std::move(round_trip);
  step["round_trip_curve"] = CurveToJson(times);
}

Json TimelineToJson(const Timeline& timeline, bool knows_arrivals) {
  Json json = {{"interval_s", static_cast<double>(timeline.interval_ns()) / 1e9}};
  for (const Timeline::Interval& interval : timeline.intervals()) {
    const bool timed = interval.samples > 0;
    json["sent"].push_back(interval.sent);
    json["arrived"].push_back(knows_arrivals ? Json(interval.arrived) : Json());
    json["lost"].push_back(knows_arrivals ? Json(interval.lost) : Json());
    json["mean_us"].push_back(
        timed ? Json(Microseconds(interval.round_trip_sum_ns / interval.samples)) : Json());
    json["max_us"].push_back(timed ? Json(Microseconds(interval.round_trip_max_ns)) : Json());
  }
  return json;
}

}  // namespace skua::perf
