#include "dpdk/kernel_ports.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <span>
#include <utility>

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

// Drops what our tap has seen too: see the filter in packet_device.cc.
bool DropTappedDatagrams(const Descriptor& socket, const Traits& traits) {
  constexpr auto kInterfaceIndex = static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_IFINDEX);
  std::array<sock_filter, 6> program = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kInterfaceIndex),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(traits.kernel_interface), 0, 3),
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(net::UdpHeader, checksum)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 0),
      BPF_STMT(BPF_RET | BPF_K, ~0U),
  }};
  const sock_fprog filter{program.size(), program.data()};
  return setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

}  // namespace

KernelPorts::KernelPorts(Device& device, Seat seat, base::Counters& counters)
    : device_(device),
      seat_(seat),
      handoff_(device.demux().handoff(seat)),
      counters_(counters),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      scratch_(kSocketBurst * device.traits().interface.mtu) {}

absl::Status KernelPorts::Open(uint16_t port) {
  const Traits& traits = device_.traits();
  Descriptor socket(os::OpenUdpSocket());
  epoll_event event{.events = EPOLLIN, .data = {.u32 = port}};
  if (!socket.valid() || (traits.taps && !DropTappedDatagrams(socket, traits)) ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0) {
    return os::SystemError("open a kernel socket", errno);
  }
  os::EnlargeSocketBuffers(socket.get(), static_cast<int>(2 * traits.receive_capacity_bytes));

  const absl::StatusOr<Address> bound =
      os::BindSocket(socket.get(), Address::FromIpv4(traits.interface.host, port));
  if (!bound.ok()) return bound.status();
  handoff_.Watch(socket.get());
  sockets_[port] = std::move(socket);
  return absl::OkStatus();
}

void KernelPorts::Close(uint16_t port) {
  const auto socket = sockets_.find(port);
  if (socket == sockets_.end()) return;
  handoff_.Unwatch(socket->second.get());
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket->second.get(), nullptr);
  sockets_.erase(socket);
}

void KernelPorts::Send(const link::Outgoing& frame, base::Time now) {
  const auto socket = sockets_.find(frame.source_port);
  if (socket == sockets_.end()) return counters_.Add(base::Count::kDropNoPort);
  const net::Interface& interface = device_.traits().interface;
  // Other links on this machine listen on the interface's address, not on loopback.
  sockaddr_in destination =
      os::ToSocketAddress(frame.destination.ipv4() == net::kLocalhost
                              ? Address::FromIpv4(interface.host, frame.destination.port())
                              : frame.destination);
  std::array<iovec, 2> parts = {{{frame.buffer.data, frame.size},
                                 {const_cast<std::byte*>(frame.tail.data()), frame.tail.size()}}};
  TrafficClassMessage control;
  base::Store(control.bytes.data(), cmsghdr{CMSG_LEN(sizeof(int)), IPPROTO_IP, IP_TOS});
  base::Store(&control.bytes[CMSG_LEN(0)], frame.mark.DscpOr(interface.dscp) << 2U |
                                               (frame.ecn_capable ? net::kEcnCapable : 0U));
  const msghdr message{&destination, sizeof destination,   parts.data(),
                       parts.size(), control.bytes.data(), control.bytes.size()};
  if (sendmsg(socket->second.get(), &message, 0) < 0) counters_.Add(os::DropReasonFor(errno));
  busy_until_ = now + kSocketsStayBusyFor;
  PollSoon();
}

void KernelPorts::ReadSockets(base::Time now) {
  // Until the link has caught up, the kernel's buffers are the better place to wait.
  if (!handoff_.empty()) return;
  std::array<epoll_event, 4> ready;
  const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
  for (int i = 0; i < count; ++i) Read(static_cast<uint16_t>(ready[i].data.u32));
  if (count > 0) busy_until_ = now + kSocketsStayBusyFor;
  poll_at_ = now < busy_until_ ? now : now + kIdleSocketPeriod;
}

void KernelPorts::Read(uint16_t port) {
  const size_t stride = scratch_.size() / kSocketBurst;
  std::array<sockaddr_in, kSocketBurst> sources;
  std::array<iovec, kSocketBurst> rooms;
  std::array<TrafficClassMessage, kSocketBurst> controls;
  std::array<mmsghdr, kSocketBurst> messages;
  for (size_t i = 0; i < kSocketBurst; ++i) {
    rooms[i] = {&scratch_[i * stride], stride - net::kIpv4AndUdpBytes};
    messages[i] = {{&sources[i], sizeof(sockaddr_in), &rooms[i], 1, controls[i].bytes.data(),
                    controls[i].bytes.size()}};
  }
  const int count = recvmmsg(sockets_[port].get(), messages.data(), kSocketBurst, 0, nullptr);
  for (size_t i = 0; std::cmp_less(i, count); ++i) {
    if ((messages[i].msg_hdr.msg_flags & MSG_TRUNC) != 0) {
      counters_.Add(base::Count::kDropBadFrame);
      continue;
    }
    const auto traffic_class = base::Load<uint8_t>(&controls[i].bytes[CMSG_LEN(0)]);
    device_.demux().Deliver(
        seat_,
        {.payload = {&scratch_[i * stride], messages[i].msg_len},
         .source = os::FromSocketAddress(sources[i]),
         .port = port,
         .congestion_mark = (traffic_class & net::kEcnCongested) == net::kEcnCongested},
        {}, counters_);
  }
}

}  // namespace skua::dpdk
