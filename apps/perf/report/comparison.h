// A run beside its baseline, step by step.

#ifndef SKUA_APPS_PERF_REPORT_COMPARISON_H_
#define SKUA_APPS_PERF_REPORT_COMPARISON_H_

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "perf/report/saved_run.h"

namespace skua::perf {

enum class Aspect : uint8_t { kRate, kLatency, kLoss };
inline constexpr std::array kAspectNames = {"rate", "latency", "loss"};

struct RegressionLimit {
  double share = 0;  // Of the baseline's figure.
  std::vector<Aspect> aspects;
};

struct Comparison {
  Table table;
  std::optional<RegressionLimit> limit;

  // With a limit. What could not be compared fails too.
  std::vector<std::string> failures;
};

Comparison Compare(const SavedRun& baseline, const SavedRun& run,
                   const std::optional<RegressionLimit>& limit);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_COMPARISON_H_
