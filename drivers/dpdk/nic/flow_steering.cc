#include <rte_byteorder.h>
#include <rte_flow.h>

#include <array>
#include <map>
#include <utility>

#include "dpdk/nic/steering.h"

namespace skua::dpdk {
namespace {

class FlowSteering final : public Steering {
 public:
  FlowSteering(uint16_t port_id, const net::Interface& interface, bool is_isolated)
      : port_id_(port_id), interface_(interface), is_isolated_(is_isolated) {}

  bool Add(uint16_t udp_port, uint16_t queue) override {
    Rule& rule = rules_[udp_port] = {.queue = queue};
    return lost_ || Install(udp_port, rule);
  }

  void Remove(uint16_t udp_port) override {
    rte_flow_error error{};
    if (rte_flow* flow = rules_[udp_port].flow) rte_flow_destroy(port_id_, flow, &error);
    rules_.erase(udp_port);
  }

  void Lose() override {
    lost_ = true;
    for (auto& [udp_port, rule] : rules_) rule.flow = nullptr;
  }

  bool Restore() override {
    lost_ = false;
    // Some drivers keep rules across a restart.
    rte_flow_error error{};
    rte_flow_flush(port_id_, &error);
    bool all = true;
    for (auto& [udp_port, rule] : rules_) all &= Install(udp_port, rule);
    return all;
  }

 private:
  struct Rule {
    uint16_t queue = 0;
    rte_flow* flow = nullptr;  // Null if it is not in force.
  };

  bool Install(uint16_t udp_port, Rule& rule) const {
    rule.flow = Create(udp_port, rule.queue);
    // bnxt refuses a rule for queue 0, where frames with no rule go anyway.
    return rule.flow != nullptr || (rule.queue == 0 && !is_isolated_);
  }

  rte_flow* Create(uint16_t udp_port, uint16_t queue) const;

  uint16_t port_id_;
  net::Interface interface_;
  bool is_isolated_;
  bool lost_ = false;
  std::map<uint16_t, Rule> rules_;
};

rte_flow* FlowSteering::Create(uint16_t udp_port, uint16_t queue) const {
  rte_flow_item_ipv4 ip{};
  rte_flow_item_ipv4 ip_mask{};
  ip.hdr.dst_addr = rte_cpu_to_be_32(interface_.host);
  ip_mask.hdr.dst_addr = UINT32_MAX;
  rte_flow_item_udp udp{};
  rte_flow_item_udp udp_mask{};
  udp.hdr.dst_port = rte_cpu_to_be_16(udp_port);
  udp_mask.hdr.dst_port = UINT16_MAX;
  const std::array<rte_flow_item, 5> pattern = {{
      {.type = RTE_FLOW_ITEM_TYPE_ETH},
      {.type = interface_.vlan != 0 ? RTE_FLOW_ITEM_TYPE_VLAN : RTE_FLOW_ITEM_TYPE_VOID},
      {.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
      {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};
  const rte_flow_action_queue target{.index = queue};
  const std::array<rte_flow_action, 2> actions = {
      {{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &target}, {.type = RTE_FLOW_ACTION_TYPE_END}}};
  rte_flow_attr attributes{};
  attributes.ingress = 1;
  rte_flow_error error{};
  return rte_flow_create(port_id_, &attributes, pattern.data(), actions.data(), &error);
}

}  // namespace

std::unique_ptr<Steering> SteerByFlowRules(const Port& port, const net::Interface& interface,
                                           bool is_isolated) {
  auto steering = std::make_unique<FlowSteering>(port.id(), interface, is_isolated);
  // Some drivers validate rules that they then cannot create.
  constexpr uint16_t kTrialPort = 1;
  if (!steering->Add(kTrialPort, port.queues().size() - 1)) return nullptr;
  steering->Remove(kTrialPort);
  return steering;
}

}  // namespace skua::dpdk
