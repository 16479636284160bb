#include "perf/report/comparison.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace skua::perf {
namespace {

struct Compared {
  const char* table;
  const char* key;
  const char* name;
  Aspect aspect;
};

constexpr Compared kCompared[] = {{"steps", "achieved_per_s", "rate", Aspect::kRate},
                                  {"steps", "loss_percent", "loss", Aspect::kLoss},
                                  {"throughput", "achieved_per_s", "throughput", Aspect::kRate},
                                  {"latency", "p50_us", "p50", Aspect::kLatency},
                                  {"latency", "p99_us", "p99", Aspect::kLatency},
                                  {"loss", "loss_percent", "loss", Aspect::kLoss},
                                  {"back_to_back", "frames", "back-to-back", Aspect::kRate}};

using Figures = std::vector<std::pair<std::string, double>>;

// By size and load. A curve ends once it loses nothing, which then stands for the lower loads too.
Figures LossCurvesOf(const std::vector<Row>& points, const char* key) {
  Figures figures;
  for (size_t index = 0; index < points.size(); ++index) {
    const std::string step = TextIn(points[index], "step");
    const auto add = [&](double load, double loss) {
      figures.emplace_back(absl::StrCat(step, " at ", load, "%"), loss);
    };
    const std::optional<double> load = NumberIn(points[index], "load_percent");
    const std::optional<double> loss = NumberIn(points[index], key);
    if (!load || !loss) continue;
    add(*load, *loss);
    const bool is_last = index + 1 == points.size() || TextIn(points[index + 1], "step") != step;
    if (!is_last || *loss > 0) continue;
    for (int lower = 90; lower > 0; lower -= 10) {
      if (lower < *load) add(lower, 0);
    }
  }
  return figures;
}

// By step, in order. Two searches try different rates, so only their outcomes are compared.
Figures FiguresOf(const SavedRun& run, std::string_view table, const char* key) {
  const std::vector<Row>& rows = run.RowsOf(std::string(table));
  if (table == "loss") return LossCurvesOf(rows, key);
  std::map<std::string, std::string> outcomes;
  for (const auto& [sizes, index] : run.best_steps) {
    outcomes[TextIn(run.RowsOf("steps")[index], "step")] = sizes + " at its best";
  }
  Figures figures;
  for (const Row& row : rows) {
    const std::string step = TextIn(row, "step");
    const std::optional<double> figure = NumberIn(row, key);
    if (!figure || (run.is_search && !outcomes.contains(step))) continue;
    figures.emplace_back(run.is_search ? outcomes[step] : step, *figure);
  }
  return figures;
}

// Gives how many figures the limit was applied to.
size_t CompareFigure(const SavedRun& baseline, const SavedRun& run, const Compared& what,
                     Comparison& comparison) {
  const std::optional<RegressionLimit>& limit = comparison.limit;
  const bool judged = limit && std::ranges::count(limit->aspects, what.aspect) > 0;
  const auto listed = FiguresOf(run, what.table, what.key);
  const std::map<std::string, double> ours(listed.begin(), listed.end());
  size_t count = 0;
  for (const auto& [step, before] : FiguresOf(baseline, what.table, what.key)) {
    const auto found = ours.find(step);
    if (found == ours.end()) {
      if (judged)
        comparison.failures.push_back(absl::StrCat(step, ": no ", what.name, " to compare"));
      continue;
    }
    const double after = found->second;
    const double worsening = what.aspect == Aspect::kRate ? before - after : after - before;
    const bool regressed = judged && worsening > before * limit->share * (1 + 1e-9);
    Row row = {{"step", step},
               {"figure", what.name},
               {"unit", what.key},
               {"baseline", before},
               {"value", after}};
    if (before > 0) row["change_percent"] = 100 * (after - before) / before;
    if (judged) row["verdict"] = regressed ? "regressed" : "held";
    comparison.table.rows.push_back(std::move(row));
    count += judged ? 1 : 0;
    if (!regressed) continue;
    comparison.failures.push_back(absl::StrCat(step, ": ", what.name, " went from ",
                                               FormatFigure(what.key, before), " to ",
                                               FormatFigure(what.key, after)));
  }
  return count;
}

// Two runs in which nothing arrived are alike, and a run that loses its slowest frames looks fast.
void RefuseFlattery(const SavedRun& baseline, const SavedRun& run, Comparison& comparison) {
  for (const char* table : {"steps", "throughput"}) {
    for (const auto& [step, rate] : FiguresOf(run, table, "achieved_per_s")) {
      if (rate <= 0) comparison.failures.push_back(step + ": nothing arrived in the new run");
    }
  }
  for (const auto& [step, loss] : FiguresOf(run, "loss", "loss_percent")) {
    if (loss >= 100) comparison.failures.push_back(step + ": nothing arrived in the new run");
  }
  for (const auto& [step, frames] : FiguresOf(run, "back_to_back", "frames")) {
    if (frames <= 0)
      comparison.failures.push_back(step + ": no burst arrived whole in the new run");
  }
  if (std::ranges::count(comparison.limit->aspects, Aspect::kLatency) == 0) return;
  const auto listed = FiguresOf(baseline, "latency", "loss_percent");
  const std::map<std::string, double> before(listed.begin(), listed.end());
  for (const auto& [step, loss] : FiguresOf(run, "latency", "loss_percent")) {
    const auto found = before.find(step);
    if (found == before.end() ||
        loss <= std::max(found->second * (1 + comparison.limit->share), 1.0)) {
      continue;
    }
    comparison.failures.push_back(absl::StrCat(
        step, ": p99 leaves out the ", FormatFigure("loss_percent", loss), " that were lost"));
  }
}

}  // namespace

Comparison Compare(const SavedRun& baseline, const SavedRun& run,
                   const std::optional<RegressionLimit>& limit) {
  Comparison comparison = {{"comparison",
                            {{"step", "Step"},
                             {"figure", "Figure"},
                             {"unit", ""},
                             {"baseline", baseline.label},
                             {"value", run.label},
                             {"change_percent", "Change"},
                             {"verdict", "Verdict"}}},
                           limit};
  if (baseline.kind != run.kind) {
    if (limit)
      comparison.failures = {"one run is `" + baseline.kind + "`, and the other `" + run.kind +
                             "`"};
    return comparison;
  }
  size_t judged = 0;
  for (const Compared& what : kCompared) judged += CompareFigure(baseline, run, what, comparison);
  if (!limit) return comparison;
  if (judged == 0) comparison.failures = {"the two runs have no step and figure in common"};
  RefuseFlattery(baseline, run, comparison);
  for (const std::string& failure : run.failures) {
    comparison.failures.push_back("the new run failed: " + failure);
  }
  return comparison;
}

}  // namespace skua::perf
