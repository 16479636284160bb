#include "perf/result_file.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <ctime>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "common/output.h"

namespace skua::perf {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "skua-perf";
constexpr const char* kTotalsFormat = "skua-perf serve";
constexpr int kFormatVersion = 1;

double Microseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }
double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

// A label that is not UTF-8 is mended, not refused.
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
  if (!plan.rates.empty()) {
    json["rates_per_s"] = plan.rates;
    json["arrival"] = kArrivalNames[static_cast<size_t>(plan.arrival)];
    json["search"] = plan.search;
  }
  if (plan.arrival == Arrival::kBurst) json["burst"] = plan.burst;
  if (plan.max_p99) json["max_p99_us"] = Microseconds(plan.max_p99->count());
  if (plan.min_rate) json["min_rate_per_s"] = *plan.min_rate;
  return json;
}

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

Json StepToJson(const Plan& plan, const Step& step) {
  const Tally& tally = step.tally;
  const apps::Histogram& times = tally.round_trip_ns;
  Json round_trip = {{"min", Microseconds(times.min())}, {"mean", times.mean() / 1e3}};
  for (const auto& [name, percent] : apps::kPercentiles) {
    round_trip[name] = Microseconds(times.Percentile(percent));
  }
  return {{"sizes", MixToJson(step.mix)},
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
          {"missed", step.missed},
          {"round_trip_us", round_trip},
          {"round_trip_curve", CurveToJson(times)}};
}

SavedStep StepFromJson(const Json& json) {
  SavedStep step;
  Mix mix;
  for (const Json& size : json.at("sizes")) mix.push_back({size.at("bytes"), size.at("weight")});
  step.sizes = DescribeMix(mix);
  step.rate_per_s = json.at("rate_per_s");
  step.offered_per_s = json.at("offered_per_s");
  step.achieved_per_s = json.at("achieved_per_s");
  step.bytes_per_s = json.at("bytes_per_s");
  for (const auto& [name, percent] : apps::kPercentiles) {
    step.percentiles_us.push_back(json.at("round_trip_us").at(name));
  }
  for (const Json& point : json.at("round_trip_curve")) {
    step.curve.emplace_back(point.at(0), point.at(1));
  }
  for (const Json& missed : json.at("missed")) step.remarks.push_back(missed);
  for (const char* name : {"unsent", "lost", "corrupt"}) {
    if (json.at(name) != 0) step.remarks.push_back(json.at(name).dump() + " " + name);
  }
  if (json.at("interrupted") == true) step.remarks.emplace_back("interrupted");
  return step;
}

std::string AsText(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? absl::StrFormat("%.10g", value.get<double>()) : value.dump();
}

SavedRun RunFromJson(const Json& json, const std::string& path) {
  SavedRun run = {.label = json.at("label"), .headline = json.at("headline_step")};
  if (run.label.empty()) run.label = path.substr(path.rfind('/') + 1);
  const auto describe = [&run](const std::string& name, const Json& value) {
    // A value that is no list is iterated as a list of one.
    std::string text;
    for (const Json& item : value) text += (text.empty() ? "" : ", ") + AsText(item);
    if (!text.empty()) run.settings.emplace_back(name, text);
  };
  for (const char* name : {"host", "ended", "skua_version", "error"}) describe(name, json.at(name));
  for (const auto& [name, value] : json.at("configuration").items()) describe(name, value);
  for (const Json& step : json.at("steps")) run.steps.push_back(StepFromJson(step));
  return run;
}

}  // namespace

std::string ResultToJson(const Plan& plan, const Result& result) {
  Json json = Preamble(kFormat);
  json["label"] = plan.label;
  json["configuration"] = PlanToJson(plan, result.members);
  json["error"] = result.error;
  json["thresholds_met"] = !result.missed;
  json["headline_step"] = result.headline;
  json.update(StepToJson(plan, result.steps[result.headline]));
  json.erase("round_trip_curve");
  json["counters"] = result.counters;
  for (const Step& step : result.steps) json["steps"].push_back(StepToJson(plan, step));
  return Dump(json);
}

std::string TotalsToJson(const Responder::Totals& totals, const Counters& counters) {
  Json json = Preamble(kTotalsFormat);
  json.update({{"flows", totals.sessions},
               {"messages", totals.messages},
               {"corrupt", totals.corrupt},
               {"counters", counters}});
  return Dump(json);
}

absl::StatusOr<SavedRun> ReadResult(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return apps::FileError("read", path);
  const Json json = Json::parse(file, nullptr, false);
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error != 0) return apps::FileError("read", path, error);
  if (json.is_discarded()) {
    return absl::InvalidArgumentError(path + " is not a result: it is cut short, or is not JSON");
  }
  if (json.contains("format") && json["format"] == kTotalsFormat) {
    return absl::InvalidArgumentError(path + " holds a server's totals; give a generator's file");
  }
  if (!json.contains("format") || json["format"] != kFormat) {
    return absl::InvalidArgumentError(path + " is not a result that skua-perf --json wrote");
  }
  try {
    if (json.at("version") == kFormatVersion) return RunFromJson(json, path);
    return absl::InvalidArgumentError(path + " has format version " + json["version"].dump() +
                                      ", and this skua-perf reads " +
                                      std::to_string(kFormatVersion));
  } catch (const Json::exception& fault) {
    return absl::InvalidArgumentError(path + " is damaged: " + fault.what());
  }
}

}  // namespace skua::perf
