// What drivers have in common that send through the kernel's UDP sockets, or reserve ports by them.

#ifndef SKUA_OS_SOCKET_H_
#define SKUA_OS_SOCKET_H_

#include <skua/address.h>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "base/ip_host.h"
#include "os/address.h"

namespace skua::os {

// A non-blocking socket that never fragments and reports ECN marks. Negative, with errno set, on
// failure. One for Family::kAny is an IPv6 socket that carries IPv4 too.
int OpenUdpSocket(Family family = Family::kIpv4);

// Returns the port that the socket got. The code is kAlreadyExists if `port` is in use.
absl::StatusOr<uint16_t> BindSocket(int socket, const base::IpHost& host, uint16_t port);

// The same for IPv4. Returns the address that the socket got.
absl::StatusOr<Address> BindSocket(int socket, Address wanted);

bool SetSocketOption(int socket, int level, int name, int value);

// In both directions, as far as the kernel allows this process.
void EnlargeSocketBuffers(int socket, int bytes);

// How to count a datagram whose sending failed with `error`.
base::Count DropReasonFor(int error);

}  // namespace skua::os

#endif  // SKUA_OS_SOCKET_H_
