#include "sim/fat_tree.h"

#include <algorithm>
#include <utility>

#include "base/invariant.h"

namespace skua::sim {
namespace {

constexpr size_t kTiers = 3;

size_t WireBytes(const Packet& packet) { return packet.size + Pipe::kOverheadBytes; }

uint64_t Mix(uint64_t hash, uint64_t word) { return base::Random(hash ^ word).Next(); }

}  // namespace

FatTree::FatTree(const FatTreeOptions& options, uint64_t seed, PacketStore& store)
    : options_(options),
      fan_(options.switch_ports / 2),
      store_(store),
      random_(seed),
      salt_(random_.Next()),
      queues_(2 * kTiers * places()),
      taken_(places()) {
  SKUA_INVARIANT(fan_ != 0 && options.switch_ports % 2 == 0);
}

FatTree::~FatTree() {
  for (Queue& queue : queues_) {
    while (queue.first != nullptr) store_.Release(*std::exchange(queue.first, queue.first->next));
  }
}

void FatTree::Heal(TreeLink link) {
  Queue& queue = queues_[Number(link)];
  queue.part = 1;
  queue.dead = false;
}

void FatTree::HealAll() {
  for (uint32_t link = 0; link < queues_.size(); ++link) Heal(LinkOf(link));
}

void FatTree::Attach(uint32_t host, std::optional<size_t> place) {
  if (Has(host)) return;
  const size_t chosen =
      place.value_or(std::find(taken_.begin(), taken_.end(), false) - taken_.begin());
  SKUA_INVARIANT(chosen < places() && !taken_[chosen]);
  taken_[chosen] = true;
  place_of_[host] = chosen;
}

uint32_t FatTree::Number(TreeLink link) const {
  SKUA_INVARIANT(link.cable < places());
  const size_t cable = static_cast<size_t>(link.tier) * places() + link.cable;
  return static_cast<uint32_t>(2 * cable + static_cast<size_t>(link.direction));
}

TreeLink FatTree::LinkOf(uint32_t number) const {
  return {static_cast<Tier>(number / 2 / places()), number / 2 % places(),
          static_cast<Direction>(number % 2)};
}

uint32_t FatTree::FirstLink(const Packet& packet) const {
  return Number({Tier::kHost, place_of_.at(packet.from), Direction::kUp});
}

// Switches that hashed alike would make the same choice, and leave most of the core unused.
size_t FatTree::Uplink(Tier tier, size_t switch_number, const Packet& packet) const {
  const uint64_t of_switch = Mix(salt_, switch_number * kTiers + static_cast<size_t>(tier));
  return Mix(Mix(of_switch, packet.source.key()), packet.destination.key()) % fan_;
}

uint32_t FatTree::NextLink(TreeLink link, const Packet& packet) const {
  const size_t place = place_of_.at(packet.to);
  const size_t pod = place / places_in_pod();
  const auto up_from = [&](Tier tier, size_t switch_number) {
    return Number(
        {tier, switch_number * fan_ + Uplink(tier, switch_number, packet), Direction::kUp});
  };
  const auto down = [this](Tier tier, size_t cable) {
    return Number({tier, cable, Direction::kDown});
  };
  // An edge switch's nth uplink leads to the nth aggregation switch of its pod.
  const auto down_to_edge = [&](size_t nth) {
    return down(Tier::kEdge, place / fan_ * fan_ + nth);
  };

  const size_t lower_switch = link.cable / fan_;
  if (link.direction == Direction::kDown) {
    if (link.tier == Tier::kHost) return kArrived;
    return link.tier == Tier::kEdge ? down(Tier::kHost, place) : down_to_edge(lower_switch % fan_);
  }
  if (link.tier == Tier::kHost) {
    const size_t edge = link.cable / fan_;
    return edge == place / fan_ ? down(Tier::kHost, place) : up_from(Tier::kEdge, edge);
  }
  if (link.tier == Tier::kEdge) {
    const size_t own_pod = lower_switch / fan_;
    const size_t nth = link.cable % fan_;
    return own_pod == pod ? down_to_edge(nth) : up_from(Tier::kAggregation, own_pod * fan_ + nth);
  }
  // A core switch has the same cable of every pod.
  return down(Tier::kAggregation, pod * places_in_pod() + link.cable % places_in_pod());
}

bool FatTree::Enqueue(uint32_t link, Packet& packet) {
  Queue& queue = queues_[link];
  const size_t bytes = queue.bytes + WireBytes(packet);
  if (queue.first != nullptr &&
      static_cast<double>(bytes) > queue.part * static_cast<double>(options_.queue_bytes)) {
    ++queue.statistics.overflows;
    return false;
  }
  packet.next = nullptr;
  (queue.first == nullptr ? queue.first : queue.last->next) = &packet;
  queue.last = &packet;
  queue.bytes = bytes;
  queue.statistics.most_queued_bytes = std::max(queue.statistics.most_queued_bytes, bytes);
  return true;
}

base::Time FatTree::StartSending(uint32_t link, base::Time now) {
  Queue& queue = queues_[link];
  // The host has already spent the time that its own rate asks.
  const TreeLink which = LinkOf(link);
  if (which.tier == Tier::kHost && which.direction == Direction::kUp && queue.part == 1) return now;
  const double rate = queue.part * static_cast<double>(options_.bits_per_second);
  return queue.pipe.Carry(now, queue.first->size, static_cast<uint64_t>(rate));
}

FatTree::Departure FatTree::FinishSending(uint32_t link) {
  Queue& queue = queues_[link];
  Packet& packet = *std::exchange(queue.first, queue.first->next);
  queue.bytes -= WireBytes(packet);
  if (queue.dead) {
    ++queue.statistics.lost;
    store_.Release(packet);
    return {};
  }
  ++queue.statistics.frames;
  queue.statistics.wire_bytes += WireBytes(packet);
  const bool marked = packet.ecn_capable && Marks(queue);
  queue.statistics.marks += marked ? 1 : 0;
  packet.congestion_mark |= marked;
  return {&packet, NextLink(LinkOf(link), packet), marked};
}

bool FatTree::Marks(const Queue& queue) {
  const double level = static_cast<double>(queue.bytes) / queue.part;
  const auto low = static_cast<double>(options_.ecn_low_bytes);
  const auto high = static_cast<double>(options_.ecn_high_bytes);
  return level > low && (level >= high || random_.Chance((level - low) / (high - low)));
}

}  // namespace skua::sim
