#include "udp/socket.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "os/socket.h"
#include "os/system_error.h"

namespace skua::udp {
namespace {

// The link works without any of these.
void Tune(const Socket& socket, uint8_t service) {
  constexpr int kBufferBytes = 4 << 20;
  const int number = socket.descriptor.get();
  os::EnlargeSocketBuffers(number, kBufferBytes);
  os::SetSocketOption(number, SOL_SOCKET, SO_RXQ_OVFL, 1);
  os::SetSocketOption(number, SOL_UDP, UDP_GRO, 1);
  if (socket.Carries(/*ipv6=*/false)) {
    os::SetSocketOption(number, IPPROTO_IP, IP_TOS, service | IPTOS_ECN_ECT0);
    os::SetSocketOption(number, IPPROTO_IP, IP_RECVERR, 1);
    os::SetSocketOption(number, IPPROTO_IP, IP_MULTICAST_ALL, 0);
  }
  if (socket.Carries(/*ipv6=*/true)) {
    os::SetSocketOption(number, IPPROTO_IPV6, IPV6_TCLASS, service | IPTOS_ECN_ECT0);
    os::SetSocketOption(number, IPPROTO_IPV6, IPV6_RECVERR, 1);
    os::SetSocketOption(number, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
  }
}

// One forged broadcast would draw an answer from every listener on the network.
void DropBroadcasts(int socket) {
  std::array<sock_filter, 4> code = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_BROADCAST, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 0),
      BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
  }};
  const sock_fprog program = {code.size(), code.data()};
  setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

// The kernel has no IPv6, or a sandbox withholds it.
bool MeansNoIpv6(int error) {
  return error == EAFNOSUPPORT || error == EPROTONOSUPPORT || error == EPERM || error == EACCES;
}

}  // namespace

absl::StatusOr<Socket> Socket::Open(const base::IpHost& host, uint8_t service) {
  const bool wildcard = host.is_wildcard();
  Socket socket{.family = wildcard ? os::Family::kAny : os::FamilyOf(host),
                .host = wildcard ? base::IpHost() : host};
  socket.descriptor = os::Descriptor(os::OpenUdpSocket(socket.family));
  if (!socket.descriptor.valid() && wildcard && MeansNoIpv6(errno)) {
    socket.family = os::Family::kIpv4;
    socket.host = base::IpHost::FromIpv4(0);
    socket.descriptor = os::Descriptor(os::OpenUdpSocket(socket.family));
  }
  if (!socket.descriptor.valid()) return os::SystemError("open a socket", errno);
  Tune(socket, service);
  if (wildcard) DropBroadcasts(socket.descriptor.get());
  // The IPv6 option tells of IPv4 arrivals too.
  const bool dual = socket.family == os::Family::kAny;
  if (wildcard && !os::SetSocketOption(socket.descriptor.get(), dual ? IPPROTO_IPV6 : IPPROTO_IP,
                                       dual ? IPV6_RECVPKTINFO : IP_PKTINFO, 1)) {
    return os::SystemError("set up a socket", errno);
  }
  return socket;
}

absl::Status Socket::Bind(uint16_t wanted_port) {
  const absl::StatusOr<uint16_t> bound = os::BindSocket(descriptor.get(), host, wanted_port);
  if (bound.ok()) port = *bound;
  return bound.status();
}

absl::Status Socket::RefuseArrivals() const {
  os::SetSocketOption(descriptor.get(), IPPROTO_IP, IP_RECVERR, 0);
  if (Carries(/*ipv6=*/true)) os::SetSocketOption(descriptor.get(), IPPROTO_IPV6, IPV6_RECVERR, 0);
  sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
  const sock_fprog program = {1, &drop};
  if (setsockopt(descriptor.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0) {
    return os::SystemError("filter a socket", errno);
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> Socket::ReceiveBufferBytes() const {
  int bytes = 0;
  socklen_t size = sizeof bytes;
  if (getsockopt(descriptor.get(), SOL_SOCKET, SO_RCVBUF, &bytes, &size) != 0) {
    return os::SystemError("read the size of a socket's buffer", errno);
  }
  return bytes;
}

bool Socket::CanSegment() const {
  int segment = 0;
  socklen_t size = sizeof segment;
  return getsockopt(descriptor.get(), SOL_UDP, UDP_SEGMENT, &segment, &size) == 0;
}

uint32_t Socket::UntoldOverruns() const {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  if (getsockopt(descriptor.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size) != 0) return 0;
  return memory[SK_MEMINFO_DROPS] - overruns;
}

}  // namespace skua::udp
