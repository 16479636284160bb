// Turns a device string into a link.
//
// The udp driver is built in. The others are modules, loaded at first use and never unloaded,
// unless the program has linked one in (with --whole-archive). A module is sought relative to the
// binary that holds this code, installed or in a build tree, and then in the configured prefix.

#ifndef SKUA_WORKER_DRIVER_TABLE_H_
#define SKUA_WORKER_DRIVER_TABLE_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "link/link.h"

namespace skua::worker {

// Fault options wrap the link; the driver sees neither them nor key_file=, which is left to the
// caller. An error quotes `device`. Thread-safe.
absl::StatusOr<std::unique_ptr<link::Link>> OpenLink(std::string_view device,
                                                     const link::Environment& environment);

// Loads the driver for a kind of device, and opens nothing.
absl::Status LoadDriver(std::string_view kind);

}  // namespace skua::worker

#endif  // SKUA_WORKER_DRIVER_TABLE_H_
