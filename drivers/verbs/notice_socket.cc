#include "verbs/notice_socket.h"

#include <netinet/ip_icmp.h>
#include <sys/socket.h>

// This needs the types of those above.
#include <linux/errqueue.h>

#include <array>
#include <cerrno>

#include "os/address.h"
#include "os/socket.h"
#include "os/system_error.h"

namespace skua::verbs {
namespace {

link::Trouble::Kind KindOf(int error) {
  using Kind = link::Trouble::Kind;
  switch (error) {
    case ECONNREFUSED:
      return Kind::kNoListener;
    case ENETUNREACH:
      return Kind::kNoRoute;
    case EHOSTUNREACH:
    case EHOSTDOWN:
      return Kind::kNoHost;
    case EINVAL:  // A route of the type "blackhole".
    case EACCES:
    case EPERM:
      return Kind::kForbidden;
    case ENETDOWN:
      return Kind::kLinkDown;
    case EADDRNOTAVAIL:
      return Kind::kNoOwnAddress;
    default:
      return Kind::kNone;
  }
}

// IPv4 gives a filter's refusal the error of a missing host.
int ErrorOf(const sock_extended_err& report) {
  const bool filtered = report.ee_origin == SO_EE_ORIGIN_ICMP &&
                        report.ee_type == ICMP_DEST_UNREACH &&
                        (report.ee_code == ICMP_NET_ANO || report.ee_code == ICMP_HOST_ANO ||
                         report.ee_code == ICMP_PKT_FILTERED);
  return filtered ? EACCES : static_cast<int>(report.ee_errno);
}

}  // namespace

absl::StatusOr<NoticeSocket> NoticeSocket::Open(const base::IpHost& host, uint16_t port,
                                                base::HostCache& hosts,
                                                link::TroubleQueue& troubles) {
  os::Descriptor descriptor(os::OpenUdpSocket(os::FamilyOf(host)));
  if (!descriptor.valid()) return os::SystemError("open a socket", errno);
  // A new IPv6 address has its GID a second or so before it could otherwise be bound.
  if (!os::SetSocketOption(descriptor.get(), IPPROTO_IP, IP_FREEBIND, 1) ||
      !os::SetSocketOption(descriptor.get(), host.is_ipv6() ? IPPROTO_IPV6 : IPPROTO_IP,
                           host.is_ipv6() ? IPV6_RECVERR : IP_RECVERR, 1)) {
    return os::SystemError("set a socket's options", errno);
  }
  const absl::StatusOr<uint16_t> bound = os::BindSocket(descriptor.get(), host, port);
  if (!bound.ok()) return bound.status();
  return NoticeSocket(std::make_shared<os::Descriptor>(std::move(descriptor)),
                      hosts.table().Name(host, *bound), hosts, troubles);
}

void NoticeSocket::Send(const base::IpHost& host, uint16_t port, base::Bytes bytes) const {
  const os::SocketAddress target(host, port);
  const auto attempt = [&] {
    return sendto(descriptor(), bytes.data(), bytes.size(), 0, target.get(), target.size()) >= 0
               ? 0
               : errno;
  };
  int error = attempt();
  // The error of an earlier datagram, to anyone, fails the next call.
  if (error != 0 && ReadErrors()) error = attempt();
  // From the kernel itself, this is a route of the type "unreachable".
  const link::Trouble::Kind kind = KindOf(error == EHOSTUNREACH ? ENETUNREACH : error);
  if (kind != link::Trouble::Kind::kNone) {
    troubles_->Add({hosts_->Note(host, port), local_.port(), kind});
  }
}

std::optional<std::pair<size_t, Address>> NoticeSocket::Receive(base::MutableBytes bytes) const {
  os::SocketAddress source;
  socklen_t source_size = sizeof source;
  const ssize_t size =
      recvfrom(descriptor(), bytes.data(), bytes.size(), 0, source.get(), &source_size);
  if (size < 0) return std::nullopt;
  return std::pair(static_cast<size_t>(size), hosts_->Note(source.host(), source.port()));
}

bool NoticeSocket::ReadErrors() const {
  constexpr int kMostAtOnce = 64;
  int count = 0;
  for (; count < kMostAtOnce; ++count) {
    os::SocketAddress target;
    alignas(cmsghdr) std::array<std::byte, 256> control;
    msghdr message{.msg_name = target.get(),
                   .msg_namelen = sizeof target,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    if (recvmsg(descriptor(), &message, MSG_ERRQUEUE) < 0) break;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    const int wanted = local_.is_ipv6() ? IPV6_RECVERR : IP_RECVERR;
    while (header != nullptr && header->cmsg_type != wanted) header = CMSG_NXTHDR(&message, header);
    if (header == nullptr || message.msg_namelen == 0) continue;
    const link::Trouble::Kind kind = KindOf(ErrorOf(
        base::Load<sock_extended_err>(reinterpret_cast<const std::byte*>(CMSG_DATA(header)))));
    if (kind == link::Trouble::Kind::kNone) continue;
    troubles_->Add({hosts_->Note(target.host(), target.port()), local_.port(), kind});
  }
  return count != 0;
}

}  // namespace skua::verbs
