#include "dpdk/port.h"

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_flow.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "dpdk/eal.h"
#include "dpdk/nic/profile.h"

namespace skua::dpdk {

net::Mac MacOfPort(uint16_t id, const base::IpHost& host) {
  rte_ether_addr address{};
  rte_eth_macaddr_get(id, &address);
  if (rte_is_zero_ether_addr(&address) != 0) {
    address.addr_bytes[0] = RTE_ETHER_LOCAL_ADMIN_ADDR;
    std::copy(host.octets().end() - 4, host.octets().end(), &address.addr_bytes[2]);
  }
  return std::to_array(address.addr_bytes);
}

bool IsHardware(const rte_eth_dev_info& info) {
  const std::string_view bus = rte_bus_name(rte_dev_bus(info.device));
  return (bus == "pci" || bus == "auxiliary") && !ProfileOf(info.driver_name).is_virtual;
}

bool CleansUp(const rte_eth_dev_info& info) {
  return ProfileOf(info.driver_name).zero_copy != Profile::Choice::kNever;
}

size_t ReceiveRingFrames(uint16_t id, uint16_t queue) {
  rte_eth_rxq_info ring{};
  return rte_eth_rx_queue_info_get(id, queue, &ring) == 0 && ring.nb_desc > 0 ? ring.nb_desc : 256;
}

absl::StatusOr<std::unique_ptr<Port>> Port::CreateVirtual(const std::string& driver,
                                                          const std::string& arguments) {
  static std::atomic<unsigned> serial = 0;
  const std::string name = absl::StrCat(driver, "_skua", serial++);
  const std::string action = absl::StrCat("create a ", driver, " port");
  if (absl::Status status = RequireDescriptors(action, 4); !status.ok()) return status;
  uint16_t id = 0;
  int result = rte_eal_hotplug_add("vdev", name.c_str(), arguments.c_str());
  if (result == 0) result = rte_eth_dev_get_port_by_name(name.c_str(), &id);
  // Virtual drivers return -1 for any failure, which is not EPERM.
  if (result != 0) return DpdkError(action, result == -1 ? 0 : result);
  return Claim(id);
}

absl::StatusOr<std::unique_ptr<Port>> Port::Claim(uint16_t id) {
  rte_eth_dev_owner owner{.id = 0, .name = "skua"};
  int result = rte_eth_dev_owner_new(&owner.id);
  if (result == 0) result = rte_eth_dev_owner_set(id, &owner);
  if (result != 0) return DpdkError("become the port's owner", result);
  std::unique_ptr<Port> port(new Port(id));
  result = rte_eth_dev_info_get(id, &port->info_);
  if (result != 0) return DpdkError("read the port's limits", result);
  return port;
}

Port::~Port() {
  Stop();
  rte_eth_dev_close(id_);
  if (info_.device != nullptr) rte_dev_remove(info_.device);
}

absl::Status Port::Configure(const Options& options) {
  options_ = options;
  return SetUp();
}

absl::Status Port::Reset() {
  Stop();
  // For a driver with no reset of its own, a fresh start does the same.
  const int result = rte_eth_dev_reset(id_);
  return result == 0 || result == -ENOTSUP ? SetUp() : DpdkError("reset the NIC", result);
}

absl::Status Port::SetUp() {
  Options options = options_;
  rte_flow_error error{};
  int result = options.isolates ? rte_flow_isolate(id_, 1, &error) : 0;
  if (result != 0) return DpdkError("leave the kernel its traffic", result);
  result = rte_eth_dev_configure(id_, options.queues, options.queues, &options.conf);
  if (result != 0) return DpdkError("configure the port", result);
  result = options.sets_mtu ? rte_eth_dev_set_mtu(id_, options.conf.rxmode.mtu) : 0;
  if (result == -ENOTSUP && options.conf.rxmode.mtu > RTE_ETHER_MTU) {
    return absl::OutOfRangeError(kFixedMtu);
  }
  if (result != 0 && result != -ENOTSUP) return DpdkError("set the MTU", result);
  uint16_t receive_descriptors = options.descriptors;
  uint16_t transmit_descriptors = options.descriptors;
  result = rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_descriptors, &transmit_descriptors);
  if (result != 0) return DpdkError("size the port's rings", result);
  options.pool.buffers += size_t{receive_descriptors} + transmit_descriptors;

  rte_eth_txconf transmit = info_.default_txconf;
  transmit.offloads = options.conf.txmode.offloads;
  if (options.reports_every_transmit) {
    transmit.tx_rs_thresh = 1;
    transmit.tx_thresh.wthresh = 0;
  }
  const auto socket = static_cast<unsigned>(options.pool.dma_socket.value_or(SOCKET_ID_ANY));
  for (uint16_t index = 0; index < options.queues; ++index) {
    if (index == queues_.size()) {
      absl::StatusOr<std::unique_ptr<MbufPool>> pool = MbufPool::Create(options.pool);
      if (!pool.ok()) return pool.status();
      queues_.push_back(std::make_unique<Queue>(
          Queue::Ends{id_, index, index, nullptr, CleansUp(info_)}, *std::move(pool)));
    }
    rte_mempool* buffers = queues_[index]->pool().get();
    result = rte_eth_rx_queue_setup(id_, index, receive_descriptors, socket, nullptr, buffers);
    if (result != 0) return DpdkError(absl::StrCat("set up receive queue ", index), result);
    result = rte_eth_tx_queue_setup(id_, index, transmit_descriptors, socket, &transmit);
    if (result != 0) return DpdkError(absl::StrCat("set up transmit queue ", index), result);
  }
  return absl::OkStatus();
}

absl::Status Port::Start() {
  const int result = rte_eth_dev_start(id_);
  started_ = result == 0;
  if (!started_) return DpdkError("start the port", result);
  hears_groups_ = options_.groups.empty() || JoinGroups();
  return absl::OkStatus();
}

bool Port::JoinGroups() const {
  std::vector<rte_ether_addr> groups;
  for (const net::Mac& group : options_.groups) {
    groups.push_back(std::bit_cast<rte_ether_addr>(group));
  }
  return rte_eth_dev_set_mc_addr_list(id_, groups.data(), groups.size()) == 0 ||
         rte_eth_allmulticast_enable(id_) == 0;
}

void Port::Stop() {
  if (std::exchange(started_, false)) rte_eth_dev_stop(id_);
}

std::optional<uint32_t> Port::LinkSpeed() const {
  rte_eth_link link{};
  const int result = rte_eth_link_get_nowait(id_, &link);
  const bool is_up = result == -ENOTSUP || (result == 0 && link.link_status == RTE_ETH_LINK_UP);
  if (!started_ || !is_up) return std::nullopt;
  return link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed;
}

}  // namespace skua::dpdk
