#include "perf/report/csv.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace skua::perf {
namespace {

// As 007, $5, (5), 1/2, Mar-1, 5 PM and TRUE do.
bool LooksLikeValue(const std::string& text) {
  static constexpr std::array kWords = {
      "january", "february", "march",    "april", "may", "june", "july", "august", "september",
      "october", "november", "december", "sept",  "am",  "pm",   "e",    "t"};
  const std::vector<std::string> words = absl::StrSplit(
      absl::AsciiStrToLower(text), absl::ByAnyChar("0123456789 .,:/+-%$()"), absl::SkipEmpty());
  if (words.size() == 1 && words[0].size() == text.size()) {
    return words[0] == "true" || words[0] == "false";
  }
  return std::ranges::all_of(words, [](const std::string& word) {
    return std::ranges::any_of(kWords, [&](std::string_view known) {
      return word == known || word == known.substr(0, 3);
    });
  });
}

// A spreadsheet takes some text for a formula, a number, a date or an error such as #N/A, even in
// quotes. An apostrophe in front keeps it text.
std::string CsvText(const std::string& text) {
  if (text.empty()) return text;
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_formula =
      first != 0 || std::string_view("=+-@#").find(text[0]) != std::string::npos;
  return absl::StrCat(is_formula || LooksLikeValue(text) ? "\"'" : "\"",
                      absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string CsvCell(const Row& row, const std::string& key) {
  const std::optional<double> number = NumberIn(row, key);
  return number ? absl::StrFormat("%.15g", *number) : CsvText(TextIn(row, key));
}

Table VerdictOf(const SavedRun& run) {
  Table table = {"verdict", {{"verdict"}, {"remark"}}};
  const char* verdict = !run.failures.empty() ? "failed"
                        : run.has_thresholds  ? "passed"
                                              : "measured";
  table.rows.push_back({{"verdict", verdict}});
  for (const auto* remarks : {&run.failures, &run.cautions, &run.departures}) {
    for (const std::string& remark : *remarks) table.rows.push_back({{"remark", remark}});
  }
  return table;
}

Table SetupOf(const SavedRun& run) {
  Table table = {"setup", {{"setting"}, {"remark"}}};
  for (const auto& [name, value] : run.settings)
    table.rows.push_back({{"setting", name}, {"remark", value}});
  return table;
}

}  // namespace

std::string RenderCsv(const std::vector<SavedRun>& runs,
                      const std::optional<Comparison>& comparison) {
  std::vector<std::pair<std::string, Table>> tables;
  for (const SavedRun& run : runs) {
    for (const char* name : {"steps", "throughput", "directions", "latency", "loss", "back_to_back",
                             "wire", "percentiles", "timeline"}) {
      if (run.tables.contains(name)) tables.emplace_back(run.label, run.tables.at(name));
    }
    tables.emplace_back(run.label, VerdictOf(run));
    tables.emplace_back(run.label, SetupOf(run));
  }
  if (comparison) tables.emplace_back(runs.back().label, comparison->table);

  std::vector<std::string> keys;
  for (const auto& [label, table] : tables) {
    for (const Column& column : table.columns) {
      if (table.HasAny(column) && std::ranges::count(keys, column.key) == 0)
        keys.push_back(column.key);
    }
  }
  std::string csv = "label,table," + absl::StrJoin(keys, ",") + "\r\n";
  for (const auto& [label, table] : tables) {
    const std::string start = CsvText(label) + "," + table.name;
    for (const Row& row : table.rows) {
      csv += start;
      for (const std::string& key : keys) absl::StrAppend(&csv, ",", CsvCell(row, key));
      csv += "\r\n";
    }
  }
  return csv;
}

}  // namespace skua::perf
