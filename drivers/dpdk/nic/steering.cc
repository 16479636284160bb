#include "dpdk/nic/steering.h"

#include <rte_byteorder.h>

#include <array>
#include <utility>

namespace skua::dpdk {

rte_flow* Steering::Create(uint16_t udp_port, uint16_t queue) const {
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

void Steering::Destroy(rte_flow*& flow) const {
  rte_flow_error error{};
  if (flow != nullptr) rte_flow_destroy(port_id_, std::exchange(flow, nullptr), &error);
}

bool Steering::Works() {
  // Some drivers validate rules that they then cannot create.
  rte_flow* trial = Create(1, 1);
  const bool works = trial != nullptr;
  Destroy(trial);
  return works;
}

void Steering::Add(uint16_t udp_port, uint16_t queue) {
  rules_[udp_port] = {queue, Create(udp_port, queue)};
}

void Steering::Remove(uint16_t udp_port) {
  Destroy(rules_[udp_port].flow);
  rules_.erase(udp_port);
}

void Steering::Suspend() {
  for (auto& [udp_port, rule] : rules_) Destroy(rule.flow);
}

void Steering::Resume() {
  for (auto& [udp_port, rule] : rules_) {
    if (rule.flow == nullptr) rule.flow = Create(udp_port, rule.queue);
  }
}

}  // namespace skua::dpdk
