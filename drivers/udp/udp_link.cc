#include "udp/udp_link.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "link/traffic_classes.h"
#include "os/address.h"
#include "os/socket.h"
#include "os/system_error.h"
#include "udp/receiver.h"
#include "udp/sender.h"
#include "udp/socket_set.h"

namespace skua::udp {
namespace {

constexpr size_t kSmallestMtu = link::kMinDatagramBytes + kHeaderBytes;
constexpr size_t kLargestMtu = 9000;

class UdpLink final : public link::Link {
 public:
  UdpLink(std::string interface, const link::Properties& properties, bool can_segment, uint8_t dscp,
          os::Descriptor epoll, const link::Environment& environment)
      : interface_(std::move(interface)),
        properties_(properties),
        dscp_(dscp),
        sockets_(std::move(epoll)),
        receiver_(sockets_, environment.counters, properties.max_datagram_bytes),
        sender_(sockets_, environment, properties.max_datagram_bytes, can_segment, dscp) {}

  const link::Properties& properties() const override { return properties_; }
  absl::StatusOr<Address> Bind(Address wanted) override;

  void Unbind(uint16_t port) override {
    sender_.RetryBacklog();
    receiver_.Forget(port);
    sockets_.Remove(port);
  }

  size_t Receive(base::Time /*now*/, std::span<link::Incoming> frames) override {
    if (sender_.has_backlog()) [[unlikely]] {
      sender_.RetryBacklog();
    }
    return receiver_.Receive(frames);
  }

  size_t Allocate(std::span<link::Buffer> buffers) override { return sender_.Allocate(buffers); }

  void Free(std::span<const link::Buffer> buffers) override {
    for (const link::Buffer& buffer : buffers) sender_.Free(buffer);
  }

  void Send(base::Time /*now*/, std::span<const link::Outgoing> frames) override {
    sender_.Send(frames);
  }

  link::Sleep PrepareSleep(base::Time /*now*/) override {
    link::Sleep sleep{.descriptor = sockets_.descriptor()};
    if (!sockets_.Arm() || sender_.has_backlog()) sleep.at_most = std::chrono::microseconds(100);
    if (receiver_.has_waiting()) sleep.at_most = {};
    return sleep;
  }

 private:
  absl::Status CheckLocal(uint32_t host) const;

  const std::string interface_;  // Empty: any.
  const link::Properties properties_;
  const uint8_t dscp_;
  SocketSet sockets_;
  Receiver receiver_;
  Sender sender_;
};

absl::Status UdpLink::CheckLocal(uint32_t host) const {
  if (host == properties_.address.ipv4()) return absl::OkStatus();
  std::string owned;
  for (const os::InterfaceAddress& address : os::ListInterfaceAddresses()) {
    if (!interface_.empty() && address.interface != interface_) continue;
    if (address.Owns(host)) return absl::OkStatus();
    absl::StrAppend(&owned, " ", os::HostToString(address.host));
  }
  return absl::InvalidArgumentError(absl::StrCat(os::HostToString(host), " is not an address of ",
                                                 interface_.empty() ? "this host" : interface_,
                                                 ", which has", owned));
}

absl::StatusOr<Address> UdpLink::Bind(Address wanted) {
  if (wanted.ipv4() == 0) wanted = Address::FromIpv4(properties_.address.ipv4(), wanted.port());
  if (absl::Status local = CheckLocal(wanted.ipv4()); !local.ok()) return local;
  if (sockets_.Find(wanted.port()) != nullptr) {
    return absl::AlreadyExistsError(absl::StrCat("port ", wanted.port(), " is in use"));
  }
  // The kernel may pick a port that this link has on another address. Keeping that socket for now
  // makes it pick a different one.
  std::vector<Socket> clashes;
  for (;;) {
    absl::StatusOr<Socket> socket = Socket::Open(dscp_ << 2U);
    if (!socket.ok()) return socket.status();
    absl::StatusOr<Address> bound = os::BindSocket(socket->descriptor.get(), wanted);
    if (!bound.ok()) return bound;
    socket->port = bound->port();
    if (sockets_.Find(socket->port) == nullptr) {
      if (absl::Status added = sockets_.Add(*std::move(socket)); !added.ok()) return added;
      return bound;
    }
    clashes.push_back(*std::move(socket));
  }
}

absl::StatusOr<size_t> ChooseMtu(const link::DeviceSpec& spec, const Socket& socket,
                                 const std::string& interface) {
  absl::StatusOr<size_t> mtu = socket.InterfaceMtu(interface);
  if (!mtu.ok()) return mtu;
  if (*mtu < kSmallestMtu) {
    return absl::FailedPreconditionError(absl::StrCat("interface ", interface, " has an MTU of ",
                                                      *mtu, "; at least ", kSmallestMtu,
                                                      " is needed"));
  }
  uint32_t chosen = std::min(*mtu, kLargestMtu);
  if (absl::Status read = spec.ReadNumber("mtu", kSmallestMtu, chosen, chosen); !read.ok()) {
    if (uint32_t wanted = 0; spec.ReadNumber("mtu", kSmallestMtu, kLargestMtu, wanted).ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(read.message(), "; run: ip link set ", interface, " mtu ", wanted));
    }
    return read;
  }
  return chosen;
}

link::Properties Describe(uint32_t host, size_t mtu, const Socket& socket,
                          const std::array<link::Mark, 4>& marks) {
  const size_t datagram_bytes = mtu - kHeaderBytes;
  const size_t train_length = kMaxTrainBytes / datagram_bytes;
  return {.address = Address::FromIpv4(host, 0),
          .max_datagram_bytes = datagram_bytes,
          // Whole trains: at least two, and more than 32 frames.
          .burst = train_length * std::max<size_t>(2, 32 / train_length + 1),
          .copies_tails = datagram_bytes <= Sender::kJoinedFrameBytes,
          // The kernel charges a datagram up to twice its size, and gives room back late.
          .receive_capacity_bytes = socket.ReceiveBufferBytes() / 3,
          .delay_allowance = std::chrono::microseconds(300),
          .marks = marks};
}

}  // namespace

absl::StatusOr<std::unique_ptr<link::Link>> Open(const link::DeviceSpec& spec,
                                                 const link::Environment& environment) {
  if (absl::Status known =
          spec.CheckOptions({"mtu", "dscp", "dscp_low", "dscp_high", "dscp_urgent"});
      !known.ok())
    return known;
  uint32_t dscp = 0;
  std::array<link::Mark, 4> marks;
  if (absl::Status read = link::ReadTrafficClasses(spec, dscp, marks); !read.ok()) return read;
  const absl::StatusOr<Socket> sample = Socket::Open(0);
  if (!sample.ok()) return sample.status();
  const absl::StatusOr<os::InterfaceAddress> address = os::FindInterfaceAddress(spec.name);
  if (!address.ok()) return address.status();
  const absl::StatusOr<size_t> mtu = ChooseMtu(spec, *sample, address->interface);
  if (!mtu.ok()) return mtu.status();
  os::Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return os::SystemError("create an epoll descriptor", errno);
  return std::make_unique<UdpLink>(spec.name, Describe(address->host, *mtu, *sample, marks),
                                   sample->CanSegment(), dscp, std::move(epoll), environment);
}

}  // namespace skua::udp
