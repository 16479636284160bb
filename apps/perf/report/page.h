// The report: one HTML page with no script and nothing to fetch.

#ifndef SKUA_APPS_PERF_REPORT_PAGE_H_
#define SKUA_APPS_PERF_REPORT_PAGE_H_

#include <optional>
#include <string>
#include <vector>

#include "perf/report/comparison.h"

namespace skua::perf {

std::string RenderPage(const std::string& title, const std::vector<SavedRun>& runs,
                       const std::optional<Comparison>& comparison);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_PAGE_H_
