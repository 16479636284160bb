#include "udp/udp_link.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "link/traffic_classes.h"
#include "os/system_error.h"
#include "udp/error_queue.h"
#include "udp/host_view.h"
#include "udp/own_hosts.h"
#include "udp/port_table.h"
#include "udp/receiver.h"
#include "udp/sender.h"
#include "udp/socket_set.h"

namespace skua::udp {
namespace {

constexpr size_t kNarrowestInterfaceMtu = 576;
constexpr size_t kSmallestMtu = link::kMinDatagramBytes + kHeaderBytes;
constexpr size_t kLargestMtu = 9000;

class UdpLink final : public link::Link {
 public:
  UdpLink(HostView view, const link::Properties& properties, bool can_segment, uint8_t dscp,
          os::Descriptor epoll, const link::Environment& environment)
      : properties_(properties),
        errors_(environment.hosts.table()),
        own_hosts_(environment.hosts.table()),
        sockets_(std::move(epoll), errors_),
        ports_(std::move(view), sockets_, errors_, environment, dscp),
        receiver_(sockets_, errors_, own_hosts_, environment, properties.max_datagram_bytes),
        sender_(ports_, errors_, own_hosts_, environment, properties.max_datagram_bytes,
                can_segment, dscp) {}

  absl::Status Start(const base::IpHost& own, int notices) {
    own_hosts_.Name(own);  // So that `properties_.address` can be looked up.
    return notices < 0 ? absl::OkStatus() : sockets_.AddNotices(notices);
  }

  const link::Properties& properties() const override { return properties_; }
  absl::StatusOr<Address> Bind(Address wanted) override { return ports_.Bind(wanted); }
  absl::StatusOr<Address> BindShard(Address wanted, const link::Share& share) override {
    return ports_.Bind(wanted, &share);
  }

  void Unbind(uint16_t port) override {
    sender_.RetryBacklog();
    receiver_.Forget(port);
    ports_.Unbind(port);
  }

  size_t Receive(base::Time /*now*/, std::span<link::Incoming> frames) override {
    if (sender_.has_backlog()) [[unlikely]] {
      sender_.RetryBacklog();
    }
    const size_t count = receiver_.Receive(frames);
    if (sockets_.TakeNotice()) [[unlikely]] {
      FollowAddresses();
    }
    return count;
  }

  size_t Allocate(std::span<link::Buffer> buffers) override { return sender_.Allocate(buffers); }

  void Free(std::span<const link::Buffer> buffers) override {
    for (const link::Buffer& buffer : buffers) sender_.Free(buffer);
  }

  void Send(base::Time /*now*/, std::span<const link::Outgoing> frames) override {
    sender_.Send(frames);
  }

  size_t TakeTroubles(std::span<link::Trouble> troubles) override {
    sockets_.DrainErrors();
    const size_t count = errors_.Take(troubles);
    const bool may_be_ours =
        std::ranges::count(troubles.first(count), link::Trouble::Kind::kNoRoute,
                           &link::Trouble::kind) != 0;
    // Where routes change all the time, each look would list every interface.
    if (const auto now = std::chrono::steady_clock::now(); may_be_ours || now >= next_look_) {
      next_look_ = now + std::chrono::milliseconds(250);
      FollowAddresses();
    }
    for (link::Trouble& trouble : troubles.first(count)) trouble.kind = ports_.Refine(trouble);
    return count;
  }

  Address SourceFor(uint16_t port, Address destination) override {
    const std::optional<base::IpHost> host = ports_.SourceFor(port, destination);
    return host ? own_hosts_.Name(*host) : Address();
  }

  uint16_t SourcePortFor(const link::Outgoing& frame) override {
    return sender_.SourcePortFor(frame);
  }

  link::Sleep PrepareSleep(base::Time /*now*/) override {
    link::Sleep sleep{.descriptor = sockets_.descriptor()};
    if (!sockets_.Arm() || sender_.has_backlog()) sleep.at_most = std::chrono::microseconds(100);
    if (receiver_.has_waiting()) sleep.at_most = {};
    return sleep;
  }

 private:
  // After a failure the link goes on with what it knew, and the next call tries again.
  void FollowAddresses() { ports_.FollowAddresses().IgnoreError(); }

  const link::Properties properties_;
  ErrorQueue errors_;
  OwnHosts own_hosts_;
  SocketSet sockets_;
  PortTable ports_;
  Receiver receiver_;
  Sender sender_;
  std::chrono::steady_clock::time_point next_look_;
};

absl::StatusOr<size_t> ChooseMtu(const link::DeviceSpec& spec, const std::string& interface,
                                 size_t mtu) {
  if (mtu < kNarrowestInterfaceMtu) {
    return absl::FailedPreconditionError(absl::StrCat("interface ", interface, " has an MTU of ",
                                                      mtu, "; at least ", kNarrowestInterfaceMtu,
                                                      " is needed"));
  }
  uint32_t chosen = std::clamp(mtu, kSmallestMtu, kLargestMtu);
  if (absl::Status read = spec.ReadNumber("mtu", kSmallestMtu, chosen, chosen); !read.ok()) {
    if (uint32_t wanted = 0; spec.ReadNumber("mtu", kSmallestMtu, kLargestMtu, wanted).ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(read.message(), "; run: ip link set ", interface, " mtu ", wanted));
    }
    return read;
  }
  return chosen;
}

link::Properties Describe(Address host, size_t mtu, size_t buffer_bytes,
                          const std::array<link::Mark, 4>& marks) {
  const size_t datagram_bytes = mtu - kHeaderBytes;
  const size_t train_length = kMaxTrainBytes / datagram_bytes;
  return {.address = host,
          .max_datagram_bytes = datagram_bytes,
          // Whole trains: at least two, and more than 32 frames.
          .burst = train_length * std::max<size_t>(2, 32 / train_length + 1),
          .copies_tails = datagram_bytes <= Sender::kJoinedFrameBytes,
          // The kernel charges a datagram up to twice its size, and gives room back late.
          .receive_capacity_bytes = buffer_bytes / 3,
          .delay_allowance = std::chrono::microseconds(300),
          .marks = marks};
}

}  // namespace

absl::StatusOr<std::unique_ptr<link::Link>> Open(const link::DeviceSpec& spec,
                                                 const link::Environment& environment) {
  if (absl::Status known = spec.CheckOptions({"mtu", "paths"}, link::kTrafficClassOptions);
      !known.ok())
    return known;
  uint32_t dscp = 0;
  std::array<link::Mark, 4> marks;
  if (absl::Status read = link::ReadTrafficClasses(spec, dscp, marks); !read.ok()) return read;
  uint32_t paths = 1;
  if (absl::Status read = spec.ReadNumber(link::DeviceSpec::kPaths, 1, link::kMaxPaths, paths);
      !read.ok())
    return read;

  absl::StatusOr<HostView> view = HostView::Open(spec.name, environment.log);
  if (!view.ok()) return view.status();
  const absl::StatusOr<os::AddressChoice> own = view->Preferred(/*ipv6=*/false);
  if (!own.ok()) return own.status();
  const os::Interface* wider = view->FindWiderThan(*own);
  const absl::StatusOr<size_t> mtu = wider != nullptr ? ChooseMtu(spec, wider->name, wider->mtu)
                                                      : ChooseMtu(spec, own->interface, own->mtu);
  if (!mtu.ok()) return mtu.status();

  const absl::StatusOr<Socket> sample = Socket::Open(own->host, 0);
  if (!sample.ok()) return sample.status();
  const absl::StatusOr<size_t> buffer_bytes = sample->ReceiveBufferBytes();
  if (!buffer_bytes.ok()) return buffer_bytes.status();
  os::Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return os::SystemError("create an epoll descriptor", errno);

  link::Properties properties =
      Describe(environment.hosts.table().Name(own->host, 0), *mtu, *buffer_bytes, marks);
  properties.usual_datagram_bytes = std::max<size_t>(own->mtu, kSmallestMtu) - kHeaderBytes;
  properties.paths = paths;
  properties.path_run_bytes = sample->CanSegment() ? kMaxTrainBytes : 0;
  // Wildcard sockets follow the addresses by themselves.
  const int notices = view->is_named() ? view->descriptor() : -1;
  auto link = std::make_unique<UdpLink>(*std::move(view), properties, sample->CanSegment(), dscp,
                                        std::move(epoll), environment);
  if (absl::Status started = link->Start(own->host, notices); !started.ok()) return started;
  return link;
}

}  // namespace skua::udp
