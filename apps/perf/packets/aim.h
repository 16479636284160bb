// The part of a plan that depends on where its servers are.

#ifndef SKUA_APPS_PERF_PACKETS_AIM_H_
#define SKUA_APPS_PERF_PACKETS_AIM_H_

#include "perf/packets/plan.h"

namespace skua::perf {

// Finds each server's address. If one is IPv6, the default sizes and IMIX get its shortest frame in
// place of 64 bytes. A shorter size that the user gave rules IPv6 out.
absl::Status Aim(PacketPlan& plan, Worker& worker);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_AIM_H_
