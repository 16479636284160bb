#include "dpdk/nic/setup.h"

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_version.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/nic/rss_table.h"
#include "dpdk/nic/sharing.h"
#include "link/traffic_classes.h"
#include "net/frame.h"

namespace skua::dpdk {
namespace {

using absl::StrCat;

// More would cost hugepages, and a virtual function of Intel's takes no more without a reset.
constexpr uint32_t kMostDefaultQueues = 16;

constexpr uint32_t kUnsaid = UINT32_MAX;

// The device string's options.
struct Wishes {
  uint32_t queues = kUnsaid;
  uint32_t zero_copy = kUnsaid;
  uint32_t interrupts = kUnsaid;
  uint32_t udp_checksum = 1;
};

// What to ask of the port at one try.
struct Mode {
  enum class Steer : uint8_t { kNot, kByFlowRules, kByRss };

  uint32_t queues = 1;
  Steer steer = Steer::kNot;
  Profile::Spreading spreading = Profile::Spreading::kNot;  // With flow rules.
  bool interrupts = false;
  bool zero_copy = false;

  bool has_rules_and_table() const {
    return steer == Steer::kByFlowRules && spreading == Profile::Spreading::kByTable;
  }
};

bool IsWanted(Profile::Choice choice, uint32_t wish) {
  return choice != Profile::Choice::kNever &&
         (wish == kUnsaid ? choice == Profile::Choice::kByDefault : wish == 1);
}

// Empty if the driver does not tell.
std::string FirmwareOf(const Port& port) {
  std::array<char, 128> version{};
  const bool tells = rte_eth_dev_fw_version_get(port.id(), version.data(), version.size()) == 0;
  return tells ? StrCat(", firmware ", version.data()) : "";
}

class NicStarter {
 public:
  NicStarter(const link::DeviceSpec& spec, const ProbeFunction& probe)
      : spec_(spec), probe_(probe) {}

  absl::StatusOr<StartedNic> Start();

 private:
  const rte_eth_dev_info& info() const { return nic_.port->info(); }
  const Profile& profile() const { return *nic_.profile; }
  uint32_t& mtu() { return nic_.traits.interface.mtu; }
  bool is_isolated() const { return nic_.kernel != nullptr; }
  bool chooses_queues() const { return wishes_.queues == kUnsaid; }

  absl::Status ReadOptions();
  absl::Status Probe();
  absl::Status SettleAddressAndMtu();
  absl::Status ChooseFirstMode();
  std::string ZeroCopyObstacle() const;
  void SteerWithoutFlowRules();
  Port::Options PortOptions() const;
  absl::Status Try();
  bool Retreat(const absl::Status& failure);
  void Describe();

  const link::DeviceSpec& spec_;
  const ProbeFunction& probe_;
  Wishes wishes_;
  Mode first_;
  Mode mode_;
  uint32_t port_mtu_ = 0;  // At least ours.
  bool steering_refused_ = false;
  std::string lost_queues_;      // Why there are fewer than at first, and the cure.
  std::string lost_interrupts_;  // Why there are none.
  StartedNic nic_;
};

absl::StatusOr<StartedNic> NicStarter::Start() {
  absl::Status status = ReadOptions();
  if (status.ok()) status = Probe();
  if (status.ok()) status = SettleAddressAndMtu();
  if (status.ok()) status = ChooseFirstMode();
  if (!status.ok()) return status;
  nic_.runs_timers = profile().uses_timers && rte_thread_register() == 0;
  for (status = Try(); !status.ok(); status = Try()) {
    if (!Retreat(status) || !Probe().ok()) {
      nic_.port.reset();
      if (nic_.runs_timers) rte_thread_unregister();
      return status;
    }
  }
  Describe();
  return std::move(nic_);
}

absl::Status NicStarter::ReadOptions() {
  absl::Status status =
      spec_.CheckOptions({"ip", "gateway", "next_hop", "vlan", "mtu", "queues", "zero_copy",
                          "interrupts", "udp_checksum", "arg.KEY", "eal", "telemetry", "paths"},
                         link::kTrafficClassOptions);
  mtu() = 0;
  status.Update(nic_.traits.interface.ApplyOptions(spec_));
  nic_.traits.interface.SetScope(kScopeWithoutKernel);
  status.Update(spec_.ReadNumber("queues", 1, 256, wishes_.queues));
  status.Update(spec_.ReadNumber("zero_copy", 0, 1, wishes_.zero_copy));
  status.Update(spec_.ReadNumber("interrupts", 0, 1, wishes_.interrupts));
  status.Update(spec_.ReadNumber("udp_checksum", 0, 1, wishes_.udp_checksum));
  return status;
}

absl::Status NicStarter::Probe() {
  nic_.port.reset();
  absl::StatusOr<std::unique_ptr<Port>> port = probe_();
  if (!port.ok()) return port.status();
  nic_.port = *std::move(port);
  nic_.profile = &ProfileOf(info().driver_name);
  if (profile().fatal_words.empty() || !EalHasLogged(profile().fatal_words))
    return absl::OkStatus();
  return absl::UnimplementedError(std::string(profile().fatal_cure));
}

absl::Status NicStarter::SettleAddressAndMtu() {
  uint32_t present = RTE_ETHER_MTU;
  if (profile().shares_with_kernel) {
    absl::StatusOr<std::unique_ptr<KernelInterface>> kernel =
        ShareWithKernel(info().if_index, nic_.traits, nic_.fallbacks);
    if (!kernel.ok()) return kernel.status();
    nic_.kernel = *std::move(kernel);
    // The port's MTU is the kernel's too, and stays as it is left.
    present = KernelMtu(info().if_index).value_or(present);
  }
  if (nic_.traits.interface.addresses.empty()) {
    return absl::InvalidArgumentError(
        "a NIC that DPDK drives needs an address: add ,ip=A.B.C.D/PREFIX or an IPv6 one");
  }
  if (mtu() == 0) mtu() = std::min<uint32_t>({present, info().max_mtu, net::kMaxMtu});
  port_mtu_ = profile().shares_with_kernel ? std::max<uint32_t>(mtu(), present) : mtu();
  return absl::OkStatus();
}

absl::Status NicStarter::ChooseFirstMode() {
  const uint32_t most_queues = std::min(info().max_rx_queues, info().max_tx_queues);
  if (mtu() > info().max_mtu || (!chooses_queues() && wishes_.queues > most_queues)) {
    return absl::InvalidArgumentError(mtu() > info().max_mtu
                                          ? StrCat("this NIC takes up to mtu=", info().max_mtu)
                                          : StrCat("this NIC takes up to queues=", most_queues));
  }
  mode_ = {.queues = chooses_queues() ? std::clamp(std::thread::hardware_concurrency(), 1U,
                                                   std::min(kMostDefaultQueues, most_queues))
                                      : wishes_.queues,
           .interrupts = IsWanted(profile().interrupts, wishes_.interrupts),
           .zero_copy = IsWanted(profile().zero_copy, wishes_.zero_copy)};
  if (mode_.zero_copy || wishes_.zero_copy == 1) {
    const std::string obstacle = ZeroCopyObstacle();
    mode_.zero_copy = obstacle.empty();
    if (!mode_.zero_copy) nic_.fallbacks.push_back("large sends are copied: " + obstacle);
  }
  if (wishes_.interrupts == 1 && !mode_.interrupts) lost_interrupts_ = "its driver has none";
  first_ = mode_;
  if (is_isolated() || (mode_.queues > 1 && profile().has_flow_rules)) {
    mode_.steer = Mode::Steer::kByFlowRules;
    // A driver that restarts the port by itself refills the table, and scatters every frame.
    const bool keeps_table = RssKinds(info(), nic_.traits.interface) != 0 &&
                             !spec_.options.contains(std::string(profile().locked_pools_argument));
    if (keeps_table || profile().spreading == Profile::Spreading::kByRule) {
      mode_.spreading = profile().spreading;
    }
  } else if (mode_.queues > 1) {
    SteerWithoutFlowRules();
  }
  return absl::OkStatus();
}

// Empty if there is none.
std::string NicStarter::ZeroCopyObstacle() const {
  if (profile().zero_copy == Profile::Choice::kNever ||
      (info().tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) == 0 ||
      info().tx_desc_lim.nb_mtu_seg_max == 1) {
    return "its driver cannot lend and return buffers on demand; leave out zero_copy=1";
  }
  if (rte_eal_iova_mode() == RTE_IOVA_VA) return "";
  return "the NIC has no IOMMU to reach a program's memory by; turn one on, or give zero_copy=0";
}

// Takes the next way after the one that the mode has.
void NicStarter::SteerWithoutFlowRules() {
  const bool by_rss =
      mode_.steer != Mode::Steer::kByRss && RssKinds(info(), nic_.traits.interface) != 0;
  mode_.steer = by_rss ? Mode::Steer::kByRss : Mode::Steer::kNot;
  if (by_rss || !chooses_queues()) return;
  // Every worker would have to poll them all.
  mode_.queues = 1;
  lost_queues_ =
      "the NIC takes neither flow rules nor an RSS key; for several workers, give each a NIC";
}

Port::Options NicStarter::PortOptions() const {
  // NICs round the size of a receive buffer down, to a multiple of up to 1 KiB.
  const size_t frame_bytes = RTE_ALIGN_CEIL(
      std::max(port_mtu_, net::kLeastPacketRoom) + net::kMaxEthernetBytes + 64, size_t{1024});
  Port::Options options{.queues = static_cast<uint16_t>(mode_.queues),
                        .reports_every_transmit = mode_.zero_copy,
                        .isolates = is_isolated(),
                        .sets_mtu = profile().sets_mtu_apart,
                        .pool = {.buffers = 1024,
                                 .frame_bytes = frame_bytes,
                                 .dma_socket = rte_eth_dev_socket_id(nic_.port->id())}};
  options.pool.locked = profile().needs_locked_pools ||
                        spec_.options.contains(std::string(profile().locked_pools_argument));
  if (!is_isolated()) options.groups = net::DiscoveryGroups(nic_.traits.interface);
  rte_eth_conf& conf = options.conf;
  conf.rxmode.mtu = port_mtu_;
  conf.rxmode.offloads = info().rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
  conf.txmode.offloads =
      info().tx_offload_capa &
      ((mode_.zero_copy ? RTE_ETH_TX_OFFLOAD_MULTI_SEGS : RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) |
       (wishes_.udp_checksum == 1 ? RTE_ETH_TX_OFFLOAD_UDP_CKSUM : 0));
  if (mode_.steer == Mode::Steer::kByRss || mode_.has_rules_and_table()) {
    conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf.rx_adv_conf.rss_conf.rss_hf = RssKinds(info(), nic_.traits.interface);
  }
  if (mode_.has_rules_and_table() && info().hash_key_size != 0) {
    // Given none, iavf_init_rss draws a new key at every reset, which would move every flow.
    conf.rx_adv_conf.rss_conf.rss_key = OrdinaryRssKey();
    conf.rx_adv_conf.rss_conf.rss_key_len = info().hash_key_size;
  }
  conf.intr_conf.rxq = mode_.interrupts ? 1 : 0;
  // No link interrupt: under UIO drivers drop it for those of the queues, and the state goes stale.
  conf.intr_conf.rmv = (*info().dev_flags & RTE_ETH_DEV_INTR_RMV) != 0 ? 1 : 0;
  return options;
}

absl::Status NicStarter::Try() {
  steering_refused_ = false;
  absl::Status status = nic_.port->Configure(PortOptions());
  if (status.ok()) status = nic_.port->Start();
  if (!status.ok() || mode_.steer == Mode::Steer::kNot) return status;
  nic_.steering =
      mode_.steer == Mode::Steer::kByRss
          ? SteerByRss(*nic_.port, nic_.traits.interface)
          : SteerByFlowRules(*nic_.port, nic_.traits.interface, is_isolated(), mode_.spreading);
  steering_refused_ = nic_.steering == nullptr;
  return steering_refused_ ? DpdkError("lead a UDP port to a queue", ENOTSUP) : status;
}

// Gives up the least that may mend the failure. False if nothing is left.
bool NicStarter::Retreat(const absl::Status& failure) {
  const std::string cause(failure.message());
  const bool can_drop_queues = chooses_queues() && mode_.queues > 1;
  if (steering_refused_ && mode_.has_rules_and_table()) {
    mode_.spreading = Profile::Spreading::kNot;
  } else if (steering_refused_) {
    if (is_isolated()) return false;
    SteerWithoutFlowRules();
  } else if (cause == Port::kFixedMtu) {
    nic_.fallbacks.push_back(StrCat("the MTU is 1500, not ", mtu(), ": ", cause,
                                    "; use a later DPDK, or leave out mtu="));
    port_mtu_ = mtu() = RTE_ETHER_MTU;
  } else if (absl::IsResourceExhausted(failure)) {
    if (!can_drop_queues) return false;
    mode_.queues /= 2;
    lost_queues_ = cause + "; add hugepages, or give the number as queues=";
  } else if (mode_.interrupts) {
    mode_.interrupts = false;
    lost_interrupts_ = cause;
  } else if (mode_.has_rules_and_table()) {
    mode_.spreading = Profile::Spreading::kNot;
    mode_.interrupts = first_.interrupts;
  } else if (can_drop_queues) {
    mode_.queues = 1;
    mode_.interrupts = first_.interrupts;
    lost_queues_ = cause + "; give a number that it takes as queues=";
  } else if (mode_.zero_copy) {
    mode_.zero_copy = false;
    nic_.fallbacks.push_back(StrCat("large sends are copied: ", cause, "; give zero_copy=0"));
  } else {
    return false;
  }
  if (mode_.queues == 1 && !is_isolated()) mode_.steer = Mode::Steer::kNot;
  return true;
}

void NicStarter::Describe() {
  Traits& traits = nic_.traits;
  traits.interface.mac = MacOfPort(nic_.port->id(), traits.interface.addresses.front().host);
  traits.receive_capacity_bytes = ReceiveRingFrames(nic_.port->id(), 0) / 2 * mtu();
  traits.zero_copy = mode_.zero_copy;
  traits.checksums = (PortOptions().conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0;
  traits.is_virtual_nic = !IsHardware(info());
  if (!traits.is_virtual_nic) traits.delay_allowance = kHardwareDelay;
  nic_.interrupts = mode_.interrupts;

  constexpr std::array kSteeringNames = {"", " steered by flow rules", " steered by RSS"};
  nic_.summary =
      StrCat("driver ", info().driver_name, " of ", rte_version(), FirmwareOf(*nic_.port), ", MTU ",
             mtu(), ", ", mode_.queues, mode_.queues == 1 ? " queue pair" : " queue pairs",
             kSteeringNames.at(static_cast<size_t>(mode_.steer)),
             is_isolated() ? ", shared with the kernel" : "",
             mode_.zero_copy ? ", zero copy" : ", sends are copied",
             traits.checksums ? ", UDP checksums" : ", no UDP checksums",
             mode_.interrupts ? ", receive interrupts" : ", no receive interrupts");
  std::vector<std::string>& fallbacks = nic_.fallbacks;
  if (mode_.queues < first_.queues) {
    fallbacks.push_back(
        StrCat("it has ", mode_.queues, " of ", first_.queues, " queue pairs: ", lost_queues_));
  }
  if (mode_.queues > 1 && mode_.steer == Mode::Steer::kNot) {
    fallbacks.emplace_back(
        "every worker polls every queue: the NIC takes neither flow rules nor an RSS key; "
        "leave out queues=");
  }
  if (!mode_.interrupts && !lost_interrupts_.empty()) {
    fallbacks.push_back(
        StrCat("a sleeping worker wakes by a timer, for lack of interrupts: ", lost_interrupts_,
               "; give interrupts=0, or if the NIC is on PCI, bind it to vfio-pci"));
  }
  if (!nic_.port->hears_groups()) {
    fallbacks.emplace_back(
        "the driver cannot be told to let multicast in; if IPv6 neighbours do not find Skua, give "
        "them a static entry for it");
  }
  if (profile().uses_timers && !nic_.runs_timers) {
    fallbacks.emplace_back(
        "the driver's watchdog is not run: DPDK has no lcore to spare; call rte_timer_manage on "
        "the main lcore");
  }
}

}  // namespace

absl::StatusOr<StartedNic> StartNic(const link::DeviceSpec& spec, const ProbeFunction& probe) {
  return NicStarter(spec, probe).Start();
}

}  // namespace skua::dpdk
