// Flows of 2 MB on a simulated fat tree of 128 hosts, on one path and sprayed. Prints one table,
// the same on every machine; or the rows named: lone, permutation, slowed, incast.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <vector>

#include "cluster/tree_traffic.h"
#include "link/link.h"

namespace skua::test {
namespace {

using Pattern = TreePlan::Pattern;

struct Scenario {
  const char* name;
  Pattern pattern;
  size_t slowed_links = 0;
};

// A seed draws the permutation, the switches' hashes and the marks.
constexpr uint64_t kSeeds = 7;

double Microseconds(base::Duration time) { return static_cast<double>(time.count()) / 1000; }

TreeResult Run(const Scenario& scenario, size_t paths, uint64_t seed) {
  return RunOnTree({.pattern = scenario.pattern,
                    .link = {.receive_capacity_bytes = size_t{2} << 20U, .paths = paths},
                    .slowed_links = scenario.slowed_links,
                    .seed = seed,
                    .checks_invariants = false});
}

// Shows the seed whose last finish is the median, and the range of all.
void Report(const Scenario& scenario, size_t paths, double lone_us) {
  std::vector<TreeResult> results;
  uint64_t failures = 0;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    failures += results.emplace_back(Run(scenario, paths, seed)).failures;
  }
  std::ranges::sort(results, {}, &TreeResult::last_finish);
  const TreeResult& median = results[kSeeds / 2];
  const double last_us = Microseconds(median.last_finish);
  std::printf("%-12s %5zu %8.0f %8.0f %8.0f %9.2fx %9.0f %5.1f%% %6.2f%% %6.1f%% %6lu %8lu\n",
              scenario.name, paths, last_us, Microseconds(results.front().last_finish),
              Microseconds(results.back().last_finish), last_us / lone_us,
              Microseconds(median.median_finish), 100 * median.utilisation, 100 * median.resent,
              100 * median.marked, median.drops, failures);
  std::fflush(stdout);
}

void ReportAll(const std::vector<std::string_view>& names) {
  const Scenario lone = {"lone", Pattern::kLone};
  // The quicker of the two, so that a slow start of spraying cannot flatter its ratios.
  const double lone_us = Microseconds(
      std::min(Run(lone, 1, 1).last_finish, Run(lone, link::kMaxPaths, 1).last_finish));
  std::printf("%-12s %5s %8s %8s %8s %10s %9s %6s %7s %7s %6s %8s\n", "scenario", "paths",
              "last us", "best", "worst", "over lone", "median us", "link", "resent", "marked",
              "drops", "failures");
  for (const Scenario& scenario : {lone,
                                   {"permutation", Pattern::kPermutation},
                                   {"slowed", Pattern::kPermutation, 8},
                                   {"incast", Pattern::kIncast}}) {
    if (!names.empty() && std::ranges::find(names, scenario.name) == names.end()) continue;
    for (const size_t paths : {size_t{1}, link::kMaxPaths}) Report(scenario, paths, lone_us);
  }
}

}  // namespace
}  // namespace skua::test

int main(int count, char** arguments) { skua::test::ReportAll({arguments + 1, arguments + count}); }
