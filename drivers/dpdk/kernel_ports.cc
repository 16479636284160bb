#include "dpdk/kernel_ports.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
// It needs timespec.
#include <linux/errqueue.h>

#include <array>
#include <cerrno>
#include <span>
#include <utility>

#include "net/icmp.h"
#include "net/udp6_frame.h"
#include "os/address.h"
#include "os/socket.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

constexpr base::Duration kIdleSocketPeriod = std::chrono::microseconds(200);
constexpr base::Duration kSocketsStayBusyFor = std::chrono::milliseconds(1);
constexpr size_t kSocketBurst = 32;

struct TrafficClassMessage {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> bytes{};
};

// Drops what our tap has seen too: see tap_filter.cc.
bool DropTappedDatagrams(const Descriptor& socket, const Traits& traits, bool ipv6) {
  constexpr auto kInterfaceIndex = static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_IFINDEX);
  constexpr sock_filter kLoadLabel =
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_NET_OFF));
  constexpr sock_filter kLoadChecksum =
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(net::UdpHeader, checksum));
  std::array<sock_filter, 7> program = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kInterfaceIndex),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(traits.kernel_interface), 0, 4),
      ipv6 ? kLoadLabel : kLoadChecksum,
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, net::Ipv6Header::kLabelMask),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ipv6 ? net::kRawFlowLabel : 0, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 0),
      BPF_STMT(BPF_RET | BPF_K, ~0U),
  }};
  const sock_fprog filter{program.size(), program.data()};
  return setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

link::Trouble::Kind KindOfSendError(int error) {
  switch (error) {
    case ENETUNREACH:
    case EHOSTUNREACH:
      return link::Trouble::Kind::kNoRoute;
    case EINVAL:  // A "blackhole" route.
    case EACCES:
    case EPERM:
      return link::Trouble::Kind::kForbidden;
    case ENETDOWN:
      return link::Trouble::Kind::kLinkDown;
    case EADDRNOTAVAIL:
      return link::Trouble::Kind::kNoOwnAddress;
    default:
      return link::Trouble::Kind::kNone;
  }
}

}  // namespace

KernelPorts::KernelPorts(Device& device, Seat seat, link::TroubleQueue& troubles,
                         const link::Environment& environment)
    : device_(device),
      seat_(seat),
      handoff_(device.demux().handoff(seat)),
      troubles_(troubles),
      counters_(environment.counters),
      hosts_(environment.hosts),
      scratch_(kSocketBurst * device.traits().packet_room()) {}

absl::Status KernelPorts::Open(const base::IpHost& host, uint16_t port) {
  absl::StatusOr<Descriptor> bound = Bind(host, port);
  return bound.ok() ? Add(host, port, *std::move(bound)) : bound.status();
}

absl::Status KernelPorts::OpenCopy(const base::IpHost& host, uint16_t port,
                                   const Descriptor& bound) {
  Descriptor copy(fcntl(bound.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return os::SystemError("open a kernel socket", errno);
  return Add(host, port, std::move(copy));
}

absl::StatusOr<Descriptor> KernelPorts::Bind(const base::IpHost& host, uint16_t port) const {
  const Traits& traits = device_.traits();
  Descriptor socket(os::OpenUdpSocket(os::FamilyOf(host)));
  const int number = socket.get();
  const bool ipv6 = host.is_ipv6();
  if (number < 0 || (traits.taps && !DropTappedDatagrams(socket, traits, ipv6)) ||
      !os::SetSocketOption(number, ipv6 ? SOL_IPV6 : SOL_IP, ipv6 ? IPV6_RECVERR : IP_RECVERR, 1)) {
    return os::SystemError("open a kernel socket", errno);
  }
  os::EnlargeSocketBuffers(number, static_cast<int>(2 * traits.receive_capacity_bytes));
  if (const auto bound = os::BindSocket(number, host, port); !bound.ok()) return bound.status();
  return socket;
}

absl::Status KernelPorts::Add(const base::IpHost& host, uint16_t port, Descriptor bound) {
  if (!epoll_.valid()) epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_.valid()) return os::SystemError("watch kernel sockets", errno);
  const int number = bound.get();
  auto socket = std::make_unique<Socket>(Socket{host, port, std::move(bound)});
  epoll_event event{.events = EPOLLIN, .data = {.ptr = socket.get()}};
  sockets_[{host, port}] = std::move(socket);
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, number, &event) == 0 && handoff_.Watch(number)) {
    return absl::OkStatus();
  }
  const int error = errno;
  Close(host, port);
  return os::SystemError("watch a kernel socket", error);
}

void KernelPorts::Close(const base::IpHost& host, uint16_t port) {
  const auto socket = sockets_.find(std::pair(host, port));
  if (socket == sockets_.end()) return;
  handoff_.Unwatch(socket->second->descriptor.get());
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket->second->descriptor.get(), nullptr);
  sockets_.erase(socket);
}

void KernelPorts::Send(const base::IpHost& source, const link::Outgoing& frame, base::Time now) {
  const auto found = sockets_.find(std::pair(source, frame.source_port));
  if (found == sockets_.end()) return counters_.Add(base::Count::kDropNoPort);
  const Socket& socket = *found->second;
  const bool ipv6 = source.is_ipv6();
  base::IpHost host = hosts_.Find(frame.destination).value_or(base::IpHost());
  // Other links on this machine listen on the interface's addresses, not on loopback.
  if (host.is_loopback() && (ipv6 || host.ipv4() == net::kLocalhost)) host = source;
  if (host.scope() == 0) {
    host = base::IpHost::FromIpv6(&host.octets(), device_.traits().interface.scope);
  }
  os::SocketAddress destination(host, frame.destination.port());
  std::array<iovec, 2> parts = {{{frame.buffer.data, frame.size},
                                 {const_cast<std::byte*>(frame.tail.data()), frame.tail.size()}}};
  TrafficClassMessage control;
  base::Store(control.bytes.data(), cmsghdr{CMSG_LEN(sizeof(int)), ipv6 ? SOL_IPV6 : SOL_IP,
                                            ipv6 ? IPV6_TCLASS : IP_TOS});
  base::Store(&control.bytes[CMSG_LEN(0)], frame.mark.DscpOr(device_.traits().interface.dscp)
                                                   << 2U |
                                               (frame.ecn_capable ? net::kEcnCapable : 0U));
  const msghdr message{destination.get(), destination.size(),   parts.data(),
                       parts.size(),      control.bytes.data(), control.bytes.size()};
  // An ICMP error about an earlier datagram fails one call.
  for (int attempts_left = 2; sendmsg(socket.descriptor.get(), &message, 0) < 0; --attempts_left) {
    const int error = errno;
    if (ReadErrors(socket, frame.destination) && attempts_left > 0) continue;
    counters_.Add(os::DropReasonFor(error));
    if (const auto kind = KindOfSendError(error); kind != link::Trouble::Kind::kNone) {
      troubles_.Add({frame.destination, frame.source_port, kind});
    }
    break;
  }
  busy_until_ = now + kSocketsStayBusyFor;
  PollSoon();
}

bool KernelPorts::ReadErrors(const Socket& socket, Address last_destination) {
  constexpr int kMostErrors = 1024;  // Any that are left keep the socket ready.
  const bool ipv6 = socket.host.is_ipv6();
  bool had_icmp = false;
  for (int i = 0; i < kMostErrors; ++i) {
    os::SocketAddress to;
    alignas(cmsghdr) std::array<std::byte, 256> control;
    msghdr message{&to, sizeof to, nullptr, 0, control.data(), control.size()};
    if (recvmsg(socket.descriptor.get(), &message, MSG_ERRQUEUE) < 0) break;
    cmsghdr* item = CMSG_FIRSTHDR(&message);
    while (item != nullptr && item->cmsg_type != (ipv6 ? IPV6_RECVERR : IP_RECVERR)) {
      item = CMSG_NXTHDR(&message, item);
    }
    if (item == nullptr) continue;
    const auto error = base::Load<sock_extended_err>(reinterpret_cast<std::byte*>(CMSG_DATA(item)));
    const bool is_local = error.ee_origin == SO_EE_ORIGIN_LOCAL;
    had_icmp |= !is_local;
    const link::Trouble::Kind kind = error.ee_errno == EMSGSIZE ? link::Trouble::Kind::kTooBig
                                     : is_local
                                         ? link::Trouble::Kind::kNone
                                         : net::KindOfError(ipv6, error.ee_type, error.ee_code);
    if (kind == link::Trouble::Kind::kNone) continue;
    // The kernel's own refusal lacks the destination's port.
    troubles_.Add(
        {is_local ? last_destination : hosts_.table().Name(to.host(), to.port()), socket.port, kind,
         kind == link::Trouble::Kind::kTooBig ? net::DatagramBytesForMtu(ipv6, error.ee_info)
                                              : uint16_t{0}});
  }
  return had_icmp;
}

void KernelPorts::ReadSockets(base::Time now) {
  // Until the link has caught up, the kernel's buffers are the better place to wait.
  if (!handoff_.empty()) return;
  std::array<epoll_event, 4> ready;
  const int count = epoll_.valid() ? epoll_wait(epoll_.get(), ready.data(), ready.size(), 0) : 0;
  for (int i = 0; i < count; ++i) {
    const Socket& socket = *static_cast<const Socket*>(ready[i].data.ptr);
    if ((ready[i].events & EPOLLERR) != 0) ReadErrors(socket, {});
    Read(socket);
  }
  if (count > 0) busy_until_ = now + kSocketsStayBusyFor;
  poll_at_ = now < busy_until_ ? now : now + kIdleSocketPeriod;
}

void KernelPorts::Read(const Socket& socket) {
  const size_t stride = scratch_.size() / kSocketBurst;
  std::array<os::SocketAddress, kSocketBurst> sources;
  std::array<iovec, kSocketBurst> rooms;
  std::array<TrafficClassMessage, kSocketBurst> controls;
  std::array<mmsghdr, kSocketBurst> messages;
  for (size_t i = 0; i < kSocketBurst; ++i) {
    rooms[i] = {&scratch_[i * stride], stride - net::kIpv4AndUdpBytes};
    messages[i] = {{&sources[i], sizeof(os::SocketAddress), &rooms[i], 1, controls[i].bytes.data(),
                    controls[i].bytes.size()}};
  }
  const int count = recvmmsg(socket.descriptor.get(), messages.data(), kSocketBurst, 0, nullptr);
  for (size_t i = 0; std::cmp_less(i, count); ++i) {
    if ((messages[i].msg_hdr.msg_flags & MSG_TRUNC) != 0) {
      counters_.Add(base::Count::kDropBadFrame);
      continue;
    }
    const auto traffic_class = base::Load<uint8_t>(&controls[i].bytes[CMSG_LEN(0)]);
    device_.demux().Deliver(
        seat_,
        {.payload = {&scratch_[i * stride], messages[i].msg_len},
         .source = sources[i].host(),
         .destination = socket.host,
         .source_port = sources[i].port(),
         .port = socket.port,
         .congestion_mark = (traffic_class & net::kEcnCongested) == net::kEcnCongested},
        {}, counters_);
  }
}

}  // namespace skua::dpdk
