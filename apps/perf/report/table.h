// Figures in rows and columns. The page, its plots, the CSV and the comparison all read these.

#ifndef SKUA_APPS_PERF_REPORT_TABLE_H_
#define SKUA_APPS_PERF_REPORT_TABLE_H_

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace skua::perf {

// Any text may be hostile, and is shown as text.
using Cell = std::variant<double, std::string>;
using Row = std::map<std::string, Cell>;

std::optional<double> NumberIn(const Row& row, const std::string& key);
std::string TextIn(const Row& row, const std::string& key);

// The key ends in the unit, and that decides how a number is shown.
std::string FormatFigure(const std::string& key, double value);

struct Column {
  std::string key;
  std::string title;   // If empty, it is only in the CSV.
  std::string source;  // A JSON pointer into the row's object, if that is not "/" and the key.
};

struct Table {
  bool HasAny(const Column& column) const;

  std::string name;
  std::vector<Column> columns;
  std::vector<Row> rows;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_TABLE_H_
