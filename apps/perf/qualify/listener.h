// The listening host: a responder, and the services of request.h. All of it runs on one thread.

#ifndef SKUA_APPS_PERF_QUALIFY_LISTENER_H_
#define SKUA_APPS_PERF_QUALIFY_LISTENER_H_

#include <string>

#include "perf/qualify/recorder.h"

namespace skua::perf::qualify {

// Returns when a qualification has ended, or at an interrupt.
absl::Status Listen(Worker& worker, Recorder& recorder, const std::string& address);

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_LISTENER_H_
