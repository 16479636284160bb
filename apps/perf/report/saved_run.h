// A result file of any command, as tables.

#ifndef SKUA_APPS_PERF_REPORT_SAVED_RUN_H_
#define SKUA_APPS_PERF_REPORT_SAVED_RUN_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "perf/report/table.h"

namespace skua::perf {

// Every row has a "step", which names it. Any of the text may be hostile.
struct SavedRun {
  // Empty if the run has no such table.
  const std::vector<Row>& RowsOf(const std::string& table) const;

  std::string label;
  std::string command;
  std::string kind;  // Runs can be compared only if this is the same.
  bool is_search = false;
  size_t headline = 0;
  std::map<std::string, size_t> best_steps;  // Of a search, by sizes: the fastest that passed.
  bool has_thresholds = false;
  std::vector<std::string> failures;
  std::vector<std::string> cautions;
  std::vector<std::string> departures;
  std::vector<std::pair<std::string, std::string>> settings;
  std::map<std::string, Table> tables;
};

absl::StatusOr<SavedRun> ReadResult(const std::string& path);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_SAVED_RUN_H_
