#include "perf/report/page.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/units.h"
#include "perf/report/chart.h"
#include "perf/report/plots.h"

namespace skua::perf {
namespace {

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem }
h2 { margin-top: 2.2rem; font-size: 1.25rem; border-bottom: 1px solid #bbb }
h3 { margin: 1.5rem 0 .4rem; font-size: 1rem }
section { border-left: .35rem solid #777; background: #f5f5f5; padding: .6rem .9rem; margin: .8rem 0 }
section.passed { border-color: #007a55; background: #eef8f3 }
section.failed { border-color: #b03000; background: #fcf1ec }
section p, section ul { margin: .3rem 0 }
ul { padding-left: 1.2rem }
figure { margin: .8rem 0; break-inside: avoid }
figcaption, .legend, .note, .settings { font-size: 13px; color: #555 }
.plot { padding: .7rem 1.6rem 2.3rem 4.2rem }
svg { overflow: visible; font-size: 12px; fill: #444 }
.plot > svg { display: block }
line { stroke: #e2e2e2 }
.x { text-anchor: middle }
.y { text-anchor: end }
path { fill: none; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round;
       vector-effect: non-scaling-stroke }
.legend { list-style: none; display: flex; flex-wrap: wrap; gap: .1rem 1.5rem; padding: 0; margin: 0 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .45rem; text-align: right; border-bottom: 1px solid #ddd }
th { vertical-align: bottom; overflow-wrap: normal }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0; background: #fff }
.regressed td { color: #b03000; font-weight: 600 }
summary { cursor: pointer; margin: .3rem 0 }
.settings span { display: inline-block; margin-right: 1rem }
@media (max-width: 30rem) {
  svg { font-size: 10px }
  .plot { padding-left: 3.4rem }
  table, tbody { display: block }
  tr { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); padding: .3rem 0;
       border-bottom: 1px solid #ddd }
  tr:first-child, td:empty { display: none }
  td { text-align: left; white-space: normal; border: 0 }
  td:first-child { grid-column: 1 / -1; position: static; font-weight: 600 }
  td[data-title]::before { content: attr(data-title); display: block; font-size: 12px; color: #555 }
}
</style>
)";

std::string CellText(const Row& row, const std::string& key) {
  const std::optional<double> number = NumberIn(row, key);
  if (number && key == "change_percent") return absl::StrFormat("%+.1f%%", *number);
  if (number && row.contains("unit")) return FormatFigure(TextIn(row, "unit"), *number);
  return EscapeHtml(TextIn(row, key));
}

std::string TableHtml(const Table& table) {
  if (table.rows.empty()) return "";
  std::vector<Column> columns = table.columns;
  std::erase_if(
      columns, [&](const Column& column) { return column.title.empty() || !table.HasAny(column); });
  std::string html = "<div class=\"scroll\"><table>\n<tr>";
  for (const Column& column : columns) html += "<th>" + EscapeHtml(column.title);
  for (const Row& row : table.rows) {
    html += TextIn(row, "verdict") == "regressed" ? "\n<tr class=\"regressed\">" : "\n<tr>";
    // A narrow screen has no row of titles, and shows each above its figure.
    for (const Column& column : columns) {
      html += &column == &columns.front() ? "<td>"
                                          : "<td data-title=\"" + EscapeHtml(column.title) + "\">";
      html += CellText(row, column.key) + "</td>";
    }
  }
  return html + "\n</table></div>\n";
}

std::string ListHtml(const std::vector<std::string>& items) {
  std::string html;
  for (const std::string& item : items) html += "<li>" + EscapeHtml(item) + "\n";
  return html.empty() ? "" : "<ul>\n" + html + "</ul>\n";
}

// Nothing, if there is no body.
std::string Headed(const char* tag, const std::string& heading, const std::string& body) {
  return body.empty() ? ""
                      : absl::StrCat("<", tag, ">", EscapeHtml(heading), "</", tag, ">\n", body);
}

std::string VerdictHtml(const std::string& subject, const std::vector<std::string>& failures,
                        bool judged, const std::string& more) {
  const auto [style, verdict] = !failures.empty() ? std::pair("failed", "Failed")
                                : judged          ? std::pair("passed", "Passed")
                                                  : std::pair("", "Measured, with no threshold");
  return absl::StrCat("<section class=\"", style, "\"><p><b>", verdict, ":</b> ",
                      EscapeHtml(subject), "</p>\n", ListHtml(failures), more, "</section>\n");
}

// The figures that a reader looks for first.
std::string HeadlineHtml(const SavedRun& run) {
  std::vector<std::string> parts;
  for (const Row& row : run.RowsOf("throughput")) {
    parts.push_back(absl::StrCat(parts.empty() ? "Throughput " : "", TextIn(row, "achieved_per_s"),
                                 " at ", TextIn(row, "step")));
  }
  if (const std::vector<Row>& steps = run.RowsOf("steps"); run.headline < steps.size()) {
    const Row& row = steps[run.headline];
    parts.push_back(TextIn(row, "step") + ": achieved " + TextIn(row, "achieved_per_s"));
    if (row.contains("loss_percent")) parts.push_back("loss " + TextIn(row, "loss_percent"));
    for (const Row& times : run.RowsOf("latency")) {
      if (times.at("step") == row.at("step")) parts.push_back("p99 " + TextIn(times, "p99_us"));
    }
  }
  return "<p>" + EscapeHtml(absl::StrJoin(parts, ", ")) + "</p>\n";
}

// In words, with the unit that ends its key moved to the value.
std::string SettingHtml(const std::string& key, std::string value) {
  static const std::map<std::string, std::string> kNames = {
      {"flows", "source ports"}, {"total_flows", "flows"}, {"line_bits_per_s", "line rate"}};
  std::string name = key;
  for (const std::string_view unit : {"_bits_per_s", "_per_s", "_percent", "_us", "_s"}) {
    if (!key.ends_with(unit)) continue;
    name.resize(key.size() - unit.size());
    std::vector<std::string> items = absl::StrSplit(value, ", ");
    for (std::string& item : items) {
      double number = 0;
      if (absl::SimpleAtod(item, &number) && number >= 0) item = FormatFigure(key, number);
    }
    value = absl::StrJoin(items, ", ");
    break;
  }
  name = kNames.contains(key) ? kNames.at(key) : absl::StrReplaceAll(name, {{"_", " "}});
  return absl::StrCat("<span>", EscapeHtml(name), " <b>", EscapeHtml(value), "</b></span> ");
}

std::string RunVerdict(const SavedRun& run) {
  std::string more = HeadlineHtml(run) + ListHtml(run.cautions) + "<p class=\"settings\">";
  for (const auto& [name, value] : run.settings) more += SettingHtml(name, value);
  more += "</p>\n";
  if (!run.departures.empty()) {
    absl::StrAppend(&more, "<details open><summary>Departures from RFC 2544</summary>",
                    ListHtml(run.departures), "</details>\n");
  }
  return VerdictHtml(run.label, run.failures, run.has_thresholds, more);
}

// Those of the headline and of steps that failed are open, and the others are a click away.
std::string OverTimeHtml(const SavedRun& run) {
  const std::vector<Row>& rows = run.RowsOf("timeline");
  std::set<std::string> failed;
  for (const std::string& failure : run.failures)
    failed.insert(failure.substr(0, failure.find(": ")));
  std::string html;
  size_t index = 0;
  for (auto first = rows.begin(); first != rows.end(); ++index) {
    const std::string step = TextIn(*first, "step");
    const auto end = std::find_if(first, rows.end(),
                                  [&](const Row& row) { return TextIn(row, "step") != step; });
    const bool open = index == run.headline || failed.contains(step);
    absl::StrAppend(&html, open ? "<details open>" : "<details>", "<summary>", EscapeHtml(step),
                    "</summary>\n", PlotOverTime({first, end}), "</details>\n");
    first = end;
  }
  return html;
}

std::string RunHtml(const SavedRun& run) {
  const bool is_rfc = run.command == "rfc2544";
  const auto table = [&run](const char* name) {
    return run.tables.contains(name) ? TableHtml(run.tables.at(name)) : "";
  };
  const char* note =
      is_rfc || run.command == "packets"
          ? "Frames are UDP in IPv4, and their sizes include the FCS. Bits on the line include the "
            "preamble and the gap. A round trip counts from when its frame was sent."
          : "A round trip counts from when its message was due to be sent. Bandwidth counts "
            "payloads, one way.";
  return Headed(
      "h2", run.label,
      absl::StrCat(
          "<p class=\"note\">", note, "</p>\n", table("steps"),
          Headed("h3", "Throughput", table("throughput")),
          Headed("h3", "Each direction", table("directions")),
          Headed("h3", is_rfc ? "Round trip at the throughput" : "Round trip", table("latency")),
          Headed("h3", "Frame loss", PlotLossCurves(run) + table("loss")),
          Headed("h3", "Back-to-back frames", table("back_to_back")),
          Headed("h3", "On the wire", table("wire")),
          Headed("h3", is_rfc ? "Over time, at the throughput" : "Over time", OverTimeHtml(run))));
}

}  // namespace

std::string RenderPage(const std::string& title, const std::vector<SavedRun>& runs,
                       const std::optional<Comparison>& comparison) {
  std::string html = absl::StrCat(kHead, "<title>", EscapeHtml(title), "</title>\n<h1>",
                                  EscapeHtml(title), "</h1>\n");
  if (comparison && comparison->limit) {
    html += VerdictHtml(
        absl::StrCat(runs.back().label, " against ", runs.front().label,
                     ", allowing a regression of ", apps::FormatShare(comparison->limit->share)),
        comparison->failures, true, "");
  }
  for (const SavedRun& run : runs) html += RunVerdict(run);
  if (comparison) html += Headed("h2", "Comparison", TableHtml(comparison->table));
  html += Headed("h2", "Throughput", PlotThroughput(runs));
  html += Headed("h2", "Latency against load", PlotLatencyAgainstLoad(runs));
  for (const SavedRun& run : runs) html += RunHtml(run);
  return html + Headed("h2", "Percentiles", PlotPercentiles(runs)) + "</html>\n";
}

}  // namespace skua::perf
