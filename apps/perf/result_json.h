// What all result files have in common: versioned JSON, as doc/perf-results.md describes it.

#ifndef SKUA_APPS_PERF_RESULT_JSON_H_
#define SKUA_APPS_PERF_RESULT_JSON_H_

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>

#include "common/histogram.h"
#include "perf/plan.h"
#include "perf/timeline.h"

namespace skua::perf {

using Json = nlohmann::ordered_json;

inline constexpr const char* kFormat = "skua-perf";
inline constexpr const char* kTotalsFormat = "skua-perf serve";
inline constexpr int kFormatVersion = 1;

double Microseconds(uint64_t nanoseconds);
double Seconds(std::chrono::nanoseconds time);

// A label that is not UTF-8 is mended, not refused.
std::string Dump(const Json& json);

Json Preamble(const char* format);
Json RunToJson(const std::string& label, Json configuration, const std::string& error,
               bool thresholds_met);

// Also repeats the headline's figures at the top of the run.
void AddSteps(Json steps, size_t headline, Json& run);

void AddPacing(const Pacing& pacing, Json& configuration);
void AddThresholds(const Thresholds& thresholds, Json& configuration);
void AddRoundTrips(const apps::Histogram& times, Json& step);
Json MixToJson(const Mix& mix);
Json TimelineToJson(const Timeline& timeline, bool knows_arrivals);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_RESULT_JSON_H_
