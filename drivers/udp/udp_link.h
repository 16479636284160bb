// The link on kernel UDP sockets: udp[:IFACE][,mtu=BYTES].
//
// With an interface, it has that interface's addresses and MTU. Without, it has all of the host's
// addresses, publishes the one that os::ChooseOwnAddress gives, and has the largest MTU of any
// interface that leads to other hosts.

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
