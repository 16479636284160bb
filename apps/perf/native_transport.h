// The transport on Skua's own API.

#ifndef SKUA_APPS_PERF_NATIVE_TRANSPORT_H_
#define SKUA_APPS_PERF_NATIVE_TRANSPORT_H_

#include <skua/worker.h>

#include <memory>

#include "perf/transport.h"

namespace skua::perf {

// The worker must outlive it, and is not to be polled after it. Its endpoints open as `shard`.
std::unique_ptr<Transport> OpenNativeTransport(Worker& worker, Shard shard = {});

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_NATIVE_TRANSPORT_H_
