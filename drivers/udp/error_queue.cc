#include "udp/error_queue.h"

#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>
// It needs timespec.
#include <linux/errqueue.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>

#include "base/bytes.h"

namespace skua::udp {
namespace {

using Kind = link::Trouble::Kind;

Kind KindOfIcmp(const sock_extended_err& error) {
  if (error.ee_origin == SO_EE_ORIGIN_ICMP) {
    if (error.ee_type == ICMP_TIME_EXCEEDED) return Kind::kNoRoute;
    if (error.ee_type == ICMP_DEST_UNREACH &&
        (error.ee_code == ICMP_NET_ANO || error.ee_code == ICMP_HOST_ANO ||
         error.ee_code == ICMP_PKT_FILTERED)) {
      return Kind::kForbidden;
    }
  } else if (constexpr uint8_t kIpv6TimeExceeded = 3; error.ee_type == kIpv6TimeExceeded) {
    return Kind::kNoRoute;
  }
  switch (error.ee_errno) {
    case ECONNREFUSED:
    case ENOPROTOOPT:
      return Kind::kNoListener;
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case ENONET:
      return Kind::kNoHost;
    case ENETUNREACH:
      return Kind::kNoRoute;
    case EACCES:
      return Kind::kForbidden;
    default:
      return Kind::kNone;
  }
}

Kind KindOfSendError(int error, const Socket& socket, Address destination) {
  switch (error) {
    case ENETUNREACH:
    case EHOSTUNREACH:  // An "unreachable" route.
      return Kind::kNoRoute;
    case EINVAL:  // A "blackhole" route, or one that a loopback source cannot take.
      if (destination.port() == 0) return Kind::kNoListener;
      return socket.host.is_loopback() ? Kind::kNoRoute : Kind::kForbidden;
    case EACCES:
    case EPERM:
      return Kind::kForbidden;
    case ENETDOWN:
    case ENODEV:
      return Kind::kLinkDown;
    case EADDRNOTAVAIL:
      return Kind::kNoOwnAddress;
    default:
      return Kind::kNone;
  }
}

std::optional<sock_extended_err> FindExtendedError(msghdr& message) {
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
       item = CMSG_NXTHDR(&message, item)) {
    if ((item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_RECVERR) ||
        (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_RECVERR)) {
      return base::Load<sock_extended_err>(reinterpret_cast<const std::byte*>(CMSG_DATA(item)));
    }
  }
  return std::nullopt;
}

}  // namespace

bool ErrorQueue::MayComeByIcmp(int error) {
  constexpr std::array kErrors = {ECONNREFUSED, EHOSTUNREACH, ENETUNREACH, EMSGSIZE, EACCES,
                                  EPROTO,       ENOPROTOOPT,  EHOSTDOWN,   ENONET,   EOPNOTSUPP};
  return std::ranges::count(kErrors, error) != 0;
}

ErrorQueue::Drained ErrorQueue::Drain(const Socket& socket) {
  constexpr int kMostErrors = 1024;  // Any that are left fail the socket's next call.
  Drained drained;
  for (int i = 0; i < kMostErrors; ++i) {
    os::SocketAddress to;
    alignas(cmsghdr) std::array<std::byte, 256> control;
    char quoted = 0;
    iovec room{&quoted, 1};  // With none, qemu-user does not receive.
    msghdr message{.msg_name = &to,
                   .msg_namelen = sizeof to,
                   .msg_iov = &room,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    if (recvmsg(socket.descriptor.get(), &message, MSG_ERRQUEUE) < 0) break;
    const std::optional<sock_extended_err> error = FindExtendedError(message);
    if (!error) continue;
    if (error->ee_origin == SO_EE_ORIGIN_LOCAL) {
      // It lacks the destination's port, which only the sender knows.
      if (error->ee_errno == EMSGSIZE) drained.local_mtu = error->ee_info;
      continue;
    }
    drained.had_icmp = true;
    const Address destination = hosts_.Name(to.host(), to.port());
    if (error->ee_errno == EMSGSIZE) {
      ReportTooBig(destination, socket.port, error->ee_info);
    } else if (const Kind kind = KindOfIcmp(*error); kind != Kind::kNone) {
      Report({destination, socket.port, kind});
    }
  }
  return drained;
}

void ErrorQueue::ReportTooBig(Address destination, uint16_t port, uint32_t mtu) {
  const size_t headers = destination.is_ipv6() ? kIpv6HeaderBytes : kHeaderBytes;
  if (mtu <= headers || mtu > UINT16_MAX) return;  // An old router gives no size.
  Report({destination, port, Kind::kTooBig, static_cast<uint16_t>(mtu - headers)});
}

void ErrorQueue::ReportSendError(int error, const Socket& socket, Address destination) {
  const Kind kind = KindOfSendError(error, socket, destination);
  if (kind != Kind::kNone) Report({destination, socket.port, kind});
}

}  // namespace skua::udp
