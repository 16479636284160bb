// The result files of `packets` and `rfc2544`.

#ifndef SKUA_APPS_PERF_PACKETS_RESULT_FILE_H_
#define SKUA_APPS_PERF_PACKETS_RESULT_FILE_H_

#include <string>
#include <vector>

#include "perf/packets/rfc2544.h"

namespace skua::perf {

// `trials` has at least one.
std::string PacketsToJson(const PacketPlan& plan, const std::vector<Trial>& trials);
std::string Rfc2544ToJson(const PacketPlan& plan, const Rfc2544Result& result);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_RESULT_FILE_H_
