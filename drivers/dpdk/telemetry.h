// Skua's statistics as commands of DPDK's telemetry: /skua/workers, /skua/worker,ID and
// /skua/peers,ID. They are served wherever the EAL runs its telemetry thread.

#ifndef SKUA_DRIVERS_DPDK_TELEMETRY_H_
#define SKUA_DRIVERS_DPDK_TELEMETRY_H_

#include "link/statistics.h"

namespace skua::dpdk {

// Only the first call with a source has an effect. Thread-safe.
void OfferTelemetry(link::StatisticsSource source);

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_TELEMETRY_H_
