// How a run differs from what RFC 2544 asks for.

#ifndef SKUA_APPS_PERF_PACKETS_DEPARTURES_H_
#define SKUA_APPS_PERF_PACKETS_DEPARTURES_H_

#include <string>
#include <vector>

#include "perf/packets/rfc2544.h"

namespace skua::perf {

// A sentence for each difference.
std::vector<std::string> ListDepartures(const PacketPlan& plan, const Rfc2544Result& result);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_DEPARTURES_H_
