// Reads a JSON file that may be anything, within limits that keep time, memory and stack small.

#ifndef SKUA_APPS_PERF_REPORT_JSON_FILE_H_
#define SKUA_APPS_PERF_REPORT_JSON_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "perf/result_json.h"

namespace skua::perf {

absl::StatusOr<Json> ReadJsonFile(const std::string& path);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_REPORT_JSON_FILE_H_
