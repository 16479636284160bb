// A line chart with logarithmic axes, as inline SVG with a legend below it.

#ifndef SKUA_APPS_PERF_CHART_H_
#define SKUA_APPS_PERF_CHART_H_

#include <string>
#include <utility>
#include <vector>

namespace skua::perf {

std::string EscapeHtml(const std::string& text);

struct Axis {
  std::string title;
  std::string (*format)(double value);
  bool decades_only = false;
};

struct Line {
  std::string name;
  size_t colour = 0;
  bool dashed = false;
  std::vector<std::pair<double, double>> points;  // Any that are not positive are left out.
};

std::string RenderChart(const Axis& x, const Axis& y, std::vector<Line> lines);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_CHART_H_
