// packet: DPDK's AF_PACKET driver, a tap on a kernel interface.
//
// The kernel still sees all that the tap sees, and two socket filters share out our datagrams. The
// tap takes those that our raw links send: IPv4 with no UDP checksum, and IPv6 with their flow
// label. Any other goes by the port's kernel socket: it may be a whole train that segmentation or
// receive offload has made into one frame, which only the kernel can split.

#include <linux/if_packet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/kernel/ignored_calls.h"
#include "dpdk/kernel/kernel_device.h"
#include "dpdk/kernel/tap_filter.h"
#include "dpdk/kernel/veth_peer.h"
#include "dpdk/kinds.h"
#include "os/cpu.h"
#include "os/socket.h"

namespace skua::dpdk {
namespace {

// Each of the two rings is locked in memory, of which an ordinary user may lock 8 MiB.
constexpr size_t kTapRingBytes = size_t{2} << 20U;

// DPDK 22.11 joins the fanout group numbered `pid ^ ifindex`, and fails if another interface has
// it, as happens to neighbouring processes on neighbouring interfaces. One queue needs no group, so
// a second attempt goes without.
absl::StatusOr<std::unique_ptr<Port>> CreateTapPort(const std::string& arguments) {
  absl::StatusOr<std::unique_ptr<Port>> port = Port::CreateVirtual("net_af_packet", arguments);
  if (port.ok()) return port;
  RunIgnoring({{SYS_setsockopt, SOL_PACKET, PACKET_FANOUT}},
              [&] { port = Port::CreateVirtual("net_af_packet", arguments); });
  return port;
}

class PacketDevice final : public KernelDevice {
 public:
  ~PacketDevice() override { ClosePort(); }

  absl::Status Open(const link::DeviceSpec& spec);

  absl::Status Reserve(const base::IpHost& host, uint16_t port, Seat /*seat*/) override {
    const std::lock_guard lock(ports_mutex_);
    ports_.insert({host, port});
    absl::Status status = UpdateFilter();
    if (!status.ok()) ports_.erase(std::pair(host, port));
    return status;
  }

  void Unreserve(const base::IpHost& host, uint16_t port) override {
    const std::lock_guard lock(ports_mutex_);
    ports_.erase(std::pair(host, port));
    UpdateFilter().IgnoreError();  // The old filter only lets too much through.
  }

  void Refresh() override;

 private:
  int tap() const { return sockets().front().get(); }

  size_t slot_bytes() const;
  std::optional<uint32_t> FitVethPeer();
  absl::Status StartPort();

  absl::Status UpdateFilter() { return AttachTapFilter(tap(), traits(), ports_); }

  void LookAtRunningPort() override {
    if (!veth_ring_ || !veth_ring_->IsStuck()) return;
    stuck_ = true;
    MarkStale();
  }

  uint64_t CountMissed() override {
    tpacket_stats since_last{};
    socklen_t size = sizeof since_last;
    getsockopt(tap(), SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
    return tap_drops_ += since_last.tp_drops;
  }

  std::mutex ports_mutex_;
  HostsAndPorts ports_;
  uint64_t tap_drops_ = 0;
  std::optional<TransmitRingView> veth_ring_;
  std::atomic<bool> stuck_ = false;
};

absl::Status PacketDevice::Open(const link::DeviceSpec& spec) {
  if (absl::Status status = Describe(spec); !status.ok()) return status;
  // Any raw socket needs the same right, and this kind is quick to close.
  if (!Descriptor(socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW)).valid() &&
      errno == EPERM) {
    return absl::PermissionDeniedError(absl::StrCat(
        "packet needs the capability CAP_NET_RAW; run as root, or use udp:", spec.name));
  }
  const bool is_veth = interface().DriverName() == "veth";
  if (const auto most = is_veth ? FitVethPeer() : std::nullopt) {
    mutable_traits().interface.mtu = std::max(*most, net::kMinMtu);
  }
  if (absl::Status status = EnsureEal(); !status.ok()) return status;
  const std::vector<int> before = ListDescriptors();
  absl::Status status = StartPort();
  if (status.ok()) status = AdoptSockets(DescriptorsSince(before), AF_PACKET, 1);
  if (!status.ok()) return status;

  if (is_veth) veth_ring_.emplace(tap(), kTapRingBytes, slot_bytes());
  // With less, the kernel leaves part of a burst in the ring until the next one.
  os::EnlargeSocketBuffers(tap(), kTapRingBytes);
  status = UpdateFilter();
  return status.ok() ? StartWatching() : status;
}

// Returns the peer's MTU if it is the lower. No larger frame may be sent, not even as a probe.
std::optional<uint32_t> PacketDevice::FitVethPeer() {
  const std::optional<uint32_t> most = MtuOfVethPeer(interface().index());
  if (!most || *most >= traits().interface.mtu) return std::nullopt;
  interface().LimitMtu(*most);
  SayOnce(absl::StrCat("the veth peer of ", interface().name(), " has an MTU of only ", *most,
                       "; give both ends the same MTU"));
  return most;
}

void PacketDevice::Refresh() {
  if (const auto most = stuck_.exchange(false) ? FitVethPeer() : std::nullopt; most && veth_ring_) {
    const Queue::Guard guard(*port().queues().front(), Seat::kNobody);
    veth_ring_->Clear(*most);
  }
  KernelDevice::Refresh();
}

// A slot holds whatever the interface may deliver, and an mbuf a whole slot.
size_t PacketDevice::slot_bytes() const {
  constexpr size_t kSlotHeaderBytes = 128;
  return std::bit_ceil(std::clamp(interface().mtu(), net::kLeastPacketRoom, net::kMaxMtu) +
                       kSlotHeaderBytes);
}

absl::Status PacketDevice::StartPort() {
  const size_t slots = kTapRingBytes / slot_bytes();
  Traits& traits = mutable_traits();
  traits.receive_capacity_bytes = slots / 2 * traits.interface.mtu;
  traits.taps = true;
  traits.gathers = true;

  absl::StatusOr<std::unique_ptr<Port>> created = CreateTapPort(
      absl::StrCat("iface=", interface().name(), ",framesz=", slot_bytes(),
                   ",blocksz=", std::max(slot_bytes(), os::PageBytes()), ",framecnt=", slots));
  if (!created.ok()) return created.status();
  set_port(*std::move(created));
  Port::Options options{.descriptors = 0, .pool = {.buffers = 1024, .frame_bytes = slot_bytes()}};
  options.conf.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  const absl::Status status = port().Configure(options);
  return status.ok() ? StartConfiguredPort() : status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenPacket(const link::DeviceSpec& spec) {
  auto device = std::make_unique<PacketDevice>();
  if (absl::Status status = device->Open(spec); !status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
