// A line chart as inline SVG, with a legend below it. It stretches to the page's width, and its
// text keeps its size.

#ifndef SKUA_APPS_PERF_REPORT_CHART_H_
#define SKUA_APPS_PERF_REPORT_CHART_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace skua::perf {

std::string EscapeHtml(const std::string& text);

struct Axis {
  enum class Kind : uint8_t { kLinear, kLogarithmic, kDecades };

  std::string title;
  std::function<std::string(double)> format;
  Kind kind = Kind::kLinear;  // A linear one starts at zero.
};

struct Line {
  std::string name;
  size_t colour = 0;
  bool dashed = false;
  std::vector<std::pair<double, double>> points;  // Any that an axis cannot show are left out.
  double longest_step = 0;  // If set, points that are further apart across are not joined.
};

// Empty if there is no point to show.
std::string RenderChart(const Axis& x, const Axis& y, std::vector<Line> lines, int height_px);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_CHART_H_
