// Which of a name's addresses a server is at.

#ifndef SKUA_APPS_PERF_LOCATE_H_
#define SKUA_APPS_PERF_LOCATE_H_

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "perf/transport.h"

namespace skua::perf {

// Opens a transport that can reach the address. Each is gone before the next opens.
using TransportOpener = std::function<absl::StatusOr<std::unique_ptr<Transport>>(Address)>;

// Tries them in turn, for longer each time round, until one takes a message. That opens no session.
// A sole address is not tried.
absl::StatusOr<Address> Locate(std::span<const Address> addresses, const TransportOpener& open,
                               std::chrono::nanoseconds patience);

// The same through Skua's own API, on a worker that has no other transport in use.
absl::StatusOr<Address> Locate(std::span<const Address> addresses, Worker& worker,
                               std::chrono::nanoseconds patience);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_LOCATE_H_
