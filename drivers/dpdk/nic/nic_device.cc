#include "dpdk/nic/nic_device.h"

#include <fcntl.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/nic/dma_map.h"
#include "dpdk/nic/steering.h"
#include "dpdk/wired_device.h"

namespace skua::dpdk {
namespace {

constexpr uint32_t kMostDefaultWorkerQueues = 16;

// Some drivers accept a request for interrupts and raise none.
constexpr base::Duration kInterruptInsurance = std::chrono::milliseconds(10);

// What to ask of the port. Each is given up if it turns out not to work.
struct Features {
  uint32_t queues = 0;  // Zero: one for each CPU if they can be steered, and otherwise just one.
  bool interrupts = true;
  bool zero_copy = true;

  bool operator==(const Features&) const = default;
};

bool IsVirtualNic(std::string_view driver) {
  return std::ranges::any_of(
      std::array{"virtio", "vmxnet3", "netvsc", "net_ena", "net_gve", "net_tap"},
      [&](std::string_view name) { return driver.find(name) != std::string_view::npos; });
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

  Assignment Assign(Seat seat) override {
    if (!steering_) return WiredDevice::Assign(seat);
    Queue* own = port().queues()[SteeredQueue(seat)].get();
    return {.home = own, .polled = {own}, .occasional = port().queues().front().get()};
  }

  absl::Status Reserve(uint16_t udp_port, Seat seat) override {
    if (steering_) steering_->Add(udp_port, SteeredQueue(seat));
    return absl::OkStatus();
  }

  void Unreserve(uint16_t udp_port) override {
    if (steering_) steering_->Remove(udp_port);
  }

  bool MapMemory(base::Bytes pages) override { return dma_.Add(*port().info().device, pages); }
  void UnmapMemory(base::Bytes pages) override { dma_.Remove(*port().info().device, pages); }
  void AbandonTransmits() override;

 private:
  // Queue 0 is left for what no rule matches.
  uint16_t SteeredQueue(Seat seat) const {
    return 1 + (static_cast<size_t>(seat) - 1) % (port().queues().size() - 1);
  }

  absl::StatusOr<Port::Options> ChooseOptions(Features& features);
  absl::Status TryToStart(Features& features);
  void DescribePort();
  void FindInterrupts();
  base::Duration ArmInterrupt(Queue& queue) override;
  void Disarm(Queue& queue) override;

  std::optional<Steering> steering_;
  DmaMap dma_;
  bool has_interrupts_ = false;
  std::vector<int> interrupts_;  // For each queue, or empty.
};

absl::Status NicDevice::Open(const link::DeviceSpec& spec, const ProbeFunction& probe) {
  Features features;
  uint32_t zero_copy = 1;
  absl::Status status =
      spec.CheckOptions({"ip", "gateway", "vlan", "dscp", "mtu", "queues", "zero_copy"});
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
    status = TryToStart(features);
    if (!absl::IsAborted(status)) break;
    steering_.reset();
    set_port(nullptr);
  }
  if (status.ok()) DescribePort();
  return status;
}

absl::StatusOr<Port::Options> NicDevice::ChooseOptions(Features& features) {
  const rte_eth_dev_info& info = port().info();
  const uint32_t mtu = traits().interface.mtu;
  const uint32_t most_queues = std::min(info.max_rx_queues, info.max_tx_queues);
  if (mtu > info.max_mtu || features.queues > most_queues) {
    return absl::InvalidArgumentError(
        absl::StrCat("this NIC takes up to mtu=", info.max_mtu, " and queues=", most_queues));
  }
  const uint32_t for_each_cpu =
      1 + std::min(std::thread::hardware_concurrency(), kMostDefaultWorkerQueues);
  // The NIC reaches user memory only if an IOMMU gives it our addresses.
  features.zero_copy = features.zero_copy && rte_eal_iova_mode() == RTE_IOVA_VA &&
                       (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0 &&
                       info.tx_desc_lim.nb_mtu_seg_max != 1;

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

// Fails with kAborted if `features` has been reduced, and a fresh port is worth a try.
absl::Status NicDevice::TryToStart(Features& features) {
  const absl::StatusOr<Port::Options> options = ChooseOptions(features);
  if (!options.ok()) return options.status();
  const Features tried = features;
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
  if (features != tried) return absl::AbortedError("");
  has_interrupts_ = features.interrupts;
  mutable_traits().zero_copy = features.zero_copy;
  mutable_traits().checksums = (options->conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0;
  return status;
}

void NicDevice::DescribePort() {
  Traits& traits = mutable_traits();
  traits.interface.mac = MacOfPort(port().id(), traits.interface.host);
  traits.receive_capacity_bytes = ReceiveRingFrames(port().id(), 0) / 2 * traits.interface.mtu;
  traits.is_virtual_nic = IsVirtualNic(port().info().driver_name);
  if (!traits.is_virtual_nic) {
    traits.delay_allowance = link::Properties().delay_allowance;
  }
  FindInterrupts();
}

void NicDevice::FindInterrupts() {
  for (const auto& queue : port().queues()) {
    const int event =
        has_interrupts_ ? rte_eth_dev_rx_intr_ctl_q_get_fd(port().id(), queue->index()) : -1;
    // Under UIO it is the device's one interrupt, which blocks and which the EAL reads too.
    if (event < 0 || (fcntl(event, F_GETFL) & O_NONBLOCK) == 0) return interrupts_.clear();
    interrupts_.push_back(event);
  }
  for (const int event : interrupts_) switchboard().Watch(event);
}

base::Duration NicDevice::ArmInterrupt(Queue& queue) {
  if (interrupts_.empty()) return kSleepWithoutInterrupt;
  eventfd_t earlier = 0;
  eventfd_read(interrupts_[queue.index()], &earlier);
  return rte_eth_dev_rx_intr_enable(port().id(), queue.index()) == 0 ? kInterruptInsurance
                                                                     : kSleepWithoutInterrupt;
}

void NicDevice::Disarm(Queue& queue) {
  if (!interrupts_.empty()) rte_eth_dev_rx_intr_disable(port().id(), queue.index());
}

void NicDevice::AbandonTransmits() {
  const std::unique_lock no_checks = PauseChecks();
  std::list<BiasedLock::User> visitors;
  std::list<BiasedLock::Guard> guards;
  for (const auto& queue : port().queues()) {
    visitors.emplace_back(queue->lock());
    guards.emplace_back(queue->lock());
    queue->DropBacklog();
  }
  for (const int event : std::exchange(interrupts_, {})) switchboard().Unwatch(event);
  if (steering_) steering_->Suspend();
  port().Stop();  // Frees what the rings hold.
  if (!port().Start().ok()) {
    for (const auto& queue : port().queues()) queue->set_up(false);
    return;
  }
  if (steering_) steering_->Resume();
  FindInterrupts();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenNic(const link::DeviceSpec& spec,
                                                const ProbeFunction& probe) {
  auto device = std::make_unique<NicDevice>();
  if (absl::Status status = device->Open(spec, probe); !status.ok()) return status;
  return device;
}

}  // namespace skua::dpdk
