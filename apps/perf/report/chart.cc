#include "perf/report/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace skua::perf {
namespace {

using absl::StrAppendFormat;

// As many as a narrow screen has room for.
constexpr size_t kMostTicks = 6;
constexpr size_t kMostMarkedPoints = 48;

// Told apart with the common kinds of colour blindness.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                 "#e69f00", "#56b4e9", "#555555"};

bool CanShow(const Axis& axis, double value) {
  return value < 1e15 && (value > 1e-9 || (value == 0 && axis.kind == Axis::Kind::kLinear));
}

std::vector<double> LinearTicks(double most) {
  if (most == 0) most = 1;
  for (double decade = std::pow(10, std::floor(std::log10(most)) - 1);; decade *= 10) {
    for (const double step : {decade, 2 * decade, 2.5 * decade, 5 * decade}) {
      if (step * (kMostTicks - 1) * 1.0001 < most) continue;
      std::vector<double> ticks = {0};
      while (ticks.back() * 1.0001 < most)
        ticks.push_back(step * static_cast<double>(ticks.size()));
      return ticks;
    }
  }
}

std::vector<double> LogarithmicTicks(double least, double most, const std::vector<double>& steps) {
  std::vector<double> ticks;
  for (double decade = std::pow(10, std::floor(std::log10(least)));; decade *= 10) {
    for (const double step : steps) {
      if (decade * step <= least) ticks.clear();
      ticks.push_back(decade * step);
      if (ticks.size() > 1 && ticks.back() * 1.0001 >= most) return ticks;
    }
  }
}

// Maps values to a percentage of the way between round values that enclose them.
class Scale {
 public:
  Scale(const Axis& axis, const std::vector<double>& values)
      : linear_(axis.kind == Axis::Kind::kLinear) {
    const auto [least, most] = std::ranges::minmax(values);
    ticks_ = linear_ ? LinearTicks(most) : LogarithmicTicks(least, most, {1, 2, 5});
    if (axis.kind == Axis::Kind::kDecades || (!linear_ && ticks_.size() > kMostTicks + 1)) {
      ticks_ = LogarithmicTicks(least, most, {1});
    }
  }

  const std::vector<double>& ticks() const { return ticks_; }
  double Place(double value) const {
    if (linear_) return 100 * value / ticks_.back();
    return 100 * std::log(value / ticks_.front()) / std::log(ticks_.back() / ticks_.front());
  }

 private:
  bool linear_;
  std::vector<double> ticks_;
};

void AppendAxes(std::string& svg, const Axis& x, const Scale& across, const Axis& y,
                const Scale& up) {
  for (const double tick : across.ticks()) {
    StrAppendFormat(&svg,
                    R"(<line x1="%1$.2f%%" x2="%1$.2f%%" y2="100%%"/>)"
                    R"(<text class="x" x="%1$.2f%%" y="100%%" dy="16">%2$s</text>)",
                    across.Place(tick), x.format(tick));
  }
  for (const double tick : up.ticks()) {
    StrAppendFormat(&svg,
                    R"(<line y1="%1$.2f%%" y2="%1$.2f%%" x2="100%%"/>)"
                    R"(<text class="y" y="%1$.2f%%" dx="-6" dy="4">%2$s</text>)",
                    100 - up.Place(tick), y.format(tick));
  }
  StrAppendFormat(&svg, R"(<text class="x" x="50%%" y="100%%" dy="33">%s</text>)", x.title);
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

std::string RenderChart(const Axis& x, const Axis& y, std::vector<Line> lines, int height_px) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (Line& line : lines) {
    std::erase_if(line.points, [&](auto point) {
      return !CanShow(x, point.first) || !CanShow(y, point.second);
    });
    std::sort(line.points.begin(), line.points.end());
    for (const auto& [across, up] : line.points) {
      xs.push_back(across);
      ys.push_back(up);
    }
  }
  if (xs.empty()) return "";

  const Scale across(x, xs);
  const Scale up(y, ys);
  std::string svg =
      absl::StrFormat(R"(<figure><figcaption>%1$s</figcaption><div class="plot">)"
                      R"(<svg width="100%%" height="%2$d" role="img" aria-label="%1$s">)",
                      y.title, height_px);
  AppendAxes(svg, x, across, y, up);
  std::string legend;
  for (const Line& line : lines) {
    if (line.points.empty()) continue;
    const char* colour = kColours[line.colour % kColours.size()];
    // A line of one point has no dashes to tell it by.
    const std::string paint =
        absl::StrFormat(R"(stroke="%s" fill="%s")", colour, line.dashed ? "#fff" : colour);
    std::string path;
    std::string marks;
    double last_x = 0;
    for (const auto& [value_x, value_y] : line.points) {
      const bool joined =
          !path.empty() && (line.longest_step == 0 || value_x - last_x <= line.longest_step);
      last_x = value_x;
      StrAppendFormat(&path, "%s%.2f,%.2fh0", joined ? "L" : "M", across.Place(value_x),
                      100 - up.Place(value_y));
      if (line.points.size() > kMostMarkedPoints) continue;
      StrAppendFormat(
          &marks,
          R"(<circle cx="%.2f%%" cy="%.2f%%" r="2.5" %s><title>%s: %s, %s</title></circle>)",
          across.Place(value_x), 100 - up.Place(value_y), paint, EscapeHtml(line.name),
          x.format(value_x), y.format(value_y));
    }
    StrAppendFormat(&svg,
                    R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">)"
                    "<path d=\"%s\" %s/></svg>%s\n",
                    path, StrokeOf(line), marks);
    StrAppendFormat(&legend,
                    R"(<li><svg width="28" height="10"><path d="M0,5H28" %s/>)"
                    R"(<circle cx="14" cy="5" r="2.5" %s/></svg> %s</li>)",
                    StrokeOf(line), paint, EscapeHtml(line.name));
  }
  return svg + "</svg></div>\n<ul class=\"legend\">" + legend + "</ul></figure>\n";
}

}  // namespace skua::perf
