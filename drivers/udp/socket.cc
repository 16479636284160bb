#include "udp/socket.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

namespace skua::udp {

absl::Status NoDescriptorError() {
  const int error = errno;
  return absl::ErrnoToStatus(
      error, error == EMFILE ? "cannot open a socket (raise ulimit -n)" : "cannot open a socket");
}

absl::StatusOr<Socket> Socket::Open() {
  constexpr int kBufferBytes = 4 << 20;
  link::Descriptor descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!descriptor.valid()) return NoDescriptorError();
  const auto set = [&](int level, int option, int value) {
    return setsockopt(descriptor.get(), level, option, &value, sizeof value) == 0;
  };
  // Only a privileged process may pass net.core.rmem_max and wmem_max.
  if (!set(SOL_SOCKET, SO_RCVBUFFORCE, kBufferBytes)) set(SOL_SOCKET, SO_RCVBUF, kBufferBytes);
  if (!set(SOL_SOCKET, SO_SNDBUFFORCE, kBufferBytes)) set(SOL_SOCKET, SO_SNDBUF, kBufferBytes);
  // Never fragment, and leave the path's MTU to our own probes.
  if (!set(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE)) {
    return absl::ErrnoToStatus(errno, "cannot forbid fragmentation");
  }
  // The link works without any of these.
  set(IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0);
  set(IPPROTO_IP, IP_RECVTOS, 1);
  set(SOL_SOCKET, SO_RXQ_OVFL, 1);
  set(SOL_UDP, UDP_GRO, 1);
  return Socket{.descriptor = std::move(descriptor)};
}

size_t Socket::ReceiveBufferBytes() const {
  int bytes = 0;
  socklen_t size = sizeof bytes;
  getsockopt(descriptor.get(), SOL_SOCKET, SO_RCVBUF, &bytes, &size);
  return bytes;
}

bool Socket::CanSegment() const {
  int segment = 0;
  socklen_t size = sizeof segment;
  return getsockopt(descriptor.get(), SOL_UDP, UDP_SEGMENT, &segment, &size) == 0;
}

absl::StatusOr<size_t> Socket::InterfaceMtu(const std::string& interface) const {
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  if (ioctl(descriptor.get(), SIOCGIFMTU, &request) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read the MTU of " + interface);
  }
  return request.ifr_mtu;
}

}  // namespace skua::udp
