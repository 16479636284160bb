// The report: one HTML page with no script and nothing to fetch.

#ifndef SKUA_APPS_PERF_PAGE_H_
#define SKUA_APPS_PERF_PAGE_H_

#include <string>
#include <utility>
#include <vector>

namespace skua::perf {

struct SavedStep {
  std::string sizes;
  double rate_per_s = 0;  // Asked for; zero in a closed loop.
  double offered_per_s = 0;
  double achieved_per_s = 0;
  double bytes_per_s = 0;
  std::vector<double> percentiles_us;            // Those of kPercentiles.
  std::vector<std::pair<double, double>> curve;  // Percent, and microseconds.
  std::vector<std::string> remarks;
};

// A result file. Any of its text may be hostile, and is shown as text.
struct SavedRun {
  std::string label;
  size_t headline = 0;
  std::vector<std::pair<std::string, std::string>> settings;
  std::vector<SavedStep> steps;
};

std::string RenderPage(const std::string& title, const std::vector<SavedRun>& runs);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PAGE_H_
