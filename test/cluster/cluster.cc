#include "cluster/cluster.h"

#include <algorithm>

namespace skua::test {

Cluster::Cluster(uint64_t seed, const sim::Conditions& conditions)
    : network_(seed, conditions), random_(~seed) {}

Address Cluster::Host(uint32_t number, bool ipv6) {
  if (!ipv6) return Address::FromIpv4(number, 0);
  base::IpHost::Octets octets = base::IpHost::FromIpv4(number).octets();
  octets[0] = 0xfd;
  return host_table_.Intern(base::IpHost::FromIpv6(octets.data()), 0).value();
}

Node& Cluster::Add(const NodeOptions& options) {
  NodeOptions whole = options;
  if (whole.keys.empty()) whole.keys = keys_;
  if (whole.machine == 0) whole.machine = machine_;
  whole.first_count = first_count_;
  return nodes_.emplace_back(*this, nodes_.size(), whole);
}

bool Cluster::RunUntil(const std::function<bool()>& done, base::Duration limit) {
  const base::Time end = now() + limit;
  while (!done()) {
    if (!Step(end)) return done();
  }
  return true;
}

void Cluster::RunFor(base::Duration duration) {
  const base::Time end = now() + duration;
  while (Step(end)) {
  }
}

uint64_t Cluster::Total(base::Count count) const {
  uint64_t total = 0;
  for (const Node& node : nodes_) total += node.count(count);
  return total;
}

void Cluster::Schedule(Node& node, base::Time time) {
  if (time >= node.next_poll_) return;
  node.next_poll_ = time;
  wakeups_.emplace(time, node.index());
}

// Does everything that happens at the next instant, unless that lies beyond `end`.
bool Cluster::Step(base::Time end) {
  bool worked = false;
  const base::Time next =
      std::min(network_.next_event(), wakeups_.empty() ? base::kNever : wakeups_.top().first);
  network_.AdvanceTo(std::min(next, end));
  while (sim::SimLink* link = network_.PopReady()) {
    Poll(nodes_[link->tag()]);
    worked = true;
  }
  while (!wakeups_.empty() && wakeups_.top().first <= now()) {
    const auto [time, index] = wakeups_.top();
    wakeups_.pop();
    if (nodes_[index].next_poll_ == time) Poll(nodes_[index]);
  }
  return worked || next <= end;
}

void Cluster::Poll(Node& node) {
  ++polls_;
  node.next_poll_ = base::kNever;
  node.Poll();
}

}  // namespace skua::test
