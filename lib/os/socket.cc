#include "os/socket.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "os/system_error.h"

namespace skua::os {

int OpenUdpSocket(Family family) {
  const int number = socket(family == Family::kIpv4 ? AF_INET : AF_INET6,
                            SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (number < 0) return number;
  // The path's MTU is left to our own probes.
  bool ready = true;
  if (family != Family::kIpv6) {
    SetSocketOption(number, IPPROTO_IP, IP_RECVTOS, 1);
    ready = SetSocketOption(number, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  }
  if (ready && family != Family::kIpv4) {
    SetSocketOption(number, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    ready = SetSocketOption(number, IPPROTO_IPV6, IPV6_V6ONLY, family == Family::kIpv6 ? 1 : 0) &&
            SetSocketOption(number, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
  }
  if (ready) return number;
  const int error = errno;
  close(number);
  errno = error;
  return -1;
}

absl::StatusOr<uint16_t> BindSocket(int socket, const base::IpHost& host, uint16_t port) {
  SocketAddress address(host, port);
  socklen_t size = address.size();
  if (bind(socket, address.get(), size) == 0 && getsockname(socket, address.get(), &size) == 0) {
    return address.port();
  }
  const int error = errno;
  const std::string wanted =
      host.is_wildcard() ? "port " + std::to_string(port) : host.ToString(port);
  if (error == EADDRINUSE && port == 0) {
    return absl::ResourceExhaustedError("no port is free; widen net.ipv4.ip_local_port_range");
  }
  if (error == EADDRINUSE) return absl::AlreadyExistsError(wanted + " is in use");
  const bool privileged = error == EACCES && port != 0 && port < IPPORT_RESERVED;
  return SystemError("bind " + wanted + (privileged ? " (it needs CAP_NET_BIND_SERVICE)" : ""),
                     error);
}

absl::StatusOr<Address> BindSocket(int socket, Address wanted) {
  const absl::StatusOr<uint16_t> port =
      BindSocket(socket, base::IpHost::FromIpv4(wanted.ipv4()), wanted.port());
  if (!port.ok()) return port.status();
  return wanted.WithPort(*port);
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
