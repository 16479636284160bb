#include "dpdk/nic/nic_device.h"

#include <rte_eal.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/nic/dma_map.h"
#include "dpdk/nic/interrupts.h"
#include "dpdk/nic/steering.h"
#include "dpdk/wired_device.h"

namespace skua::dpdk {
namespace {

constexpr uint32_t kMostDefaultWorkerQueues = 16;

// What to ask of the port. Each is given up if it turns out not to work.
struct Features {
  uint32_t queues = 0;  // Zero: one for each CPU if they can be steered, and otherwise just one.
  bool interrupts = true;
  bool zero_copy = true;

  bool operator==(const Features&) const = default;
};

// The NIC reaches user memory only if an IOMMU gives it our addresses.
bool CanChainUserMemory(const rte_eth_dev_info& info) {
  return rte_eal_iova_mode() == RTE_IOVA_VA &&
         (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0 &&
         info.tx_desc_lim.nb_mtu_seg_max != 1;
}

// Any other port would hold the last frames before a pause, and their senders, until more follow.
bool ReclaimsOnDemand(const Port& port) {
  // This driver lacks the call, but does the same for an empty burst.
  return rte_eth_tx_done_cleanup(port.id(), 0, 0) >= 0 ||
         std::string_view(port.info().driver_name) == "net_vmxnet3";
}

class NicDevice final : public WiredDevice {
 public:
  ~NicDevice() override { steering_.reset(); }

  absl::Status Open(const link::DeviceSpec& spec, const ProbeFunction& probe);

  Assignment Assign(Seat seat) override;

  absl::Status Reserve(uint16_t udp_port, Seat seat) override {
    const std::unique_lock lock = LockControl();
    if (steering_) steering_->Add(udp_port, SteeredQueue(seat));
    return absl::OkStatus();
  }

  void Unreserve(uint16_t udp_port) override {
    const std::unique_lock lock = LockControl();
    if (steering_) steering_->Remove(udp_port);
  }

  bool MapMemory(base::Bytes pages) override {
    const std::unique_lock lock = LockControl();
    return dma_.Add(*port().info().device, pages);
  }

  void UnmapMemory(base::Bytes pages) override {
    const std::unique_lock lock = LockControl();
    dma_.Remove(*port().info().device, pages);
  }

  void AbandonTransmits() override;

 private:
  // Queue 0 is left for what no rule matches.
  uint16_t SteeredQueue(Seat seat) const {
    return 1 + (static_cast<size_t>(seat) - 1) % (port().queues().size() - 1);
  }

  absl::StatusOr<Port::Options> ChooseOptions(const Features& features) const;
  absl::Status TryToStart(Features& features);
  void DescribePort(const Features& features);

  base::Duration ArmInterrupt(Queue& queue) override {
    return interrupts_ ? interrupts_->Arm(queue.index()) : kSleepWithoutInterrupt;
  }

  void Disarm(Queue& queue) override {
    if (interrupts_) interrupts_->Disarm(queue.index());
  }

  std::optional<Steering> steering_;
  std::optional<Interrupts> interrupts_;
  DmaMap dma_;
};

absl::Status NicDevice::Open(const link::DeviceSpec& spec, const ProbeFunction& probe) {
  Features features;
  uint32_t zero_copy = 1;
  absl::Status status = spec.CheckOptions(
      {"ip", "gateway", "next_hop", "vlan", "dscp", "mtu", "queues", "zero_copy"});
  status.Update(mutable_traits().interface.ApplyOptions(spec));
  status.Update(spec.ReadNumber("queues", 1, 256, features.queues));
  status.Update(spec.ReadNumber("zero_copy", 0, 1, zero_copy));
  if (!status.ok()) return status;
  if (traits().interface.host == 0) {
    return absl::InvalidArgumentError(
        "a NIC that DPDK drives needs an address: add ,ip=A.B.C.D/PREFIX");
  }
  features.zero_copy = zero_copy != 0;

  for (;;) {
    absl::StatusOr<std::unique_ptr<Port>> probed = probe();
    if (!probed.ok()) return probed.status();
    set_port(*std::move(probed));
    features.zero_copy = features.zero_copy && CanChainUserMemory(port().info());
    const Features tried = features;
    status = TryToStart(features);
    if (features == tried) break;
    steering_.reset();
    set_port(nullptr);
  }
  if (status.ok()) DescribePort(features);
  return status;
}

absl::StatusOr<Port::Options> NicDevice::ChooseOptions(const Features& features) const {
  const rte_eth_dev_info& info = port().info();
  const uint32_t mtu = traits().interface.mtu;
  const uint32_t most_queues = std::min(info.max_rx_queues, info.max_tx_queues);
  if (mtu > info.max_mtu || features.queues > most_queues) {
    return absl::InvalidArgumentError(
        absl::StrCat("this NIC takes up to mtu=", info.max_mtu, " and queues=", most_queues));
  }
  const uint32_t for_each_cpu =
      1 + std::min(std::thread::hardware_concurrency(), kMostDefaultWorkerQueues);

  // NICs round the size of a receive buffer down, to a multiple of up to 1 KiB.
  const size_t frame_bytes = RTE_ALIGN_CEIL(mtu + net::kMaxEthernetBytes + 64, size_t{1024});
  Port::Options options{
      .queues = static_cast<uint16_t>(features.queues != 0 ? features.queues
                                                           : std::min(for_each_cpu, most_queues)),
      .reports_every_transmit = features.zero_copy,
      .pool = {.buffers = 1024,
               .frame_bytes = frame_bytes,
               .dma_socket = rte_eth_dev_socket_id(port().id())}};
  options.conf.rxmode.mtu = mtu;
  options.conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  options.conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  if (features.zero_copy) options.conf.txmode.offloads |= RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  options.conf.intr_conf.rxq = features.interrupts ? 1 : 0;
  return options;
}

// If it reduces `features`, the port is of no use as it is, and a fresh one is worth a try.
absl::Status NicDevice::TryToStart(Features& features) {
  const absl::StatusOr<Port::Options> options = ChooseOptions(features);
  if (!options.ok()) return options.status();
  absl::Status status = port().Configure(*options);
  if (status.ok()) status = port().Start();

  if (status.ok()) {
    if (options->queues > 1 && !steering_.emplace(port().id(), traits().interface).Works()) {
      steering_.reset();
      if (features.queues == 0) features.queues = 1;
    }
    features.zero_copy = features.zero_copy && ReclaimsOnDemand(port());
  } else if (options->queues > 1 && features.queues == 0) {
    features.queues = 1;
  } else if (features.interrupts) {
    features.interrupts = false;
  } else {
    features.zero_copy = false;
  }
  return status;
}

void NicDevice::DescribePort(const Features& features) {
  Traits& traits = mutable_traits();
  traits.interface.mac = MacOfPort(port().id(), traits.interface.host);
  traits.receive_capacity_bytes = ReceiveRingFrames(port().id(), 0) / 2 * traits.interface.mtu;
  traits.zero_copy = features.zero_copy;
  traits.checksums = (port().info().tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0;
  traits.is_virtual_nic = !IsHardware(port().info());
  if (!traits.is_virtual_nic) traits.delay_allowance = kHardwareDelay;
  if (features.interrupts) interrupts_.emplace(port().id(), port().queues().size()).Connect();
}

Assignment NicDevice::Assign(Seat seat) {
  Assignment assignment = WiredDevice::Assign(seat);
  if (steering_) {
    Queue* own = port().queues()[SteeredQueue(seat)].get();
    assignment = {.home = own, .polled = {own}, .occasional = port().queues().front().get()};
  }
  if (!interrupts_) return assignment;
  if (steering_) assignment.interrupts = {interrupts_->descriptor(0)};
  for (const Queue* queue : assignment.polled) {
    assignment.interrupts.push_back(interrupts_->descriptor(queue->index()));
  }
  return assignment;
}

void NicDevice::AbandonTransmits() {
  const std::unique_lock lock = LockControl();
  std::list<Queue::Guard> guards;
  for (const auto& queue : port().queues()) {
    guards.emplace_back(*queue, Seat::kNobody);
    queue->DropBacklog();
  }
  if (steering_) steering_->Suspend();
  port().Stop();  // Frees what the rings hold.
  if (!port().Start().ok()) {
    for (const auto& queue : port().queues()) queue->SetUp(false);
    return;
  }
  if (steering_) steering_->Resume();
  if (interrupts_) interrupts_->Connect();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenNic(const link::DeviceSpec& spec,
                                                const ProbeFunction& probe) {
  auto device = std::make_unique<NicDevice>();
  if (absl::Status status = device->Open(spec, probe); !status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
