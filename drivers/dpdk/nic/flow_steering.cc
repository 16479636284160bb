#include <rte_byteorder.h>
#include <rte_flow.h>

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "dpdk/nic/rss_table.h"
#include "dpdk/nic/steering.h"

namespace skua::dpdk {
namespace {

class FlowSteering final : public Steering {
 public:
  FlowSteering(const Port& port, const net::Interface& interface, bool is_isolated,
               Profile::Spreading spreading)
      : port_id_(port.id()),
        table_entries_(port.info().reta_size),
        hashed_kinds_(RssKinds(port.info(), interface)),
        is_tagged_(interface.vlan != 0),
        is_isolated_(is_isolated),
        spreading_(spreading) {}

  bool Add(const base::IpHost& host, uint16_t udp_port, uint16_t queue) override {
    const Target target(host, udp_port);
    Rule& rule = rules_[target] = {.queue = queue};
    return lost_ || Install(target, rule);
  }

  void Remove(const base::IpHost& host, uint16_t udp_port) override {
    const Target target(host, udp_port);
    Uninstall(rules_[target]);
    rules_.erase(target);
    if (by_table_.Erase(host, udp_port) && !lost_) WriteTable();
  }

  bool Spread(const base::IpHost& host, uint16_t udp_port,
              std::span<const uint16_t> queues) override {
    if (spreading_ == Profile::Spreading::kNot) return false;
    if (uses_table() && (hashed_kinds_ & RssKindOf(host)) == 0) return false;
    const Target target(host, udp_port);
    Rule& rule = rules_[target];
    Uninstall(rule);
    rule.spread.assign(queues.begin(), queues.end());
    if (uses_table()) by_table_.Set(host, udp_port, queues);
    if (lost_ || (WriteTable() && Install(target, rule))) return true;
    if (by_table_.Erase(host, udp_port)) WriteTable();
    rule.spread.clear();
    Install(target, rule);
    return false;
  }

  bool WriteTable() const {
    return !uses_table() || WriteRssTable(port_id_, by_table_.Table(table_entries_));
  }

  void Lose() override {
    lost_ = true;
    for (auto& [target, rule] : rules_) rule.flow = nullptr;
  }

  bool Restore() override {
    lost_ = false;
    // Some drivers keep rules across a restart.
    rte_flow_error error{};
    rte_flow_flush(port_id_, &error);
    bool all = WriteTable();
    for (auto& [target, rule] : rules_) all &= Install(target, rule);
    return all;
  }

 private:
  using Target = std::pair<base::IpHost, uint16_t>;

  struct Rule {
    uint16_t queue = 0;
    std::vector<uint16_t> spread;  // If there are any, these queues take its place.
    rte_flow* flow = nullptr;      // Null if it is not in force.
  };

  bool uses_table() const { return spreading_ == Profile::Spreading::kByTable; }

  void Uninstall(Rule& rule) const {
    rte_flow_error error{};
    if (rte_flow* flow = std::exchange(rule.flow, nullptr))
      rte_flow_destroy(port_id_, flow, &error);
  }

  bool Install(const Target& target, Rule& rule) const {
    if (!rule.spread.empty() && uses_table()) return true;
    rule.flow = Create(target, rule);
    // bnxt refuses a rule for queue 0, where frames with no rule go anyway.
    return rule.flow != nullptr || (rule.queue == 0 && rule.spread.empty() && !is_isolated_);
  }

  rte_flow* Create(const Target& target, const Rule& rule) const;

  uint16_t port_id_;
  size_t table_entries_;
  uint64_t hashed_kinds_;
  bool is_tagged_;
  bool is_isolated_;
  Profile::Spreading spreading_;
  bool lost_ = false;
  base::HashMap<Target, Rule> rules_;
  SpreadPorts by_table_;
};

rte_flow* FlowSteering::Create(const Target& target, const Rule& rule) const {
  const auto& [host, udp_port] = target;
  rte_flow_item_ipv4 ip{};
  rte_flow_item_ipv4 ip_mask{};
  ip.hdr.dst_addr = rte_cpu_to_be_32(host.ipv4());
  ip_mask.hdr.dst_addr = UINT32_MAX;
  // The type of this field differs between versions of DPDK.
  rte_flow_item_ipv6 ipv6{};
  rte_flow_item_ipv6 ipv6_mask{};
  std::memcpy(&ipv6.hdr.dst_addr, host.octets().data(), host.octets().size());
  std::memset(&ipv6_mask.hdr.dst_addr, 0xff, host.octets().size());
  rte_flow_item_udp udp{};
  rte_flow_item_udp udp_mask{};
  udp.hdr.dst_port = rte_cpu_to_be_16(udp_port);
  udp_mask.hdr.dst_port = UINT16_MAX;
  const std::array<rte_flow_item, 5> pattern = {{
      {.type = RTE_FLOW_ITEM_TYPE_ETH},
      {.type = is_tagged_ ? RTE_FLOW_ITEM_TYPE_VLAN : RTE_FLOW_ITEM_TYPE_VOID},
      host.is_ipv6()
          ? rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_IPV6, .spec = &ipv6, .mask = &ipv6_mask}
          : rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
      {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};
  const rte_flow_action_queue to_queue{.index = rule.queue};
  const rte_flow_action_rss by_hash{.types = RssKindOf(host),
                                    .queue_num = static_cast<uint32_t>(rule.spread.size()),
                                    .queue = rule.spread.data()};
  const std::array<rte_flow_action, 2> actions = {
      {rule.spread.empty() ? rte_flow_action{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &to_queue}
                           : rte_flow_action{.type = RTE_FLOW_ACTION_TYPE_RSS, .conf = &by_hash},
       {.type = RTE_FLOW_ACTION_TYPE_END}}};
  rte_flow_attr attributes{};
  attributes.ingress = 1;
  rte_flow_error error{};
  return rte_flow_create(port_id_, &attributes, pattern.data(), actions.data(), &error);
}

}  // namespace

std::unique_ptr<Steering> SteerByFlowRules(const Port& port, const net::Interface& interface,
                                           bool is_isolated, Profile::Spreading spreading) {
  auto steering = std::make_unique<FlowSteering>(port, interface, is_isolated, spreading);
  if (!steering->WriteTable()) return nullptr;
  // Some drivers validate rules that they then cannot create.
  constexpr uint16_t kTrialPort = 1;
  const base::IpHost& host = interface.addresses.front().host;
  if (!steering->Add(host, kTrialPort, port.queues().size() - 1)) return nullptr;
  steering->Remove(host, kTrialPort);
  return steering;
}

}  // namespace skua::dpdk
