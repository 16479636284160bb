// The benchmarks of RFC 2544, section 26, as series of trials. It sends nothing itself.

#ifndef SKUA_APPS_PERF_PACKETS_RFC2544_H_
#define SKUA_APPS_PERF_PACKETS_RFC2544_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "perf/packets/plan.h"
#include "perf/packets/trial.h"

namespace skua::perf {

// What kept a figure from being higher.
enum class Limit : uint8_t { kNetwork, kLineRate, kTester, kTrialLength };
inline constexpr std::array kLimitNames = {"network", "line rate", "tester", "trial length"};

struct Throughput {
  double per_s = 0;  // Zero if no rate held.
  Limit limit = Limit::kNetwork;
  std::string remark;
};

struct Latency {
  double rate_per_s = 0;  // The throughput, less the share that was never sent.
  apps::Histogram round_trip_ns;
  uint64_t untimed = 0;
  double jitter_ns = 0;
  uint64_t sent = 0;
  uint64_t unsent = 0;
  uint64_t lost = 0;
  Timeline timeline;  // Of the first run.
};

struct LossPoint {
  double load = 0;  // As a share of the top rate.
  double sent_per_s = 0;
  Leg leg;
  bool reached_rate = true;
};

struct BackToBack {
  double Mean() const;
  double Deviation() const;

  std::vector<uint64_t> frames;  // Of each run.
  double rate_per_s = 0;         // At which the longest burst that held was sent.
  Limit limit = Limit::kNetwork;
};

struct SizeResult {
  Mix sizes;
  std::optional<double> theoretical_per_s;
  double top_per_s = 0;  // That, unless it is unknown or the generator is slower.
  std::optional<Throughput> throughput;
  std::optional<Latency> latency;
  std::vector<LossPoint> loss_curve;
  std::optional<BackToBack> back_to_back;
  std::vector<std::string> missed;
};

struct Rfc2544Result {
  bool missed() const;

  std::vector<SizeResult> sizes;  // With only the benchmarks that were finished.
  bool interrupted = false;
  absl::Status status;
};

struct Progress {
  Benchmark benchmark;
  const Trial& trial;
  double done = 0;    // From 0 to 1.
  double left_s = 0;  // An estimate.
};

class Rfc2544Suite {
 public:
  using Runner = std::function<Trial(const TrialSpec&)>;
  using Watcher = std::function<void(const Progress&)>;

  Rfc2544Suite(const PacketPlan& plan, Runner run, Watcher watch)
      : plan_(plan), run_(std::move(run)), watch_(std::move(watch)) {}

  // Before it has begun.
  double EstimateSeconds() const { return UsualSeconds(0, Benchmark::kThroughput); }

  Rfc2544Result Run() &&;

 private:
  // Each of these gives nothing if the run was cut short.
  std::optional<Trial> Take(const TrialSpec& spec);
  std::optional<Trial> TakeFairly(const TrialSpec& spec, double tolerance);
  std::optional<Trial> RepeatIfLate(std::optional<Trial> best, bool at_top);
  std::optional<Trial> FindTop(SizeResult& size);
  std::optional<Throughput> FindThroughput(const SizeResult& size, const Trial& at_top);
  std::optional<Latency> MeasureLatency(const SizeResult& size);
  std::vector<LossPoint> TraceLoss(const SizeResult& size);
  std::optional<BackToBack> FindBursts(const SizeResult& size);
  bool FindBurst(const SizeResult& size, BackToBack& bursts);

  void RunSize(SizeResult& size);
  bool Begin(Benchmark benchmark);
  double UsualSeconds(Benchmark benchmark) const;
  double UsualSeconds(size_t first_size, Benchmark first) const;
  bool stopped() const { return result_.interrupted || !result_.status.ok(); }

  const PacketPlan& plan_;
  const Runner run_;
  const Watcher watch_;
  Rfc2544Result result_;
  uint64_t received_ = 0;  // In all trials of the present size.
  Benchmark benchmark_ = Benchmark::kThroughput;
  Clock::time_point started_ = Clock::now();
  Clock::time_point benchmark_started_ = started_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_RFC2544_H_
