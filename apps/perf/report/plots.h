// The report's charts, as HTML. Each is empty if the runs have nothing for it.

#ifndef SKUA_APPS_PERF_REPORT_PLOTS_H_
#define SKUA_APPS_PERF_REPORT_PLOTS_H_

#include <span>
#include <string>

#include "perf/report/saved_run.h"

namespace skua::perf {

std::string PlotLatencyAgainstLoad(std::span<const SavedRun> runs);
std::string PlotPercentiles(std::span<const SavedRun> runs);
std::string PlotThroughput(std::span<const SavedRun> runs);
std::string PlotLossCurves(const SavedRun& run);

// Rate, loss and round trip, one above the other. `rows` are one step's part of a timeline.
std::string PlotOverTime(std::span<const Row> rows);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_PLOTS_H_
