#include "perf/packets/rfc2544.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "perf/packets/search.h"

namespace skua::perf {
namespace {

using std::chrono::duration;

// The RFC's least for a back-to-back trial, and so the longest burst that is tried.
constexpr auto kLongestBurst = std::chrono::seconds(2);

double SecondsOf(Clock::duration time) { return duration<double>(time).count(); }

bool Holds(const Trial& trial, double tolerance) {
  const Leg leg = *trial.Whole();
  return trial.out.unsent == 0 && leg.received > 0 && !ExceedsShare(leg.lost, leg.sent, tolerance);
}

// Whether a trial that failed would have held, but for the tester's own shortfall and drops.
bool FailsByTester(const Trial& trial, double tolerance) {
  const Leg leg = *trial.Whole();
  if (leg.sent == 0) return true;
  return leg.lost_in_network() < leg.sent &&
         !ExceedsShare(leg.lost_in_network(), leg.sent, tolerance);
}

// After a pause the generator catches up in a burst, which a queue on the path may not hold.
bool PauseExplainsLoss(const Trial& trial) {
  constexpr int64_t kLeastPauseNs = 1'000'000;
  return trial.out.longest_lag_ns >= kLeastPauseNs && !trial.spec.count &&
         static_cast<double>(trial.Whole()->lost) <=
             trial.spec.rate * static_cast<double>(trial.out.longest_lag_ns) / 1e9;
}

// Whether its frames came out over 1% slower than its rate and its loss account for.
bool EndsLate(const Trial& trial) {
  return trial.SustainedPerSecond() < 0.99 * trial.spec.rate * (1 - trial.Whole()->loss());
}

// A growing queue delays all of a trial's last quarter. A host that stalls leaves some of it as
// quick as the quickest part.
bool LooksLikeStall(const Trial& trial) {
  const Timeline& timeline = trial.out.timeline;
  int64_t least_ns = INT64_MAX;
  int64_t least_late_ns = INT64_MAX;
  int64_t end_ns = 0;
  for (const Timeline::Interval& interval : timeline.intervals()) {
    end_ns += timeline.interval_ns();
    if (interval.samples == 0) continue;
    const int64_t mean_ns = interval.round_trip_sum_ns / interval.samples;
    least_ns = std::min(least_ns, mean_ns);
    if (end_ns > trial.spec.duration.count() / 4 * 3)
      least_late_ns = std::min(least_late_ns, mean_ns);
  }
  return least_late_ns != INT64_MAX && least_late_ns - least_ns < trial.spec.duration.count() / 400;
}

void ExplainFailure(const Trial& trial, double tolerance, Throughput& throughput) {
  const std::string at = absl::StrCat("at ", apps::FormatRate(trial.OfferedPerSecond()), " ");
  throughput.limit = FailsByTester(trial, tolerance) ? Limit::kTester : Limit::kNetwork;
  if (throughput.limit == Limit::kTester) {
    throughput.remark = at + (trial.CountRefused() > 0 ? "the generator's own link refused frames"
                              : trial.out.unsent > 0   ? "the generator could not keep up"
                                                       : "the tester's own queues overflowed");
  } else if (PauseExplainsLoss(trial)) {
    throughput.remark =
        absl::StrCat(at, "the generator paused for ",
                     apps::FormatDuration(static_cast<double>(trial.out.longest_lag_ns)),
                     ", which may have caused the loss");
  } else {
    throughput.remark.clear();
  }
}

// For a trial that held at the line rate, and whose frames came out slower than that.
void ExplainShortfall(const Trial& trial, Throughput& throughput) {
  const Leg leg = *trial.Whole();
  if (leg.lost == 0 && LooksLikeStall(trial)) {
    throughput.limit = Limit::kTester;
    throughput.remark =
        "nothing was lost at the line rate, but the last frames were late, as when a host stalls";
    return;
  }
  if (leg.lost == 0) {
    // A deep queue holds the excess of a short trial.
    throughput.limit = Limit::kNetwork;
    throughput.remark = "nothing was lost at the line rate, but a queue was still growing";
    return;
  }
  throughput.limit = leg.lost_in_network() > 0 ? Limit::kNetwork : Limit::kTester;
  throughput.remark = absl::StrCat(apps::FormatShare(leg.loss()),
                                   " was lost at the line rate, which --max-loss allows");
}

// A trial at the line rate ends a moment late, which must not fail a limit of 100%.
double RateToJudge(const SizeResult& size, const Trial& at_top) {
  constexpr double kMoment = 0.0005;  // As a share of the trial.
  if (!size.throughput) return 0;
  const bool fills_line = size.throughput->limit == Limit::kLineRate && at_top.Whole()->lost == 0 &&
                          size.throughput->per_s >= (1 - kMoment) * size.top_per_s;
  return fills_line ? size.top_per_s : size.throughput->per_s;
}

}  // namespace

double BackToBack::Mean() const {
  return std::accumulate(frames.begin(), frames.end(), 0.0) / static_cast<double>(frames.size());
}

double BackToBack::Deviation() const {
  double squares = 0;
  for (const uint64_t count : frames) squares += std::pow(static_cast<double>(count) - Mean(), 2);
  return frames.size() < 2 ? 0 : std::sqrt(squares / static_cast<double>(frames.size() - 1));
}

bool Rfc2544Result::missed() const {
  return std::ranges::any_of(sizes, [](const SizeResult& size) { return !size.missed.empty(); });
}

Rfc2544Result Rfc2544Suite::Run() && {
  for (const Mix& sizes : plan_.sizes) {
    if (!stopped()) RunSize(result_.sizes.emplace_back(SizeResult{sizes}));
  }
  return std::move(result_);
}

void Rfc2544Suite::RunSize(SizeResult& size) {
  received_ = 0;
  Begin(Benchmark::kThroughput);
  const std::optional<Trial> at_top = FindTop(size);
  if (!at_top) return;
  if (Begin(Benchmark::kThroughput)) size.throughput = FindThroughput(size, *at_top);
  const bool has_throughput = size.throughput && size.throughput->per_s > 0;
  if (Begin(Benchmark::kLatency) && has_throughput) size.latency = MeasureLatency(size);
  if (Begin(Benchmark::kLoss)) size.loss_curve = TraceLoss(size);
  if (Begin(Benchmark::kBackToBack)) size.back_to_back = FindBursts(size);

  Thresholds thresholds = plan_.ThresholdsFor(size.sizes);
  thresholds.max_loss.reset();  // The search has held to it.
  const Latency latency = size.latency.value_or(Latency());
  if (size.throughput && !has_throughput) {
    size.missed = {"no rate was found that the path carries without loss"};
  } else if (!stopped() && received_ == 0) {
    size.missed = {"nothing arrived in any trial"};
  } else if (!stopped()) {
    size.missed = Missed(thresholds, {.round_trip_ns = latency.round_trip_ns,
                                      .untimed = latency.untimed,
                                      .achieved_per_s = RateToJudge(size, *at_top)});
  }
}

bool Rfc2544Suite::Begin(Benchmark benchmark) {
  benchmark_ = benchmark;
  benchmark_started_ = Clock::now();
  return plan_.Includes(benchmark) && !stopped();
}

std::optional<Trial> Rfc2544Suite::Take(const TrialSpec& spec) {
  Trial trial = run_(spec);
  result_.status = trial.status;
  result_.interrupted = trial.out.interrupted;
  if (stopped()) return std::nullopt;
  received_ += trial.Whole()->received;
  const double spent_s = SecondsOf(Clock::now() - started_);
  const double spent_here_s = SecondsOf(Clock::now() - benchmark_started_);
  const size_t sizes_done = result_.sizes.size() - 1;
  const double usual_left_s = UsualSeconds(sizes_done, benchmark_);
  // Once a size is done, it shows how this path compares with the usual.
  const double pace =
      sizes_done == 0 ? 1 : (spent_s - spent_here_s) / (EstimateSeconds() - usual_left_s);
  const double left_s =
      pace * usual_left_s - std::min(spent_here_s, 0.9 * pace * UsualSeconds(benchmark_));
  watch_({benchmark_, trial, spent_s / (spent_s + left_s), left_s});
  return trial;
}

// A trial that the tester itself may have spoilt is given two more chances.
std::optional<Trial> Rfc2544Suite::TakeFairly(const TrialSpec& spec, double tolerance) {
  std::optional<Trial> trial = Take(spec);
  for (int retries = 0; retries < 2 && trial && !Holds(*trial, tolerance); ++retries) {
    const Leg leg = *trial->Whole();
    const bool is_close = !ExceedsShare(leg.lost + trial->out.unsent, leg.sent, tolerance + 0.02);
    if (!PauseExplainsLoss(*trial) && !(is_close && FailsByTester(*trial, tolerance))) break;
    trial = Take(spec);
  }
  return trial;
}

// A queue grows in every trial, and a stall can only lower a rate, so the fastest is the truest.
// Below the top rate, a queue is what the search expects, and only a stall earns a repeat.
std::optional<Trial> Rfc2544Suite::RepeatIfLate(std::optional<Trial> best, bool at_top) {
  const double tolerance = plan_.thresholds.max_loss.value_or(0);
  for (int repeats = 0; best && Holds(*best, tolerance) && EndsLate(*best); ++repeats) {
    if (repeats >= (LooksLikeStall(*best) ? 4 : at_top ? 2 : 0)) break;
    std::optional<Trial> trial = Take(best->spec);
    if (!trial ||
        (Holds(*trial, tolerance) && trial->SustainedPerSecond() > best->SustainedPerSecond())) {
      best = std::move(trial);
    }
  }
  return best;
}

std::optional<Trial> Rfc2544Suite::FindTop(SizeResult& size) {
  if (plan_.line_bits_per_s)
    size.theoretical_per_s = *plan_.line_bits_per_s / LineBitsOf(size.sizes);
  std::optional<Trial> trial =
      TakeFairly({size.sizes, size.theoretical_per_s.value_or(0), plan_.duration},
                 plan_.thresholds.max_loss.value_or(0));
  if (plan_.Includes(Benchmark::kThroughput)) trial = RepeatIfLate(std::move(trial), true);
  if (!trial) return trial;
  const bool reached = size.theoretical_per_s && trial->out.unsent == 0;
  size.top_per_s = reached ? *size.theoretical_per_s : std::max(trial->SentPerSecond(), 1.0);
  return trial;
}

std::optional<Throughput> Rfc2544Suite::FindThroughput(const SizeResult& size,
                                                       const Trial& at_top) {
  constexpr double kLeastFrames = 10;
  const double tolerance = plan_.thresholds.max_loss.value_or(0);
  Throughput throughput = {.limit = size.theoretical_per_s ? Limit::kLineRate : Limit::kTester};
  if (!size.theoretical_per_s) throughput.remark = "the generator could send no faster";
  LimitSearch search(size.top_per_s, plan_.resolution, kLeastFrames / SecondsOf(plan_.duration));
  for (std::optional<Trial> trial = at_top; trial;
       trial = RepeatIfLate(TakeFairly({size.sizes, *search.next(), plan_.duration}, tolerance),
                            false)) {
    const bool held = Holds(*trial, tolerance);
    if (held) {
      throughput.per_s = std::min(trial->SustainedPerSecond(), *search.next());
    } else {
      ExplainFailure(*trial, tolerance, throughput);
    }
    search.Report(held, trial->AchievedPerSecond());
    if (search.next()) continue;
    if (throughput.limit == Limit::kLineRate && throughput.per_s < 0.99 * size.top_per_s) {
      ExplainShortfall(*trial, throughput);
    }
    return throughput;
  }
  return std::nullopt;
}

std::optional<Latency> Rfc2544Suite::MeasureLatency(const SizeResult& size) {
  Latency latency = {.rate_per_s = size.throughput->per_s};
  for (uint64_t run = 0; run < plan_.repeats; ++run) {
    const std::optional<Trial> trial = Take({size.sizes, latency.rate_per_s, 2 * plan_.duration});
    if (!trial) return std::nullopt;
    latency.round_trip_ns.Merge(trial->round_trip_ns);
    latency.untimed += trial->CountUntimed();
    latency.jitter_ns +=
        trial->RoundTripJitterNs().value_or(0) / static_cast<double>(plan_.repeats);
    latency.sent += trial->out.sent;
    latency.unsent += trial->out.unsent;
    latency.lost += trial->Whole()->lost;
    if (run == 0) latency.timeline = trial->OverTime();
  }
  if (latency.unsent > 0) {
    latency.rate_per_s *=
        static_cast<double>(latency.sent) / static_cast<double>(latency.sent + latency.unsent);
  }
  return latency;
}

// From the top rate down by tenths, until two trials in a row lose nothing.
std::vector<LossPoint> Rfc2544Suite::TraceLoss(const SizeResult& size) {
  std::vector<LossPoint> curve;
  for (int tenths = 10, clean = 0; tenths > 0 && clean < 2; --tenths) {
    const double load = tenths / 10.0;
    const std::optional<Trial> trial = Take({size.sizes, size.top_per_s * load, plan_.duration});
    if (!trial) return {};
    curve.push_back({load, trial->SentPerSecond(), *trial->Whole(), trial->ReachedRate()});
    clean = Holds(*trial, 0) ? clean + 1 : 0;
  }
  return curve;
}

std::optional<BackToBack> Rfc2544Suite::FindBursts(const SizeResult& size) {
  BackToBack bursts;
  while (bursts.frames.size() < plan_.repeats) {
    if (!FindBurst(size, bursts)) return std::nullopt;
  }
  return bursts;
}

bool Rfc2544Suite::FindBurst(const SizeResult& size, BackToBack& bursts) {
  const auto length = std::min<std::chrono::nanoseconds>(plan_.duration, kLongestBurst);
  // A generator that cannot fill the line comes closest when it is not paced.
  const double rate = size.top_per_s == size.theoretical_per_s ? size.top_per_s : 0;
  uint64_t longest = 0;
  Limit limit = Limit::kTrialLength;
  LimitSearch search(std::max(size.top_per_s * SecondsOf(length), 1.0), plan_.resolution, 1);
  while (const std::optional<double> frames = search.next()) {
    const auto count = static_cast<uint64_t>(std::ceil(*frames));
    const std::optional<Trial> trial = Take({size.sizes, rate, length, count});
    if (!trial) return false;
    const bool held = Holds(*trial, 0);
    if (held) {
      longest = count;
      bursts.rate_per_s = std::min(trial->SentPerSecond(), size.theoretical_per_s.value_or(1e10));
    } else {
      limit = FailsByTester(*trial, 0) ? Limit::kTester : Limit::kNetwork;
    }
    // Of a burst that overflows a queue, the share that is kept says little about the queue.
    search.Report(held, 0);
  }
  if (bursts.frames.empty() || limit == Limit::kTester) bursts.limit = limit;
  bursts.frames.push_back(longest);
  return true;
}

double Rfc2544Suite::UsualSeconds(Benchmark benchmark) const {
  const double trial_s = SecondsOf(plan_.duration);
  const double wait_s = SecondsOf(plan_.wait) / 2;  // A trial that loses nothing need not wait.
  const auto repeats = static_cast<double>(plan_.repeats);
  if (!plan_.Includes(benchmark)) return benchmark == Benchmark::kThroughput ? trial_s : 0;
  if (benchmark == Benchmark::kLatency) return repeats * 2 * trial_s;
  if (benchmark != Benchmark::kBackToBack) return 8 * (trial_s + wait_s);
  return repeats * (2 * std::min(trial_s, SecondsOf(kLongestBurst)) + 16 * wait_s);
}

// From that benchmark of that size to the end.
double Rfc2544Suite::UsualSeconds(size_t first_size, Benchmark first) const {
  double seconds = 0;
  for (size_t index = 0; index < kBenchmarkNames.size(); ++index) {
    const auto benchmark = static_cast<Benchmark>(index);
    const size_t sizes = plan_.sizes.size() - first_size - (benchmark < first ? 1 : 0);
    seconds += static_cast<double>(sizes) * UsualSeconds(benchmark);
  }
  return seconds;
}

}  // namespace skua::perf
