// Turns a device string into a link.
//
// The udp driver is built in. The others are modules, loaded at first use and never unloaded,
// unless the program has linked one in (with --whole-archive). A module is sought relative to the
// binary that holds this code, installed or in a build tree, and then in the configured prefix.

#ifndef SKUA_WORKER_DRIVER_TABLE_H_
#define SKUA_WORKER_DRIVER_TABLE_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "link/link.h"
#include "link/local_host.h"

namespace skua::worker {

// Fault options wrap the link; the driver sees neither them nor key_file= and local=, which are
// left to the caller. An error quotes `device`. Thread-safe.
absl::StatusOr<std::unique_ptr<link::Link>> OpenLink(std::string_view device,
                                                     const link::Environment& environment);

// The same for a string that may have several rails: a link for each, in their order.
absl::StatusOr<std::vector<std::unique_ptr<link::Link>>> OpenRails(
    std::string_view device, const link::Environment& environment);

// Whether endpoints on the device use shared memory with others on this host. They never do if a
// rail is named for the sake of its link.
bool TakesNeighbours(std::string_view device);

// The system's side of that, which is built in. `descriptor` is an epoll descriptor, which it makes
// readable when it has events. The second is for Engine::AddDevice.
std::unique_ptr<link::LocalHost> OpenLocalHost(int descriptor, const LogHook& log);
uint64_t HostIdOfThisThread();

// Loads the driver for a kind of device, and opens nothing.
absl::Status LoadDriver(std::string_view kind);

}  // namespace skua::worker

#endif  // SKUA_WORKER_DRIVER_TABLE_H_
