// DPDK's calls on devices and ports, answered by models. A program that links this has no other
// port. Its EAL, pools and timers are DPDK's own.

#include <net/if.h>
#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_flow.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_split.h"
#include "drivers/dpdk/model/nic.h"

namespace {

using Habits = skua::test::Habits;
using ModelNic = skua::test::ModelNic;

// A model, with the mutex held.
class Locked {
 public:
  explicit Locked(uint16_t id) : lock_(ModelNic::Mutex()), nic_(ModelNic::Ports().at(id)) {}
  ModelNic* operator->() const { return nic_; }

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  ModelNic* nic_;
};

ModelNic* ModelOf(const rte_device* device) {
  return reinterpret_cast<ModelNic*>(const_cast<rte_device*>(device));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

int rte_dev_probe(const char* text) {
  const std::lock_guard lock(ModelNic::Mutex());
  const std::vector<std::string> fields = absl::StrSplit(text, ',');
  const std::string& name = fields.front();
  const auto* const habits =
      std::ranges::find(skua::test::kHabits, name.substr(0, name.find('_')), &Habits::name);
  if (habits == skua::test::kHabits.end()) return -ENODEV;
  auto nic = std::make_unique<ModelNic>();
  for (const std::string& field : std::span(fields).subspan(1)) {
    const std::pair<std::string, std::string> argument = absl::StrSplit(field, '=');
    if (!std::set<std::string>{"interface", "starts", "errno", "fixed_key", "dqo", "uio"}.contains(
            argument.first)) {
      return -EINVAL;
    }
    nic->arguments.insert(argument);
  }
  if (nic->arguments.contains("dqo")) {
    rte_log(RTE_LOG_ERR, RTE_LOGTYPE_EAL, "DQO_RDA is not implemented and will be added\n");
  }
  nic->habits = habits;
  nic->name = name;
  nic->id = std::ranges::find(ModelNic::Ports(), nullptr) - ModelNic::Ports().begin();
  nic->mac = {2, 0, 0, 0, 0, static_cast<uint8_t>(name.back())};
  nic->ForgetSettings();
  if (nic->arguments.contains("interface")) nic->mtu = 4000;
  ModelNic*& slot = ModelNic::Ports().at(nic->id);
  slot = nic.release();
  return 0;
}

int rte_dev_remove(rte_device* device) {
  const std::lock_guard lock(ModelNic::Mutex());
  const std::unique_ptr<ModelNic> nic(ModelOf(device));
  if (nic->habits->survives_one_probe && nic->queue_pointers.empty() && !nic->queues.empty()) {
    nic->Misuse("a first try that failed");
  }
  ModelNic::Ports().at(nic->id) = nullptr;
  return 0;
}

const char* rte_dev_name(const rte_device* device) { return ModelOf(device)->name.c_str(); }
const rte_bus* rte_dev_bus(const rte_device* /*device*/) { return nullptr; }
const char* rte_bus_name(const rte_bus* /*bus*/) { return "vdev"; }
int rte_dev_dma_map(rte_device* /*device*/, void* /*at*/, uint64_t /*iova*/, size_t /*size*/) {
  return 0;
}
int rte_dev_dma_unmap(rte_device* /*device*/, void* /*at*/, uint64_t /*iova*/, size_t /*size*/) {
  return 0;
}

int rte_eth_dev_is_valid_port(uint16_t id) { return Locked(id).operator->() != nullptr ? 1 : 0; }

int rte_eth_dev_socket_id(uint16_t /*id*/) { return SOCKET_ID_ANY; }

int rte_eth_dev_owner_set(uint16_t id, const rte_eth_dev_owner* owner) {
  Locked(id)->owner = owner->id;
  return 0;
}

int rte_eth_dev_owner_get(uint16_t id, rte_eth_dev_owner* owner) {
  owner->id = Locked(id)->owner;
  return 0;
}

int rte_eth_dev_info_get(uint16_t id, rte_eth_dev_info* info) {
  const Locked nic(id);
  const Habits& habits = *nic->habits;
  *info = {};
  info->device = reinterpret_cast<rte_device*>(nic.operator->());
  info->driver_name = habits.driver;
  const auto interface = nic->arguments.find("interface");
  if (interface != nic->arguments.end()) info->if_index = if_nametoindex(interface->second.c_str());
  info->max_mtu = habits.most_mtu;
  info->dev_flags = &nic->flags;
  info->max_rx_queues = info->max_tx_queues = habits.most_queues;
  info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_UDP_CKSUM |
                          RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
  info->reta_size = habits.table_size;
  info->hash_key_size = habits.key_bytes;
  info->flow_type_rss_offloads = habits.table_size == 0 ? 0 : RTE_ETH_RSS_UDP;
  return 0;
}

int rte_eth_macaddr_get(uint16_t id, rte_ether_addr* address) {
  std::ranges::copy(Locked(id)->mac, address->addr_bytes);
  return 0;
}

int rte_eth_dev_configure(uint16_t id, uint16_t queues, uint16_t /*same*/,
                          const rte_eth_conf* conf) {
  const Locked nic(id);
  nic->conf = *conf;
  if (!nic->habits->ignores_configured_mtu) nic->mtu = conf->rxmode.mtu;
  nic->queues.resize(queues);
  // iavf has another key each time, unless it is given one.
  const rte_eth_rss_conf& hash = conf->rx_adv_conf.rss_conf;
  if (hash.rss_key != nullptr) {
    if (hash.rss_key_len != nic->key.size()) return -EINVAL;
    std::copy_n(hash.rss_key, nic->key.size(), nic->key.data());
  } else if (nic->habits->name == std::string_view("iavf")) {
    static uint8_t configured = 0;
    std::rotate(nic->key.begin(),
                nic->key.begin() + static_cast<ptrdiff_t>(++configured % nic->key.size()),
                nic->key.end());
  }
  return 0;
}

int rte_eth_dev_set_mtu(uint16_t id, uint16_t mtu) {
  const Locked nic(id);
  if (!nic->habits->has_mtu_call) return -ENOTSUP;
  nic->mtu = mtu;
  return 0;
}

int rte_eth_dev_set_mc_addr_list(uint16_t id, rte_ether_addr* groups, uint32_t count) {
  const Locked nic(id);
  if (!nic->habits->has_group_list) return -ENOTSUP;
  nic->groups.clear();
  for (const rte_ether_addr& group : std::span(groups, count)) {
    nic->groups.insert(std::to_array(group.addr_bytes));
  }
  return 0;
}

int rte_eth_allmulticast_enable(uint16_t id) {
  Locked(id)->hears_all_groups = true;
  return 0;
}

int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t /*id*/, uint16_t* receive, uint16_t* transmit) {
  *receive = *transmit = ModelNic::kRingSlots;
  return 0;
}

int rte_eth_rx_queue_setup(uint16_t id, uint16_t queue, uint16_t /*slots*/, unsigned /*socket*/,
                           const rte_eth_rxconf* /*conf*/, rte_mempool* pool) {
  const Locked nic(id);
  nic->queues.at(queue).nic = nic.operator->();
  nic->queues.at(queue).pool = pool;
  return 0;
}

int rte_eth_tx_queue_setup(uint16_t id, uint16_t /*queue*/, uint16_t /*slots*/, unsigned /*socket*/,
                           const rte_eth_txconf* conf) {
  Locked(id)->report_every = conf->tx_rs_thresh;
  return 0;
}

int rte_eth_rx_queue_info_get(uint16_t /*id*/, uint16_t /*queue*/, rte_eth_rxq_info* info) {
  info->nb_desc = ModelNic::kRingSlots;
  return 0;
}

int rte_eth_dev_start(uint16_t id) {
  const Locked nic(id);
  nic->NoteSlowCall("a start");
  if (!nic->habits->has_reset) nic->broken = false;
  const int result = nic->Start();
  if (nic->breaks_at_start.exchange(false)) {
    nic->broken = true;
    nic->Raise(RTE_ETH_EVENT_INTR_RESET);
  }
  return result;
}

int rte_eth_dev_stop(uint16_t id) {
  Locked(id)->Stop();
  return 0;
}

int rte_eth_dev_close(uint16_t id) { return rte_eth_dev_stop(id); }

int rte_eth_dev_reset(uint16_t id) {
  const Locked nic(id);
  nic->NoteSlowCall("a reset");
  if (!nic->habits->has_reset) return -ENOTSUP;
  if (nic->failing_resets-- > 0) return -EIO;
  nic->Stop();
  nic->ForgetSettings();
  nic->broken = false;
  ++nic->resets;
  return 0;
}

int rte_eth_link_get_nowait(uint16_t id, rte_eth_link* link) {
  const Locked nic(id);
  nic->NoteSlowCall("a look at the link");
  link->link_status = nic->carrier ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN;
  link->link_speed = RTE_ETH_SPEED_NUM_25G;
  if (nic->habits->receives_in_link_call &&
      std::string_view(rte_mempool_get_ops(nic->queues.at(0).pool->ops_index)->name) !=
          "ring_mp_mc") {
    nic->Misuse("a look at the link, with a pool that is for one thread");
  }
  return 0;
}

int rte_eth_dev_fw_version_get(uint16_t /*id*/, char* version, size_t size) {
  std::snprintf(version, size, "1.2.3");
  return 0;
}

int rte_eth_stats_get(uint16_t id, rte_eth_stats* counts) {
  const Locked nic(id);
  nic->NoteSlowCall("a look at the statistics");
  counts->imissed = nic->missed;
  return 0;
}

int rte_eth_tx_done_cleanup(uint16_t id, uint16_t queue, uint32_t /*most*/) {
  const Locked nic(id);
  if (nic->habits->cleanup == Habits::Cleanup::kHarms) nic->Misuse("tx_done_cleanup");
  if (nic->habits->cleanup != Habits::Cleanup::kWorks) return -ENOTSUP;
  nic->ReleaseSent(nic->queues.at(queue), nic->report_every == 1 ? 0 : 32);
  return 0;
}

int rte_eth_dev_callback_register(uint16_t id, rte_eth_event_type event, rte_eth_dev_cb_fn function,
                                  void* context) {
  Locked(id)->callbacks[event] = {function, context};
  return 0;
}

int rte_eth_dev_callback_unregister(uint16_t id, rte_eth_event_type event,
                                    rte_eth_dev_cb_fn /*function*/, void* /*context*/) {
  Locked(id)->callbacks.erase(event);
  return 0;
}

int rte_eth_dev_rx_intr_ctl_q_get_fd(uint16_t id, uint16_t queue) {
  const Locked nic(id);
  return nic->arguments.contains("uio") ? -1 : nic->queues.at(queue).interrupt.get();
}

int rte_eth_dev_rx_intr_enable(uint16_t id, uint16_t queue) {
  const Locked nic(id);
  if (!nic->started) nic->Misuse("an interrupt of a stopped port");
  nic->queues.at(queue).armed = true;
  return 0;
}

int rte_eth_dev_rx_intr_disable(uint16_t id, uint16_t queue) {
  const Locked nic(id);
  if (!nic->started) nic->Misuse("an interrupt of a stopped port");
  nic->queues.at(queue).armed = false;
  nic->queues.at(queue).ever_disarmed = true;
  return 0;
}

int rte_eth_dev_rss_hash_update(uint16_t id, rte_eth_rss_conf* conf) {
  const Locked nic(id);
  if (conf->rss_key_len != nic->key.size()) return -EINVAL;
  if (!nic->arguments.contains("fixed_key"))
    std::copy_n(conf->rss_key, nic->key.size(), nic->key.data());
  nic->key_was_set = true;
  return 0;
}

int rte_eth_dev_rss_hash_conf_get(uint16_t id, rte_eth_rss_conf* conf) {
  std::ranges::copy(Locked(id)->key, conf->rss_key);
  return 0;
}

int rte_eth_dev_rss_reta_update(uint16_t id, rte_eth_rss_reta_entry64* groups, uint16_t size) {
  const Locked nic(id);
  if (size != nic->table.size()) return -EINVAL;
  if (nic->habits->restarts_for_table) nic->Misuse("a new table while the port runs");
  if (nic->habits->refuses_table_before_key && !nic->key_was_set) return -ENOTSUP;
  for (size_t index = 0; index < size; ++index) {
    nic->table[index] = groups[index / 64].reta[index % 64];
  }
  return 0;
}

int rte_flow_isolate(uint16_t id, int set, rte_flow_error* /*error*/) {
  Locked(id)->isolated = set != 0;
  return 0;
}

rte_flow* rte_flow_create(uint16_t id, const rte_flow_attr* /*attributes*/,
                          const rte_flow_item* pattern, const rte_flow_action* actions,
                          rte_flow_error* /*error*/) {
  const Locked nic(id);
  if (!nic->started) nic->Misuse("a rule on a stopped port");
  if (nic->rules.size() == nic->habits->most_rules) return nullptr;
  std::vector<uint16_t> queues;
  if (actions->type == RTE_FLOW_ACTION_TYPE_RSS) {
    if (!nic->habits->has_rss_rules) return nullptr;
    const auto& rss = *static_cast<const rte_flow_action_rss*>(actions->conf);
    queues.assign(rss.queue, rss.queue + rss.queue_num);
  } else {
    queues = {static_cast<const rte_flow_action_queue*>(actions->conf)->index};
  }
  if (queues.front() == 0 && nic->habits->refuses_rule_for_queue_0) return nullptr;
  while (pattern->type != RTE_FLOW_ITEM_TYPE_UDP) ++pattern;
  const rte_flow_item& ip = *(pattern - 1);
  const auto host = ip.type == RTE_FLOW_ITEM_TYPE_IPV6
                        ? skua::base::IpHost::FromIpv6(
                              &static_cast<const rte_flow_item_ipv6*>(ip.spec)->hdr.dst_addr)
                        : skua::base::IpHost::FromIpv4(rte_be_to_cpu_32(
                              static_cast<const rte_flow_item_ipv4*>(ip.spec)->hdr.dst_addr));
  nic->rules.push_back(
      {rte_be_to_cpu_16(static_cast<const rte_flow_item_udp*>(pattern->spec)->hdr.dst_port), queues,
       host});
  return reinterpret_cast<rte_flow*>(&nic->rules.back());
}

int rte_flow_destroy(uint16_t id, rte_flow* flow, rte_flow_error* /*error*/) {
  const Locked nic(id);
  const auto is_it = [flow](const auto& rule) { return &rule == static_cast<void*>(flow); };
  if (nic->rules.remove_if(is_it) == 0) nic->Misuse("a rule that is gone");
  return 0;
}

int rte_flow_flush(uint16_t id, rte_flow_error* /*error*/) {
  Locked(id)->rules.clear();
  return 0;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
