#include "perf/report/plots.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "perf/report/chart.h"

namespace skua::perf {
namespace {

constexpr int kTallPx = 280;
constexpr int kShortPx = 120;

Axis AxisOf(const std::string& title, const std::string& key,
            Axis::Kind kind = Axis::Kind::kLinear) {
  return {title, std::bind_front(FormatFigure, key), kind};
}

Axis RoundTripAxis() { return AxisOf("Round trip", "round_trip_us", Axis::Kind::kLogarithmic); }

// Lines that are found by name, so that runs with the same label join up into one curve.
class Lines {
 public:
  // A dashed line has the colour of the one that was added before it.
  void Add(const std::string& name, bool dashed, std::optional<double> x, std::optional<double> y) {
    const auto [place, added] = places_.try_emplace(name, lines_.size());
    if (added) lines_.push_back({name, dashed && colours_ > 0 ? colours_ - 1 : colours_++, dashed});
    if (x && y) lines_[place->second].points.emplace_back(*x, *y);
  }

  std::vector<Line> Take() { return std::move(lines_); }

 private:
  std::vector<Line> lines_;
  std::map<std::string, size_t> places_;
  size_t colours_ = 0;
};

// The headline, and others spread evenly over the run, up to `most` in all.
std::set<std::string> PickSteps(const SavedRun& run, size_t most) {
  const std::vector<Row>& steps = run.RowsOf(run.command == "rfc2544" ? "latency" : "steps");
  std::set<std::string> picked;
  if (run.headline < steps.size()) picked.insert(TextIn(steps[run.headline], "step"));
  if (steps.size() <= most) most = steps.size() + 1;
  for (size_t pick = 0; pick + 1 < most; ++pick) {
    picked.insert(TextIn(steps[pick * steps.size() / (most - 1)], "step"));
  }
  return picked;
}

}  // namespace

std::string PlotLatencyAgainstLoad(std::span<const SavedRun> runs) {
  Lines lines;
  size_t points = 0;
  for (const SavedRun& run : runs) {
    std::map<std::string, const Row*> steps;
    for (const Row& row : run.RowsOf("steps")) steps[TextIn(row, "step")] = &row;
    for (const Row& row : run.RowsOf("latency")) {
      const Row* step = steps[TextIn(row, "step")];
      if (step == nullptr) continue;
      ++points;
      for (const std::string name : {"p50", "p99"}) {
        lines.Add(absl::StrCat(run.label, ", ", TextIn(*step, "sizes"), ", ", name), name == "p99",
                  NumberIn(*step, "offered_per_s"), NumberIn(row, name + "_us"));
      }
    }
  }
  if (points < 2) return "";
  return RenderChart(AxisOf("Offered load", "offered_per_s", Axis::Kind::kLogarithmic),
                     RoundTripAxis(), lines.Take(), kTallPx);
}

std::string PlotPercentiles(std::span<const SavedRun> runs) {
  constexpr size_t kMostLines = 7;
  Lines lines;
  for (const SavedRun& run : runs) {
    const std::set<std::string> picked = PickSteps(run, kMostLines / runs.size());
    // Runs with one label have a curve each here.
    const std::string place = runs.size() > 1 ? absl::StrCat(&run - runs.data() + 1, ". ") : "";
    for (const Row& row : run.RowsOf("percentiles")) {
      if (!picked.contains(TextIn(row, "step"))) continue;
      lines.Add(absl::StrCat(place, run.label, ", ", TextIn(row, "step")), false,
                100 / (100 - *NumberIn(row, "percentile")), NumberIn(row, "round_trip_us"));
    }
  }
  const auto percentile = [](double one_in) {
    return absl::StrFormat("%.5g%%", 100 - 100 / one_in);
  };
  return RenderChart({"Percentile", percentile, Axis::Kind::kDecades}, RoundTripAxis(),
                     lines.Take(), kTallPx);
}

std::string PlotThroughput(std::span<const SavedRun> runs) {
  std::string html;
  for (const auto& [key, title] : {std::pair("achieved_per_s", "Frames a second"),
                                   std::pair("line_percent", "Share of the line rate")}) {
    Lines lines;
    for (const SavedRun& run : runs) {
      for (const Row& row : run.RowsOf("throughput")) {
        const std::optional<double> bytes = NumberIn(row, "frame_bytes");
        std::optional<double> most = NumberIn(row, "theoretical_per_s");
        if (most && std::string_view(key) == "line_percent") most = 100;
        lines.Add(run.label, false, bytes, NumberIn(row, key));
        lines.Add(run.label + ", theoretical", true, bytes, most);
      }
    }
    html += RenderChart(AxisOf("Frame size, bytes", "frame_bytes"), AxisOf(title, key),
                        lines.Take(), kTallPx);
  }
  return html;
}

std::string PlotLossCurves(const SavedRun& run) {
  const std::vector<Row>& rows = run.RowsOf("loss");
  const bool knows_line = !rows.empty() && rows.front().contains("line_percent");
  Lines lines;
  for (const Row& row : rows) {
    // A trial that ends a moment late is a hair off its load, and one over 100% would add a tick.
    const double load = NumberIn(row, knows_line ? "line_percent" : "load_percent").value_or(0);
    lines.Add(TextIn(row, "step"), false, std::min(load, 100.0), NumberIn(row, "loss_percent"));
  }
  return RenderChart(
      AxisOf(knows_line ? "Load, of the theoretical rate" : "Load, of the tester's top rate",
             "load_percent"),
      AxisOf("Frames lost", "loss_percent"), lines.Take(), kTallPx);
}

std::string PlotOverTime(std::span<const Row> rows) {
  const auto line = [rows](const char* name, const char* key, size_t colour, bool dashed = false) {
    Line made = {name, colour, dashed};
    if (rows.size() > 1) made.longest_step = 1.5 * *NumberIn(rows[1], "time_s");
    for (const Row& row : rows) {
      if (const auto value = NumberIn(row, key))
        made.points.emplace_back(*NumberIn(row, "time_s"), *value);
    }
    return made;
  };
  const Axis time = AxisOf("Time", "time_s");
  return RenderChart(time, AxisOf("Rate", "sent_per_s"),
                     {line("sent", "sent_per_s", 6, true), line("arrived", "arrived_per_s", 0)},
                     kShortPx) +
         RenderChart(time, AxisOf("Loss", "loss_percent"),
                     {line("lost, of what was sent then", "loss_percent", 1)}, kShortPx) +
         RenderChart(time, RoundTripAxis(),
                     {line("mean", "mean_us", 2), line("longest", "max_us", 3)}, kShortPx);
}

}  // namespace skua::perf
