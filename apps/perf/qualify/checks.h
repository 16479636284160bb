// The checks, which the connecting host runs one after another. Each leaves both hosts idle.

#ifndef SKUA_APPS_PERF_QUALIFY_CHECKS_H_
#define SKUA_APPS_PERF_QUALIFY_CHECKS_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "perf/qualify/recorder.h"
#include "perf/qualify/request.h"

namespace skua::perf::qualify {

enum class Verdict : uint8_t { kOk, kSkipped, kWarning, kFailed };
inline constexpr std::array kVerdictNames = {"ok", "skipped", "warning", "failed"};

struct Outcome {
  static Outcome Failed(const absl::Status& cause, std::string cure = "") {
    return {Verdict::kFailed, "did not finish", {{std::string(cause.message()), std::move(cure)}}};
  }

  void Warn(std::string problem, std::string cure) {
    verdict = std::max(verdict, Verdict::kWarning);
    advice.push_back({std::move(problem), std::move(cure)});
  }

  void Fail(std::string problem, std::string cure) {
    verdict = Verdict::kFailed;
    advice.push_back({std::move(problem), std::move(cure)});
  }

  Verdict verdict = Verdict::kOk;
  std::string summary;
  std::vector<Advice> advice;
  std::vector<std::pair<std::string, double>> figures;
  std::string run_json;  // Of a measurement: all that the command of its name would have saved.
};

inline constexpr const char* kCorruptionCure =
    "frames have a CRC, so the fault is in a host's memory or in Skua; test the memory, and report "
    "it with this file";

struct Context {
  Worker& worker;
  Recorder& recorder;
  Address server;
  std::string core;
  std::chrono::nanoseconds duration;  // Of each measurement.
  std::chrono::nanoseconds timeout;
  uint64_t workers;
  std::optional<Side> far;  // Empty if that host runs `skua-perf serve`.
};

// These three need a far host that listens with `qualify`.
Outcome CheckFrames(const Context& context);
Outcome CheckSleep(const Context& context);
Outcome CheckWorkers(const Context& context);

Outcome CheckSizes(const Context& context, Traffic traffic);
Outcome CheckAtomics(const Context& context);
Outcome CheckLoad(const Context& context);

Outcome MeasureLatency(const Context& context);
Outcome MeasureRate(const Context& context);

// With kTagged it is that to the far host, and with kRead that from it.
Outcome MeasureBandwidth(const Context& context, Traffic traffic);

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_CHECKS_H_
