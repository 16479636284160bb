#include "perf/report/table.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "common/units.h"

namespace skua::perf {

std::optional<double> NumberIn(const Row& row, const std::string& key) {
  const auto cell = row.find(key);
  const double* number = cell == row.end() ? nullptr : std::get_if<double>(&cell->second);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

std::string TextIn(const Row& row, const std::string& key) {
  const auto cell = row.find(key);
  if (cell == row.end()) return "";
  const auto* text = std::get_if<std::string>(&cell->second);
  return text != nullptr ? *text : FormatFigure(key, std::get<double>(cell->second));
}

std::string FormatFigure(const std::string& key, double value) {
  if (value < 0 || value > 1e18) return absl::StrFormat("%.4g", value);
  if (key.ends_with("bits_per_s")) return apps::FormatBitRate(value);
  if (key.ends_with("bytes_per_s")) return apps::FormatBandwidth(value);
  if (key.ends_with("_per_s")) return apps::FormatRate(value);
  if (key.ends_with("_percent")) return apps::FormatShare(value / 100);
  if (key.ends_with("_us")) return value == 0 ? "0" : apps::FormatDuration(value * 1e3);
  if (key.ends_with("_s")) return value == 0 ? "0" : apps::FormatDuration(value * 1e9);
  if (key.starts_with("wire_bytes")) return apps::FormatSize(static_cast<uint64_t>(value));
  if (value >= 100 || value == std::round(value)) return absl::StrFormat("%.0f", value);
  return absl::StrFormat("%.3g", value);
}

bool Table::HasAny(const Column& column) const {
  return std::ranges::any_of(rows, [&](const Row& row) { return row.contains(column.key); });
}

}  // namespace skua::perf
