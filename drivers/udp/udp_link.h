// The link on kernel UDP sockets: udp[:IFACE][,mtu=BYTES].
//
// With an interface, it binds only that interface's addresses. Without, it takes its own address
// and MTU from the interface of the default route, and binds any local address on request.

#ifndef SKUA_UDP_UDP_LINK_H_
#define SKUA_UDP_UDP_LINK_H_

#include <memory>

#include "absl/status/statusor.h"
#include "link/device_spec.h"
#include "link/link.h"

namespace skua::udp {

absl::StatusOr<std::unique_ptr<link::Link>> Open(const link::DeviceSpec& spec,
                                                 const link::Environment& environment);

}  // namespace skua::udp

#endif  // SKUA_UDP_UDP_LINK_H_
