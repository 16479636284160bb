#include "os/socket.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "os/address.h"
#include "os/system_error.h"

namespace skua::os {

int OpenUdpSocket() {
  const int number = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (number < 0) return number;
  SetSocketOption(number, IPPROTO_IP, IP_RECVTOS, 1);
  // The path's MTU is left to our own probes.
  if (SetSocketOption(number, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE)) return number;
  close(number);
  return -1;
}

absl::StatusOr<Address> BindSocket(int socket, Address wanted) {
  sockaddr_in address = ToSocketAddress(wanted);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(socket, generic, size) == 0 && getsockname(socket, generic, &size) == 0) {
    return FromSocketAddress(address);
  }
  const int error = errno;
  if (error == EADDRINUSE) return absl::AlreadyExistsError(wanted.ToString() + " is in use");
  return SystemError("bind " + wanted.ToString(), error);
}

bool SetSocketOption(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

void EnlargeSocketBuffers(int socket, int bytes) {
  const auto set = [&](int name) { return SetSocketOption(socket, SOL_SOCKET, name, bytes); };
  // Only a privileged process may pass net.core.rmem_max and wmem_max.
  if (!set(SO_RCVBUFFORCE)) set(SO_RCVBUF);
  if (!set(SO_SNDBUFFORCE)) set(SO_SNDBUF);
}

base::Count DropReasonFor(int error) {
  if (error == ENETDOWN) return base::Count::kDropLinkDown;
  if (error == ENETUNREACH || error == EHOSTUNREACH) return base::Count::kDropNoRoute;
  return base::Count::kDropLinkSend;
}

}  // namespace skua::os
