#include "dpdk/host/host_device.h"

#include <rte_errno.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/port.h"
#include "link/traffic_classes.h"
#include "net/icmp.h"
#include "net/neighbour_frames.h"

namespace skua::dpdk {
namespace {

constexpr unsigned kFedRingSlots = 1024;

}  // namespace

HostDevice::~HostDevice() {
  if (on_close_) on_close_();
  if (fed_ == nullptr) return;
  for (void* packet = nullptr; rte_ring_dequeue(fed_, &packet) == 0;) {
    rte_pktmbuf_free(static_cast<rte_mbuf*>(packet));
  }
  rte_ring_free(fed_);
}

absl::Status HostDevice::Open(const link::DeviceSpec& spec) {
  Traits& traits = mutable_traits();
  if (uint16_t mtu = 0; rte_eth_dev_get_mtu(options_.port_id, &mtu) == 0) {
    traits.interface.mtu = std::clamp<uint32_t>(mtu, net::kMinMtu, net::kMaxMtu);
  }
  rte_eth_dev_info info{};
  if (rte_eth_dev_is_valid_port(options_.port_id) == 0 ||
      rte_eth_dev_info_get(options_.port_id, &info) != 0) {
    return absl::NotFoundError(absl::StrCat("DPDK has no port ", options_.port_id));
  }
  if (IsHardware(info)) traits.delay_allowance = kHardwareDelay;
  absl::Status status =
      spec.CheckOptions({"ip", "gateway", "next_hop", "vlan", "mtu", "eal", "telemetry", "paths"},
                        link::kTrafficClassOptions);
  status.Update(traits.interface.ApplyOptions(spec));
  traits.interface.SetScope(kScopeWithoutKernel);
  status.Update(CheckPort(info));
  if (!status.ok()) return status;

  traits.interface.mac = MacOfPort(options_.port_id, traits.interface.addresses.front().host);
  if (const auto ipv4 = traits.interface.SourceFor(base::IpHost::FromIpv4(0))) {
    predictor_.emplace(traits.interface).Expect(*ipv4, {});
  }
  traits.owns_address = (options_.flags & SKUA_DPDK_SHARED_ADDRESS) == 0;
  traits.receive_capacity_bytes =
      std::min<size_t>({ReceiveRingFrames(options_.port_id, options_.receive_queue), kFedRingSlots,
                        options_.pool->size}) /
      2 * traits.interface.mtu;
  if ((options_.flags & SKUA_DPDK_FED) != 0) {
    static std::atomic<unsigned> serial = 0;
    fed_ = rte_ring_create(absl::StrCat("skua_fed", serial++).c_str(), kFedRingSlots,
                           options_.pool->socket_id, RING_F_SP_ENQ | RING_F_SC_DEQ);
    if (fed_ == nullptr) return DpdkError("create a ring for fed packets", rte_errno);
  }
  queue_ = std::make_unique<Queue>(Queue::Ends{options_.port_id, options_.receive_queue,
                                               options_.transmit_queue, fed_, CleansUp(info)},
                                   MbufPool::Borrow(options_.pool));
  return absl::OkStatus();
}

absl::Status HostDevice::CheckPort(const rte_eth_dev_info& info) const {
  if (options_.transmit_queue >= info.nb_tx_queues ||
      ((options_.flags & SKUA_DPDK_FED) == 0 && options_.receive_queue >= info.nb_rx_queues)) {
    return absl::FailedPreconditionError(
        absl::StrCat("port ", options_.port_id, " is set up with only ", info.nb_rx_queues,
                     " receive and ", info.nb_tx_queues, " transmit queues"));
  }
  const size_t needed = RTE_PKTMBUF_HEADROOM + net::kMaxEthernetBytes + traits().packet_room();
  if (rte_pktmbuf_data_room_size(options_.pool) < needed) {
    return absl::FailedPreconditionError(absl::StrCat("the pool needs a data room of ", needed,
                                                      " bytes; enlarge it, or lower mtu="));
  }
  if (traits().interface.addresses.empty()) {
    return absl::InvalidArgumentError(
        "Skua needs an address on the port: add ,ip=A.B.C.D/PREFIX or an IPv6 one");
  }
  return absl::OkStatus();
}

HostDevice::Addressee HostDevice::Classify(const rte_mbuf& packet) {
  // The parser reads only headers. These are in the first segment of any sane chain.
  constexpr size_t kMostHeaderBytes = 96;
  if (packet.data_len < std::min<size_t>(packet.pkt_len, kMostHeaderBytes)) return Addressee::kHost;
  const base::Bytes frame(rte_pktmbuf_mtod(&packet, const std::byte*), packet.pkt_len);
  if (link::Incoming quick; predictor_ && predictor_->Parse(frame, quick)) {
    return ClassifyPort(quick.port);
  }
  const net::Packet parsed = net::ParseFrame(traits().interface, frame);
  if (parsed.kind == net::FrameKind::kDatagram) return ClassifyPort(parsed.port);
  if (parsed.kind == net::FrameKind::kIcmp && traits().owns_address) return Addressee::kSkua;
  return packet.nb_segs == 1 ? ClassifyControl(parsed) : Addressee::kHost;
}

HostDevice::Addressee HostDevice::ClassifyPort(uint16_t port) {
  return traits().owns_address || demux().owner(port) != Seat::kNobody ? Addressee::kSkua
                                                                       : Addressee::kHost;
}

HostDevice::Addressee HostDevice::ClassifyControl(const net::Packet& packet) {
  const net::Interface& interface = traits().interface;
  if (packet.kind == net::FrameKind::kIcmp) {
    // The host may want to learn the path's MTU too.
    const std::optional<net::Complaint> complaint = net::ParseComplaint(interface, packet);
    const bool ours = complaint && demux().owner(complaint->about.source_port) != Seat::kNobody;
    return ours ? Addressee::kBoth : Addressee::kHost;
  }
  if (packet.kind != net::FrameKind::kArp && packet.kind != net::FrameKind::kDiscovery) {
    return Addressee::kHost;
  }
  const std::optional<net::NeighbourMessage> message = ParseNeighbourMessage(interface, packet);
  if (!message) return Addressee::kHost;
  if (interface.Owns(message->target_host)) {
    return traits().owns_address ? Addressee::kSkua : Addressee::kBoth;
  }
  return message->target_host == message->sender_host ? Addressee::kBoth : Addressee::kHost;
}

size_t HostDevice::Feed(std::span<rte_mbuf*> packets) {
  if (fed_ == nullptr) return packets.size();
  size_t left = 0;
  bool fed_any = false;
  for (rte_mbuf* packet : packets) {
    const Addressee addressee = Classify(*packet);
    if (addressee != Addressee::kSkua) packets[left++] = packet;
    if (addressee == Addressee::kHost) continue;
    if (addressee == Addressee::kBoth)
      packet = rte_pktmbuf_copy(packet, options_.pool, 0, UINT32_MAX);
    if (packet != nullptr && rte_ring_sp_enqueue(fed_, packet) == 0) {
      fed_any = true;
    } else {
      rte_pktmbuf_free(packet);
      CountOverruns(1);
    }
  }
  // An exchange, so that either it sees Arm's store or the poll after Arm sees the packets.
  if (fed_any && armed_.exchange(false)) demux().WakeAll();
  return left;
}

base::Duration HostDevice::Arm(Queue& /*queue*/) {
  if (fed_ == nullptr) return kSleepWithoutInterrupt;
  armed_.exchange(true);
  return base::Duration::max();
}

}  // namespace skua::dpdk
