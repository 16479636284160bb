#include "perf/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace skua::perf {
namespace {

using absl::StrAppendFormat;

constexpr double kLeft = 80;
constexpr double kRight = 860;
constexpr double kTop = 15;
constexpr double kBottom = 350;

// Told apart with the common kinds of colour blindness.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                 "#e69f00", "#56b4e9", "#555555"};

// Maps values to pixels, between round values that enclose them.
class Scale {
 public:
  Scale(const Axis& axis, const std::vector<double>& values, double from, double to)
      : from_(from), to_(to) {
    const auto [least, most] = std::minmax_element(values.begin(), values.end());
    const bool sparse = axis.decades_only || *most / *least > 1000;
    for (double decade = std::pow(10, std::floor(std::log10(*least)));; decade *= 10) {
      for (const double step : sparse ? std::vector{1.0} : std::vector{1.0, 2.0, 5.0}) {
        if (decade * step <= *least) ticks_.clear();
        ticks_.push_back(decade * step);
        if (ticks_.size() > 1 && ticks_.back() * 1.0001 >= *most) return;
      }
    }
  }

  const std::vector<double>& ticks() const { return ticks_; }
  double Place(double value) const {
    return from_ + (to_ - from_) * std::log(value / ticks_.front()) /
                       std::log(ticks_.back() / ticks_.front());
  }

 private:
  double from_;
  double to_;
  std::vector<double> ticks_;
};

void AppendAxes(std::string& svg, const Axis& x, const Scale& across, const Axis& y,
                const Scale& up) {
  for (const double tick : across.ticks()) {
    StrAppendFormat(&svg, R"(<path class="grid" d="M%.1f %g V%g"/>)", across.Place(tick), kTop,
                    kBottom);
    StrAppendFormat(&svg, R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                    across.Place(tick), kBottom + 18, x.format(tick));
  }
  for (const double tick : up.ticks()) {
    StrAppendFormat(&svg, R"(<path class="grid" d="M%g %.1f H%g"/>)", kLeft, up.Place(tick),
                    kRight);
    StrAppendFormat(&svg, R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)", kLeft - 8,
                    up.Place(tick) + 4, y.format(tick));
  }
  StrAppendFormat(&svg, R"(<text x="%g" y="%g" text-anchor="middle">%s</text>)",
                  (kLeft + kRight) / 2, kBottom + 42, x.title);
  StrAppendFormat(
      &svg,
      R"svg(<text transform="translate(14 %g) rotate(-90)" text-anchor="middle">%s</text>)svg",
      (kTop + kBottom) / 2, y.title);
}

std::string StrokeOf(const Line& line) {
  return absl::StrFormat(R"(stroke="%s" stroke-dasharray="%s")",
                         kColours[line.colour % kColours.size()], line.dashed ? "6 4" : "none");
}

}  // namespace

std::string EscapeHtml(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string RenderChart(const Axis& x, const Axis& y, std::vector<Line> lines) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (Line& line : lines) {
    const auto plottable = [](double value) { return value > 1e-9 && value < 1e15; };
    std::erase_if(line.points,
                  [&](auto point) { return !plottable(point.first) || !plottable(point.second); });
    std::sort(line.points.begin(), line.points.end());
    for (const auto& [across, up] : line.points) {
      xs.push_back(across);
      ys.push_back(up);
    }
  }
  if (xs.empty()) return "<p>No message was answered.</p>\n";

  const Scale across(x, xs, kLeft, kRight);
  const Scale up(y, ys, kBottom, kTop);
  std::string svg = R"(<svg class="chart" viewBox="0 0 900 400" role="img">)";
  AppendAxes(svg, x, across, y, up);
  std::string legend;
  for (const Line& line : lines) {
    const char* colour = kColours[line.colour % kColours.size()];
    // A line of one point has no dashes to tell it by.
    const std::string paint =
        absl::StrFormat(R"(stroke="%s" fill="%s")", colour, line.dashed ? "#fff" : colour);
    std::string path;
    for (const auto& [value_x, value_y] : line.points) {
      StrAppendFormat(&path, "%.1f,%.1f ", across.Place(value_x), up.Place(value_y));
      StrAppendFormat(
          &svg, R"(<circle cx="%.1f" cy="%.1f" r="2.5" %s><title>%s: %s, %s</title></circle>)",
          across.Place(value_x), up.Place(value_y), paint, EscapeHtml(line.name), x.format(value_x),
          y.format(value_y));
    }
    StrAppendFormat(&svg, "<polyline points=\"%s\" %s/>\n", path, StrokeOf(line));
    StrAppendFormat(&legend,
                    R"(<li><svg width="28" height="10"><polyline points="0,5 28,5" %s/>)"
                    R"(<circle cx="14" cy="5" r="2.5" %s/></svg> %s</li>)",
                    StrokeOf(line), paint, EscapeHtml(line.name));
  }
  return svg + "</svg>\n<ul class=\"legend\">" + legend + "</ul>\n";
}

}  // namespace skua::perf
