// packet: DPDK's AF_PACKET driver, a tap on a kernel interface.
//
// The kernel still sees all that the tap sees, and two socket filters share out our datagrams. The
// tap takes those with no UDP checksum, as our raw links send them. Any other goes by the port's
// kernel socket: it may be a whole train that segmentation or receive offload has made into one
// frame, which only the kernel can split.

#include <libmnl/libmnl.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/kernel/ignored_calls.h"
#include "dpdk/kernel/kernel_device.h"
#include "dpdk/kinds.h"
#include "os/cpu.h"
#include "os/socket.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Each of the two rings is locked in memory, of which an ordinary user may lock 8 MiB.
constexpr size_t kTapRingBytes = size_t{2} << 20U;

// A classic BPF program of tests, each of which passes on to the next or gives the verdict.
class TapFilter {
 public:
  void Load(uint16_t how, uint32_t at) {
    code_.push_back({static_cast<uint16_t>(BPF_LD | how), 0, 0, at});
  }
  void Add(const sock_filter& instruction) { code_.push_back(instruction); }
  void RejectUnless(uint32_t value) { Test(value, false, false); }
  void RejectIf(uint32_t value) { Test(value, true, false); }
  void AcceptIf(uint32_t value) { Test(value, true, true); }
  void End(bool accept) { Add(BPF_STMT(BPF_RET | BPF_K, accept ? ~0U : 0U)); }

  bool AttachTo(int socket) {
    const sock_fprog program{static_cast<uint16_t>(code_.size()), code_.data()};
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
  }

 private:
  void Test(uint32_t value, bool if_equal, bool accept) {
    Add({BPF_JMP | BPF_JEQ | BPF_K, !if_equal, if_equal, value});
    End(accept);
  }

  std::vector<sock_filter> code_;
};

// The kernel has taken any VLAN tag off by the time that it runs the filter.
TapFilter MakeTapFilter(const Traits& traits, const std::set<uint16_t>& ports) {
  constexpr uint32_t kIp = sizeof(net::EthernetHeader);
  constexpr size_t kMostPortsListed = 200;
  TapFilter filter;
  filter.Load(BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE));
  filter.RejectIf(PACKET_OUTGOING);
  filter.RejectIf(PACKET_OTHERHOST);
  filter.Load(BPF_H | BPF_ABS, offsetof(net::EthernetHeader, type));
  if (traits.owns_address) filter.AcceptIf(net::kTypeArp);
  filter.RejectUnless(net::kTypeIpv4);
  filter.Load(BPF_W | BPF_ABS, kIp + offsetof(net::Ipv4Header, destination));
  filter.RejectUnless(traits.interface.host);
  if (traits.owns_address) {
    filter.End(true);
    return filter;
  }
  filter.Load(BPF_B | BPF_ABS, kIp + offsetof(net::Ipv4Header, protocol));
  filter.RejectUnless(net::kProtocolUdp);
  filter.Add(BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, kIp));  // The length of the IPv4 header.
  filter.Load(BPF_H | BPF_IND, kIp + offsetof(net::UdpHeader, checksum));
  filter.RejectUnless(0);
  if (ports.size() <= kMostPortsListed) {
    filter.Load(BPF_H | BPF_IND, kIp + offsetof(net::UdpHeader, destination_port));
    for (const uint16_t port : ports) filter.AcceptIf(port);
  }
  filter.End(ports.size() > kMostPortsListed);
  return filter;
}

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

struct LinkFacts {
  std::optional<uint32_t> mtu;
  std::optional<uint32_t> peer_index;
  std::optional<uint32_t> peer_namespace;
};

int NoteLinkFact(const nlattr* attribute, void* context) {
  auto& facts = *static_cast<LinkFacts*>(context);
  const uint16_t type = mnl_attr_get_type(attribute);
  if (type == IFLA_MTU) facts.mtu = mnl_attr_get_u32(attribute);
  if (type == IFLA_LINK) facts.peer_index = mnl_attr_get_u32(attribute);
  if (type == IFLA_LINK_NETNSID) facts.peer_namespace = mnl_attr_get_u32(attribute);
  return MNL_CB_OK;
}

// Empty if the kernel does not tell. Asking about another namespace needs CAP_NET_ADMIN there.
LinkFacts AskAboutLink(uint32_t index, std::optional<uint32_t> in_namespace) {
  alignas(nlmsghdr) std::array<char, 8192> buffer{};
  nlmsghdr* message = mnl_nlmsg_put_header(buffer.data());
  message->nlmsg_type = RTM_GETLINK;
  message->nlmsg_flags = NLM_F_REQUEST;
  static_cast<ifinfomsg*>(mnl_nlmsg_put_extra_header(message, sizeof(ifinfomsg)))->ifi_index =
      static_cast<int>(index);
  if (in_namespace) mnl_attr_put_u32(message, IFLA_TARGET_NETNSID, *in_namespace);
  const Descriptor netlink(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  LinkFacts facts;
  if (send(netlink.get(), message, message->nlmsg_len, 0) < 0) return facts;
  const ssize_t size = recv(netlink.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size > 0 && mnl_nlmsg_ok(message, static_cast<int>(size)) &&
      message->nlmsg_type == RTM_NEWLINK) {
    mnl_attr_parse(message, sizeof(ifinfomsg), NoteLinkFact, &facts);
  }
  return facts;
}

class PacketDevice final : public KernelDevice {
 public:
  ~PacketDevice() override { ClosePort(); }

  absl::Status Open(const link::DeviceSpec& spec);

  absl::Status Reserve(uint16_t port, Seat /*seat*/) override {
    const std::lock_guard lock(ports_mutex_);
    ports_.insert(port);
    absl::Status status = UpdateFilter();
    if (!status.ok()) ports_.erase(port);
    return status;
  }

  void Unreserve(uint16_t port) override {
    const std::lock_guard lock(ports_mutex_);
    ports_.erase(port);
    UpdateFilter().IgnoreError();  // The old filter only lets too much through.
  }

 private:
  int tap() const { return sockets().front().get(); }

  void FitVethPeer();
  absl::Status StartPort();

  absl::Status UpdateFilter() {
    if (MakeTapFilter(traits(), ports_).AttachTo(tap())) return absl::OkStatus();
    return os::SystemError("filter the interface's frames", errno);
  }

  uint64_t CountMissed() override {
    tpacket_stats since_last{};
    socklen_t size = sizeof since_last;
    getsockopt(tap(), SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
    return tap_drops_ += since_last.tp_drops;
  }

  std::mutex ports_mutex_;
  std::set<uint16_t> ports_;
  uint64_t tap_drops_ = 0;
};

absl::Status PacketDevice::Open(const link::DeviceSpec& spec) {
  if (absl::Status status = Describe(spec); !status.ok()) return status;
  // Any raw socket needs the same right, and this kind is quick to close.
  if (!Descriptor(socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW)).valid() &&
      errno == EPERM) {
    return absl::PermissionDeniedError(absl::StrCat(
        "packet needs the capability CAP_NET_RAW; run as root, or use udp:", spec.name));
  }
  FitVethPeer();
  if (absl::Status status = EnsureEal(); !status.ok()) return status;
  const std::vector<int> before = ListDescriptors();
  absl::Status status = StartPort();
  if (status.ok()) status = AdoptSockets(DescriptorsSince(before), AF_PACKET, 1);
  if (!status.ok()) return status;

  // With less, the kernel leaves part of a burst in the ring until the next one.
  os::EnlargeSocketBuffers(tap(), kTapRingBytes);
  status = UpdateFilter();
  return status.ok() ? StartWatching() : status;
}

// A veth refuses a frame that is too large for its peer. The kernel then leaves that frame at the
// head of the transmit ring and tries it for ever, so none may be sent, not even as a probe.
void PacketDevice::FitVethPeer() {
  if (interface().DriverName() != "veth") return;
  const std::string& name = interface().name();
  const LinkFacts own = AskAboutLink(if_nametoindex(name.c_str()), std::nullopt);
  if (!own.peer_index) return;
  const std::optional<uint32_t> most = AskAboutLink(*own.peer_index, own.peer_namespace).mtu;
  if (!most || *most >= traits().interface.mtu) return;
  mutable_traits().interface.mtu = std::max(*most, net::kMinMtu);
  Say(LogLevel::kWarning, absl::StrCat("the veth peer of ", name, " has an MTU of only ", *most,
                                       "; give both ends the same MTU"));
}

absl::Status PacketDevice::StartPort() {
  // A slot holds whatever the interface may deliver, and an mbuf a whole slot.
  constexpr size_t kSlotHeaderBytes = 128;
  const size_t slot_bytes =
      std::bit_ceil(std::min(interface().mtu(), net::kMaxMtu) + kSlotHeaderBytes);
  const size_t slots = kTapRingBytes / slot_bytes;
  Traits& traits = mutable_traits();
  traits.receive_capacity_bytes = slots / 2 * traits.interface.mtu;
  traits.taps = true;
  traits.gathers = true;

  absl::StatusOr<std::unique_ptr<Port>> created = CreateTapPort(
      absl::StrCat("iface=", interface().name(), ",framesz=", slot_bytes,
                   ",blocksz=", std::max(slot_bytes, os::PageBytes()), ",framecnt=", slots));
  if (!created.ok()) return created.status();
  set_port(*std::move(created));
  Port::Options options{.descriptors = 0, .pool = {.buffers = 1024, .frame_bytes = slot_bytes}};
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
