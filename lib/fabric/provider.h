// The provider as libfabric sees it, and how it speaks to the user.

#ifndef SKUA_FABRIC_PROVIDER_H_
#define SKUA_FABRIC_PROVIDER_H_

#include <rdma/providers/fi_prov.h>
#include <skua/log.h>

#include <string_view>

#include "absl/status/status.h"

namespace skua::fabric {

// fi_prov_ini fills in its calls.
fi_provider& Provider();

// Goes to libfabric's log, which is silent by default.
void Log(LogLevel level, std::string_view text);

// Goes there if it shows warnings, and otherwise to the standard error.
void Tell(std::string_view text);

// Logs a worker's line, but tells its warnings about keys.
void LogForWorker(LogLevel level, std::string_view text);

// Tells the user why an open failed, whatever the log level, and returns the negative error code.
int Complain(const absl::Status& status);

// The same for std::bad_alloc. It allocates nothing.
int ComplainOfMemory();

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_PROVIDER_H_
