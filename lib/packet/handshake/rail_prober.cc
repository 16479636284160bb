#include "packet/handshake/rail_prober.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <tuple>
#include <vector>

#include "base/ip_host.h"

namespace skua::packet {
namespace {

uint64_t WordOf(const wire::Header& header) {
  return header.number.value() | uint64_t{header.ack.value()} << 32U;
}

// With the sender's role in it, a challenge cannot be turned back on its sender.
uint64_t ProofOf(const Connection& connection, bool by_initiator, uint64_t time) {
  return base::KeyedHash({connection.cookie(), 0}, {time, uint64_t{by_initiator}});
}

uint64_t ResponseOf(const Connection& connection, uint64_t token) {
  return base::KeyedHash({connection.cookie(), 0}, {token});
}

// The body is in the buffer of the rail's link.
void SendProbe(const Connection& connection, Egress& by, const Destination& to,
               wire::PacketType type, uint64_t word, size_t bytes, base::Time now) {
  const wire::Header header = {.version_and_type = wire::VersionAndType(type),
                               .connection = connection.remote_id(),
                               .number = wire::PacketNumber(static_cast<uint32_t>(word)),
                               .ack = wire::PacketNumber(static_cast<uint32_t>(word >> 32U))};
  if (connection.session() == nullptr) return by.Push(to, header, {bytes}, now);
  by.PushSealed(to, *connection.session(), header, {bytes}, now);
}

unsigned CommonBits(const base::IpHost& one, const base::IpHost& other) {
  const unsigned most = one.is_ipv6() ? 128 : 32;
  unsigned bits = 0;
  while (bits < most && one.SharesPrefix(other, bits + 1)) ++bits;
  return bits;
}

// A rail names one address, and sends from all that its interface has.
std::optional<base::IpHost> OwnHostOfOtherFamily(Egress& rail, const base::IpHost& peer,
                                                 uint16_t port) {
  if (peer.is_link_local()) return std::nullopt;
  base::HostCache& hosts = rail.context().hosts;
  const Address own = rail.outbox().SourceFor(rail.address().port(), hosts.Note(peer, port));
  return own.empty() ? std::nullopt : hosts.Find(own);
}

}  // namespace

uint64_t RailProber::TokenFor(const Connection& connection, const Rail& rail, uint64_t time) const {
  return base::KeyedHash(secret_, {connection.id(), connection.cookie(), rail.index(),
                                   rail.path().remote().key(), time});
}

void RailProber::SendDue(Connection& connection, base::Time now) {
  Multipath& multipath = connection.multipath();
  const bool asks = connection.initiated() && !multipath.is_joined();
  for (const auto& rail : multipath.rails().all()) {
    const bool is_due = multipath.TakeProbe(*rail, asks, now);
    Path& path = rail->path();
    if (rail->TakeNewsForLog()) {
      observer_.OnRailChanged(path.Local(), path.remote(), !rail->health().is_failing());
    }
    std::byte* body = is_due ? path.egress().BodyBuffer() : nullptr;
    if (body == nullptr) continue;
    const auto time = static_cast<uint64_t>(now.time_since_epoch().count());
    const size_t bytes = asks ? wire::kFullRailProbeBytes : sizeof(wire::RailProbe);
    std::memset(body, 0, bytes);
    base::Store(body, wire::RailProbe{time, ProofOf(connection, connection.initiated(), time),
                                      static_cast<uint32_t>(
                                          path.egress().link().MaxDatagramBytes(path.remote()))});
    SendProbe(connection, path.egress(), {path.remote(), path.source_host()},
              wire::PacketType::kPathChallenge, TokenFor(connection, *rail, time), bytes, now);
  }
  connection.WatchRails(now);
}

size_t RailProber::WriteAddresses(std::byte* to) const {
  for (size_t index = 1; index < egress_.rails(); ++index, to += sizeof(wire::RailAddress)) {
    const Address own = egress_.rail(index).address();
    const base::IpHost host = egress_.context().hosts.Find(own).value_or(base::IpHost());
    base::Store(to, wire::RailAddress{host.octets(), own.port()});
  }
  return egress_.rails() - 1;
}

void RailProber::OnChallenge(Connection& connection, const wire::Packet& packet, size_t index,
                             const Destination& sender, base::Time now) {
  const auto probe = base::Load<wire::RailProbe>(packet.body.data());
  if (probe.proof != ProofOf(connection, !connection.initiated(), probe.time)) {
    return egress_.counters().Add(base::Count::kDropBadPath);
  }
  RailSet& rails = connection.multipath().rails();
  Rail* rail = rails.Find(index);
  const bool is_fresh = rail == nullptr || rail->NoteChallenge(probe.time);
  if (index != 0 && !connection.initiated() && is_fresh) {
    // A rail that works moves only when it has been found not to.
    if (rail != nullptr && rail->path().remote() != sender.address) {
      connection.multipath().Doubt(*rail, now);
    }
    if (rail == nullptr || rail->state() <= RailHealth::State::kDown) {
      rail = rails.Lead(index, sender.address, probe.max_frame_bytes, now);
      if (rail != nullptr) {
        rail->NoteChallenge(probe.time);
        rail->path().SetSourceHost(sender.source_host);
      }
    }
    connection.OnRailChallenged(now);
  }
  Egress& by = egress_.rail(index);
  std::byte* body = by.BodyBuffer();
  if (body == nullptr) return;
  wire::RailProbe answer = {
      .time = probe.time,
      .max_frame_bytes = static_cast<uint32_t>(by.link().MaxDatagramBytes(sender.address))};
  if (packet.body.size() >= wire::kFullRailProbeBytes) {
    answer.addresses = static_cast<uint32_t>(WriteAddresses(body + sizeof answer));
  }
  base::Store(body, answer);
  // On the first rail, a peer that has moved is followed by other means.
  SendProbe(connection, by, index == 0 ? connection.destination() : sender,
            wire::PacketType::kPathResponse, ResponseOf(connection, WordOf(packet.header)),
            sizeof answer + answer.addresses * sizeof(wire::RailAddress), now);
}

void RailProber::OnResponse(Connection& connection, const wire::Packet& packet, size_t index,
                            base::Time now) {
  Multipath& multipath = connection.multipath();
  const auto answer = base::Load<wire::RailProbe>(packet.body.data());
  const base::Bytes addresses = packet.body.subspan(sizeof answer);
  Rail* rail = multipath.rails().Find(index);
  if (rail == nullptr || answer.addresses >= wire::kMaxRails ||
      addresses.size() < answer.addresses * sizeof(wire::RailAddress) ||
      WordOf(packet.header) != ResponseOf(connection, TokenFor(connection, *rail, answer.time))) {
    return egress_.counters().Add(base::Count::kDropBadPath);
  }
  const base::Time sent{base::Duration(answer.time)};
  if (sent <= rail->health().last_answered()) return;
  if (rail->state() == RailHealth::State::kNew) {
    rail->path().frame_size().LowerCeiling(answer.max_frame_bytes);
  }
  if (connection.initiated() && !multipath.is_joined()) {
    Join(connection, addresses.first(answer.addresses * sizeof(wire::RailAddress)), now);
  }
  connection.OnRailAnswered(*rail, sent, now);
}

// Each of ours goes with the address that is most like its own, and else in the order given.
void RailProber::Join(Connection& connection, base::Bytes addresses, base::Time now) {
  base::HostCache& hosts = egress_.context().hosts;
  struct Pair {
    unsigned common_bits;
    size_t ours;
    size_t theirs;
    base::IpHost host;
    uint16_t port;
  };
  std::vector<Pair> pairs;
  for (size_t theirs = 1; theirs * sizeof(wire::RailAddress) <= addresses.size(); ++theirs) {
    const auto address =
        base::Load<wire::RailAddress>(&addresses[(theirs - 1) * sizeof(wire::RailAddress)]);
    for (size_t ours = 1; ours < egress_.rails(); ++ours) {
      Egress& rail = egress_.rail(ours);
      std::optional<base::IpHost> own = hosts.Find(rail.address());
      if (!own) continue;
      const base::IpHost host = base::IpHost::FromIpv6(address.host.data(), own->scope());
      if (host.is_wildcard() || host.is_multicast() || address.port == 0) continue;
      if (host.is_ipv6() != own->is_ipv6()) own = OwnHostOfOtherFamily(rail, host, address.port);
      if (!own || (host.is_loopback() && !own->is_loopback())) continue;
      // What hosts have in common beyond their subnet is chance.
      const unsigned bits = std::min(CommonBits(*own, host), own->is_ipv6() ? 64U : 24U);
      pairs.push_back({bits, ours, theirs, host, address.port});
    }
  }
  std::sort(pairs.begin(), pairs.end(), [](const Pair& a, const Pair& b) {
    return std::tuple(b.common_bits, a.ours, a.theirs) <
           std::tuple(a.common_bits, b.ours, b.theirs);
  });
  RailSet& rails = connection.multipath().rails();
  std::array<bool, wire::kMaxRails> is_taken{};
  for (const Pair& pair : pairs) {
    if (is_taken[pair.theirs] || rails.Find(pair.ours) != nullptr) continue;
    is_taken[pair.theirs] =
        rails.Lead(pair.ours, hosts.Note(pair.host, pair.port), SIZE_MAX, now) != nullptr;
  }
  connection.multipath().NoteJoined();
}

}  // namespace skua::packet
