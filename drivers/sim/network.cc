#include "sim/network.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>

#include "base/poison.h"

namespace skua::sim {
namespace {

uint64_t Digest(uint64_t digest, base::Time time, Packet& packet) {
  std::array<uint64_t, 7> words = {static_cast<uint64_t>(time.time_since_epoch().count()),
                                   packet.source.key(), packet.destination.key(), packet.size};
  base::Copy(reinterpret_cast<std::byte*>(&words[4]), packet.data(),
             std::min<size_t>(packet.size, 3 * sizeof(uint64_t)));
  for (const uint64_t word : words) digest = (std::rotl(digest, 23) ^ word) * 0x9e3779b97f4a7c15U;
  return digest;
}

}  // namespace

Network::Network(uint64_t seed, const Conditions& conditions)
    : random_(seed), conditions_(conditions) {}

Network::~Network() {
  assert(std::ranges::all_of(links_, [](const SimLink* link) { return link == nullptr; }));
  for (; !events_.empty(); events_.pop()) {
    if (events_.top().packet != nullptr) store_.Release(*events_.top().packet);
  }
}

FatTree& Network::UseFatTree(const FatTreeOptions& options) {
  assert(links_.empty());
  tree_ = std::make_unique<FatTree>(options, random_.Next(), store_);
  return *tree_;
}

std::unique_ptr<SimLink> Network::OpenLink(const link::Environment& environment,
                                           const LinkOptions& options) {
  LinkOptions settled = options;
  while (settled.host == 0 && hosts_.contains(next_host_)) ++next_host_;
  if (settled.host == 0) settled.host = next_host_;
  const auto number = static_cast<uint32_t>(links_.size());
  Host& host = hosts_[settled.host];
  host.bits_per_second = options.bits_per_second;
  host.newest_link = number;
  for (const Address other : options.other_hosts) machines_[other] = settled.host;
  if (tree_ != nullptr) tree_->Attach(settled.host, options.place);
  has_rates_ |= options.bits_per_second != 0;
  std::unique_ptr<SimLink> link(new SimLink(*this, number, environment, settled));
  links_.push_back(link.get());
  return link;
}

void Network::Partition(Address one, Address other) {
  Block(one, other);
  Block(other, one);
}

void Network::Heal() {
  blocked_.clear();
  conditions_.loss = conditions_.duplication = conditions_.reordering = conditions_.corruption = 0;
  conditions_.jitter = {};
  if (tree_ != nullptr) tree_->HealAll();
}

void Network::Inject(Address source, Address destination, base::Bytes payload,
                     base::Duration delay) {
  Packet& packet = store_.Take(std::bit_ceil(payload.size()));
  packet.source = source;
  packet.destination = destination;
  packet.to = MachineOf(destination);
  packet.size = static_cast<uint32_t>(payload.size());
  base::Copy(packet.data(), payload.data(), payload.size());
  Schedule(now_ + delay, Step::kArrive, &packet);
}

void Network::MarkReady(SimLink& link) {
  if (!base::List<SimLink>::IsLinked(link)) ready_.PushBack(link);
}

void Network::RunEvents(base::Time until) {
  while (!events_.empty() && events_.top().time <= until) {
    const Event event = events_.top();
    events_.pop();
    now_ = std::max(now_, event.time);
    switch (event.step) {
      case Step::kSwitch:
        Switch(*event.packet);
        break;
      case Step::kEnterQueue:
        EnterQueue(event.link, *event.packet);
        break;
      case Step::kLeaveQueue:
        LeaveQueue(event.link);
        break;
      case Step::kArrive:
        Arrive(*event.packet);
        break;
      case Step::kWake:
        if (links_[event.link] != nullptr) MarkReady(*links_[event.link]);
        break;
    }
  }
}

uint32_t Network::MachineOf(Address address) const {
  if (machines_.empty()) return address.ipv4();
  const auto found = machines_.find(address.WithPort(0));
  return found != machines_.end() ? found->second : address.ipv4();
}

link::Trouble::Kind Network::FindTrouble(const Packet& packet) const {
  using Kind = link::Trouble::Kind;
  if (packet.size > conditions_.hop_datagram_bytes && packet.from != packet.to)
    return Kind::kTooBig;
  if (!hosts_.contains(packet.to)) return Kind::kNoRoute;
  return ports_.contains(Address::FromIpv4(packet.to, packet.destination.port()))
             ? Kind::kNone
             : Kind::kNoListener;
}

void Network::Transmit(Packet& packet, SimLink& sender) {
  packet.to = MachineOf(packet.destination);
  ++statistics_.sent;
  base::Time departure = now_;
  if (has_rates_ && packet.from != packet.to) {
    Host& host = hosts_[packet.from];
    departure = host.up.Carry(now_, packet.size, host.bits_per_second);
  }
  const Verdict verdict =
      filter_ ? filter_({packet.source, packet.destination, packet.payload(), packet.dscp})
              : Verdict();
  link::Trouble trouble = {packet.destination, packet.source.port()};
  if (!verdict.source.empty()) packet.source = verdict.source;
  if (!verdict.destination.empty()) {
    packet.destination = verdict.destination;
    packet.to = MachineOf(packet.destination);
  }
  if (conditions_.icmp && verdict.copies != 0) {
    trouble.kind = FindTrouble(packet);
    trouble.max_datagram_bytes = static_cast<uint16_t>(conditions_.hop_datagram_bytes);
    if (trouble.kind != link::Trouble::Kind::kNone) sender.Report(trouble);
  }
  if (verdict.copies == 0) ++statistics_.filtered;
  if (verdict.copies == 0 || !PathCarries(packet)) {
    store_.Release(packet);
    return;
  }
  packet.congestion_mark = verdict.congestion_mark;
  departure += verdict.delay;
  for (unsigned i = 1; i < verdict.copies; ++i) Disturb(store_.Clone(packet), departure);
  Disturb(packet, departure);
}

bool Network::PathCarries(const Packet& packet) {
  const std::pair hosts(packet.from, packet.to);
  if (!blocked_.empty() && blocked_.contains(hosts)) {
    ++statistics_.partitioned;
    return false;
  }
  if (packet.size > conditions_.hop_datagram_bytes && hosts.first != hosts.second) {
    ++statistics_.too_large;
    return false;
  }
  return true;
}

void Network::Disturb(Packet& packet, base::Time departure) {
  if (Happens(conditions_.loss)) {
    ++statistics_.lost;
    store_.Release(packet);
    return;
  }
  if (Happens(conditions_.duplication)) {
    ++statistics_.duplicated;
    Launch(store_.Clone(packet), departure + UpTo(conditions_.reorder_delay));
  }
  if (packet.size != 0 && Happens(conditions_.corruption)) {
    ++statistics_.corrupted;
    const uint64_t bit = random_.Below(uint64_t{packet.size} * 8);
    packet.data()[bit / 8] ^= std::byte{1} << (bit % 8);
  }
  if (Happens(conditions_.reordering)) {
    ++statistics_.reordered;
    departure += UpTo(conditions_.reorder_delay);
  }
  Launch(packet, departure + UpTo(conditions_.jitter));
}

base::Duration Network::UpTo(base::Duration limit) {
  return limit.count() > 0 ? base::Duration(1 + random_.Below(limit.count())) : base::Duration();
}

void Network::Launch(Packet& packet, base::Time departure) {
  if (tree_ != nullptr && packet.from != packet.to && tree_->Has(packet.to)) {
    Schedule(departure, Step::kEnterQueue, &packet, tree_->FirstLink(packet));
  } else if (has_rates_ && packet.from != packet.to) {
    Schedule(departure + conditions_.delay / 2, Step::kSwitch, &packet);
  } else {
    Schedule(departure + conditions_.delay, Step::kArrive, &packet);
  }
}

void Network::Switch(Packet& packet) {
  base::Time departure = now_;
  if (const auto found = hosts_.find(packet.to); found != hosts_.end()) {
    Host& host = found->second;
    Pipe& pipe = packet.dscp >= conditions_.expedited_dscp ? host.expedited : host.down;
    const auto queued_bytes = static_cast<size_t>(
        std::chrono::duration<double>(std::max(pipe.free, now_) - now_).count() *
        static_cast<double>(host.bits_per_second) / 8);
    if (queued_bytes + packet.size > conditions_.switch_queue_bytes) {
      ++statistics_.switch_drops;
      store_.Release(packet);
      return;
    }
    if (packet.ecn_capable && queued_bytes >= conditions_.ecn_threshold_bytes) {
      ++statistics_.ecn_marks;
      packet.congestion_mark = true;
    }
    departure = pipe.Carry(now_, packet.size, host.bits_per_second);
    if (&pipe != &host.down) host.down.Carry(now_, packet.size, host.bits_per_second);
  }
  Schedule(departure + (conditions_.delay - conditions_.delay / 2), Step::kArrive, &packet);
}

void Network::EnterQueue(uint32_t link, Packet& packet) {
  const bool was_idle = tree_->IsIdle(link);
  if (!tree_->Enqueue(link, packet)) {
    ++statistics_.switch_drops;
    store_.Release(packet);
  } else if (was_idle) {
    Schedule(tree_->StartSending(link, now_), Step::kLeaveQueue, nullptr, link);
  }
}

void Network::LeaveQueue(uint32_t link) {
  const auto [packet, next_link, marked] = tree_->FinishSending(link);
  if (!tree_->IsIdle(link)) {
    Schedule(tree_->StartSending(link, now_), Step::kLeaveQueue, nullptr, link);
  }
  if (packet == nullptr) return;  // The link is dead.
  statistics_.ecn_marks += marked ? 1 : 0;
  const Step step = next_link == FatTree::kArrived ? Step::kArrive : Step::kEnterQueue;
  Schedule(now_ + tree_->hop_delay(), step, packet, next_link);
}

void Network::Arrive(Packet& packet) {
  if (const auto port = ports_.find(Address::FromIpv4(packet.to, packet.destination.port()));
      port != ports_.end()) {
    if (port->second->Accept(packet)) {
      ++statistics_.delivered;
      statistics_.fingerprint = Digest(statistics_.fingerprint, now_, packet);
      base::Poison(packet.data() + packet.size, packet.capacity - packet.size);
      MarkReady(*port->second);
      return;
    }
  } else if (const auto host = hosts_.find(packet.to); host != hosts_.end()) {
    SimLink* link = links_[host->second.newest_link];
    if (link != nullptr) link->counters_.Add(base::Count::kDropNoPort);
  }
  store_.Release(packet);
}

}  // namespace skua::sim
