// The result files of the message commands and of the server.

#ifndef SKUA_APPS_PERF_RESULT_FILE_H_
#define SKUA_APPS_PERF_RESULT_FILE_H_

#include <string>

#include "perf/responder.h"
#include "perf/tally.h"

namespace skua::perf {

// `result` has at least one step.
std::string ResultToJson(const Plan& plan, const Result& result);
std::string TotalsToJson(const Responder::Totals& totals, const Counters& counters);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_RESULT_FILE_H_
