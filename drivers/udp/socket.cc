#include "udp/socket.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

#include "os/socket.h"
#include "os/system_error.h"

namespace skua::udp {

absl::StatusOr<Socket> Socket::Open(uint8_t service) {
  constexpr int kBufferBytes = 4 << 20;
  os::Descriptor descriptor(os::OpenUdpSocket());
  if (!descriptor.valid()) return os::SystemError("open a socket", errno);
  // The link works without any of these.
  os::EnlargeSocketBuffers(descriptor.get(), kBufferBytes);
  os::SetSocketOption(descriptor.get(), IPPROTO_IP, IP_TOS, service | IPTOS_ECN_ECT0);
  os::SetSocketOption(descriptor.get(), SOL_SOCKET, SO_RXQ_OVFL, 1);
  os::SetSocketOption(descriptor.get(), SOL_UDP, UDP_GRO, 1);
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
    return os::SystemError("read the MTU of " + interface, errno);
  }
  return request.ifr_mtu;
}

}  // namespace skua::udp
