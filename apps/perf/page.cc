#include "perf/page.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/histogram.h"
#include "common/units.h"
#include "perf/chart.h"

namespace skua::perf {
namespace {

using apps::kPercentiles;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2rem; font-size: 1.2rem }
.chart { width: 100%; font-size: 13px; fill: #444 }
.grid { stroke: #e2e2e2 }
polyline { fill: none; stroke-width: 2; pointer-events: none }
.legend { list-style: none; display: flex; flex-wrap: wrap; gap: .2rem 1.5rem; padding: 0 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px }
th, td { padding: .25rem .5rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #ddd }
th:first-child, td:first-child, .remark { text-align: left }
.remark { color: #b03000; white-space: normal }
.settings { color: #555; font-size: 13px }
.settings span { display: inline-block; margin-right: 1rem }
</style>
)";

// Where p50 and p99 stand in kPercentiles.
constexpr size_t kMedianIndex = 0;
constexpr size_t kP99Index = 2;

std::string MicrosecondsText(double microseconds) {
  return apps::FormatDuration(microseconds * 1e3);
}
std::string PerSecondText(double rate) { return apps::FormatCount(rate) + "/s"; }

const Axis& RoundTripAxis() {
  static const Axis kAxis = {"Round trip", MicrosecondsText};
  return kAxis;
}

// A pair of lines for each size of each run.
std::string LoadChart(const std::vector<SavedRun>& runs) {
  std::vector<Line> lines;
  for (const SavedRun& run : runs) {
    for (const SavedStep& step : run.steps) {
      for (const size_t index : {kMedianIndex, kP99Index}) {
        // Runs with the same label join up, so a curve can be made of many files.
        const std::string name =
            absl::StrCat(run.label, ", ", step.sizes, ", ", kPercentiles[index].name);
        auto line = std::find_if(lines.begin(), lines.end(),
                                 [&](const Line& known) { return known.name == name; });
        if (line == lines.end()) {
          line = lines.insert(line, {name, lines.size() / 2, index == kP99Index});
        }
        line->points.emplace_back(step.offered_per_s, step.percentiles_us[index]);
      }
    }
  }
  return RenderChart({"Offered load", PerSecondText}, RoundTripAxis(), std::move(lines));
}

// The headline, and others spread evenly over the run, up to `most` in all.
std::set<size_t> PickSteps(const SavedRun& run, size_t most) {
  std::set<size_t> picked;
  if (run.headline < run.steps.size()) picked.insert(run.headline);
  if (run.steps.size() <= most) most = run.steps.size() + 1;
  for (size_t pick = 0; pick + 1 < most; ++pick) {
    picked.insert(pick * run.steps.size() / (most - 1));
  }
  return picked;
}

std::string PercentileChart(const std::vector<SavedRun>& runs) {
  constexpr size_t kMostLines = 7;
  std::vector<Line> lines;
  for (const SavedRun& run : runs) {
    for (const size_t index : PickSteps(run, kMostLines / runs.size())) {
      const SavedStep& step = run.steps[index];
      const std::string load = step.rate_per_s > 0 ? " at " + PerSecondText(step.rate_per_s) : "";
      Line line = {run.label + ", " + step.sizes + load, lines.size()};
      for (const auto& [percent, time_us] : step.curve) {
        line.points.emplace_back(100 / (100 - percent), time_us);
      }
      lines.push_back(std::move(line));
    }
  }
  const auto percentile = [](double one_in) {
    return absl::StrFormat("%.5g%%", 100 - 100 / one_in);
  };
  return RenderChart({"Percentile", percentile, true}, RoundTripAxis(), std::move(lines));
}

std::string RunSection(const SavedRun& run) {
  std::string html =
      absl::StrCat("<h2>", EscapeHtml(run.label), "</h2>\n<div class=\"scroll\"><table>\n",
                   "<tr><th>Size<th>Offered<th>Achieved<th>Bandwidth");
  for (const apps::NamedPercentile& percentile : kPercentiles) {
    absl::StrAppend(&html, "<th>", percentile.name);
  }
  for (const SavedStep& step : run.steps) {
    absl::StrAppend(&html, "\n<tr><td>", EscapeHtml(step.sizes), "<td>",
                    step.rate_per_s > 0 ? PerSecondText(step.offered_per_s) : "closed loop", "<td>",
                    PerSecondText(step.achieved_per_s), "<td>",
                    apps::FormatBandwidth(step.bytes_per_s));
    for (const double time_us : step.percentiles_us) {
      absl::StrAppend(&html, "<td>", step.curve.empty() ? "" : MicrosecondsText(time_us));
    }
    if (step.remarks.empty()) continue;
    absl::StrAppend(&html, "\n<tr><td><td class=\"remark\" colspan=\"10\">&uarr; ",
                    EscapeHtml(absl::StrJoin(step.remarks, "; ")));
  }
  html += "\n</table></div>\n<p class=\"settings\">";
  for (const auto& [name, value] : run.settings) {
    absl::StrAppend(&html, "<span>", EscapeHtml(name), " <b>", EscapeHtml(value), "</b></span> ");
  }
  return html + "</p>\n";
}

}  // namespace

std::string RenderPage(const std::string& title, const std::vector<SavedRun>& runs) {
  std::string html = absl::StrCat(
      kHead, "<title>", EscapeHtml(title), "</title>\n<h1>", EscapeHtml(title), "</h1>\n",
      "<p>Every time is a whole round trip, counted from when the "
      "message was due to be sent. Bandwidth counts payloads, one way.</p>\n",
      "<h2>Latency against load</h2>\n", LoadChart(runs), "<h2>Percentiles</h2>\n",
      PercentileChart(runs));
  for (const SavedRun& run : runs) html += RunSection(run);
  return html + "</html>\n";
}

}  // namespace skua::perf
