// Every table of a report as one CSV file, after RFC 4180.

#ifndef SKUA_APPS_PERF_REPORT_CSV_H_
#define SKUA_APPS_PERF_REPORT_CSV_H_

#include <string>
#include <vector>

#include "perf/report/comparison.h"

namespace skua::perf {

// Each row names its run and its table, and leaves the columns of other tables empty.
std::string RenderCsv(const std::vector<SavedRun>& runs,
                      const std::optional<Comparison>& comparison);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_CSV_H_
