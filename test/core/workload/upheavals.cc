#include "core/workload/upheavals.h"

#include <algorithm>

namespace skua::test {

Upheavals::Upheavals(World& world)
    : world_(world),
      moves_(world.Chance(0.4)),
      shrinks_(world.Chance(0.6) && (world.kills() || std::ranges::none_of(world.nodes(), IsOld))),
      outside_(world.nodes().size()) {
  world.lab().network().conditions().icmp = world.Chance(0.5);
}

void Upheavals::Act() {
  if (world_.lab().is_keyed() && world_.Chance(0.03)) {
    const uint64_t first = 1 + world_.Below(2);
    world_.AnyNode().SetKeys({TestKey(first), TestKey(3 - first)});
  }
  if (moves_ && world_.Chance(0.05)) {
    const Node& node = world_.AnyNode();
    const Address host =
        world_.Chance(0.5) ? node.address()
                           : world_.lab().Host(0x0b000001 + static_cast<uint32_t>(world_.Below(3)),
                                               node.address().is_ipv6());
    outside_[node.index()] = host.WithPort(static_cast<uint16_t>(20'000 + inside_.size()));
    inside_[outside_[node.index()].key()] = node.address();
  }
  if (const Node& first = world_.nodes().front(); !first.options().rails.empty()) CutARail();
  if (shrinks_ && world_.Chance(0.03)) {
    for (Node& node : world_.nodes()) {
      if (IsOld(node)) world_.Disturb(node);
    }
    world_.lab().network().conditions().hop_datagram_bytes =
        wire::kLeastFrameBytes +
        (world_.Chance(0.3) ? 0 : world_.Below(world_.Chance(0.7) ? 1000 : 9000));
  }
}

// Frames may have grown past the path's first size, so to go back to that could be a shrink too.
void Upheavals::End() {
  if (!shrinks_ || std::ranges::none_of(world_.nodes(), IsOld)) return;
  world_.lab().network().conditions().hop_datagram_bytes = SIZE_MAX;
}

// Between two nodes, one way or both. A first rail is needed to connect, so it is never out for
// long.
void Upheavals::CutARail() {
  if (!world_.Chance(0.05)) return;
  const Node& from = world_.AnyNode();
  const Node& to = world_.AnyNode();
  const size_t rail = world_.Below(3);
  const base::Duration time =
      world_.Below(rail == 0 || world_.Chance(0.5) ? 20'000 : 20'000'000) * 1us;
  const base::Time until = world_.lab().now() + time;
  cut_until_[{from.HostOfRail(rail).key(), to.HostOfRail(rail).key()}] = until;
  if (world_.Chance(0.5))
    cut_until_[{to.HostOfRail(rail).key(), from.HostOfRail(rail).key()}] = until;
}

sim::Verdict Upheavals::Translate(const sim::Frame& frame) const {
  const auto cut =
      cut_until_.find({frame.source.WithPort(0).key(), frame.destination.WithPort(0).key()});
  if (cut != cut_until_.end() && world_.lab().now() < cut->second) return {.copies = 0};
  sim::Verdict verdict;
  if (const auto found = inside_.find(frame.destination.key()); found != inside_.end()) {
    verdict.destination = found->second;
  }
  const wire::PacketType type = base::Load<wire::Header>(frame.payload.data()).type();
  if (type >= wire::PacketType::kHello && type <= wire::PacketType::kRefuse) return verdict;
  for (const Node& node : world_.nodes()) {
    if (node.address() == frame.source) verdict.source = outside_[node.index()];
  }
  return verdict;
}

}  // namespace skua::test
