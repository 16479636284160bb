#include "inspect/readings.h"

#include <algorithm>
#include <cstring>

namespace skua::inspect {
namespace {

template <typename Source>
struct Gauge {
  Reading reading;
  uint64_t (*read)(const Source&);
};

using Usage = message::Usage;
using Peer = message::PeerStatus;

struct Way : packet::PathStatus {
  uint64_t share_percent = 0;
};

constexpr std::array<Gauge<Usage>, std::tuple_size_v<WorkerGauges>> kWorkerGauges = {{
    {{"peers", "Connections"}, [](const Usage& u) -> uint64_t { return u.peers; }},
    {{"outbound", "Operations started and not ended, and reads being served"},
     [](const Usage& u) -> uint64_t { return u.outbound; }},
    {{"inbound", "Transfers part of the way in"},
     [](const Usage& u) -> uint64_t { return u.inbound; }},
    {{"posted", "Receives that wait for a message"},
     [](const Usage& u) -> uint64_t { return u.posted; }},
    {{"unexpected_messages", "Messages that wait for a receive"},
     [](const Usage& u) -> uint64_t { return u.unexpected_messages; }},
    {{"unexpected_bytes", "Memory for those messages and for early frames"},
     [](const Usage& u) -> uint64_t { return u.unexpected_bytes; }},
    {{"copied_bytes", "Memory for injected payloads and long vectors"},
     [](const Usage& u) -> uint64_t { return u.copied_bytes; }},
}};

constexpr std::array<Gauge<Peer>, std::tuple_size_v<decltype(PeerRecord::values)>> kPeerGauges = {{
    {{"resends", "Packets sent again", 0, true}, [](const Peer& p) { return p.resends; }},
    {{"connected", "1 once the handshake is over"},
     [](const Peer& p) -> uint64_t { return p.connected; }},
    {{"round_trip_ns", "The smoothed round trip"},
     [](const Peer& p) -> uint64_t { return p.round_trip.count(); }},
    {{"min_round_trip_ns", "The shortest recent round trip"},
     [](const Peer& p) -> uint64_t { return p.min_round_trip.count(); }},
    {{"window_bytes", "The congestion window"},
     [](const Peer& p) -> uint64_t { return p.window_bytes; }},
    {{"in_flight_bytes", "Sent, and neither acknowledged nor judged lost"},
     [](const Peer& p) -> uint64_t { return p.in_flight_bytes; }},
    {{"frame_bytes", "The largest frame known to pass"},
     [](const Peer& p) -> uint64_t { return p.frame_bytes; }},
    {{"path_bytes", "The longest datagram that the path carries; a longer frame goes in pieces"},
     [](const Peer& p) -> uint64_t { return p.path_bytes; }},
    {{"queued", "Requests that are queued or unacknowledged"},
     [](const Peer& p) -> uint64_t { return p.queued; }},
    {{"headers_only", "1 while the peer gives credit for the headers of messages only"},
     [](const Peer& p) -> uint64_t { return p.announce_only; }},
    {{"paused", "1 while the peer gives no credit at all"},
     [](const Peer& p) -> uint64_t { return p.paused; }},
    {{"shared_memory", "1 if the peer is reached through shared memory"},
     [](const Peer& p) -> uint64_t { return p.local; }},
}};

constexpr std::array<Gauge<Way>, std::tuple_size_v<decltype(PathRecord::values)>> kPathGauges = {{
    {{"in_use", "1 unless it is left out for its losses or its silence"},
     [](const Way& w) -> uint64_t { return w.in_use; }},
    {{"round_trip_ns", "The smoothed round trip"},
     [](const Way& w) -> uint64_t { return w.round_trip.count(); }},
    {{"window_bytes", "The congestion window of the rail"},
     [](const Way& w) -> uint64_t { return w.window_bytes; }},
    {{"frame_bytes", "The largest frame known to pass on the rail"},
     [](const Way& w) -> uint64_t { return w.frame_bytes; }},
    {{"share_percent",
      "A rail's part of the bytes sent to the peer, or a path's part of its rail's"},
     [](const Way& w) { return w.share_percent; }},
    {{"bytes_sent", "Bytes of data packets", 0, true}, [](const Way& w) { return w.bytes_sent; }},
    {{"packets_lost", "Packets judged lost", 0, true}, [](const Way& w) { return w.packets_lost; }},
}};

Way WithShare(const packet::PathStatus& path, std::span<const packet::PathStatus> all) {
  uint64_t total = 0;
  for (const packet::PathStatus& other : all) {
    const bool is_sibling =
        path.entropy ? other.entropy && other.rail == path.rail : !other.entropy;
    if (is_sibling) total += other.bytes_sent;
  }
  return {path, total == 0 ? 0 : (100 * path.bytes_sent + total / 2) / total};
}

template <typename Source, size_t kCount>
std::array<uint64_t, kCount> ReadAll(const std::array<Gauge<Source>, kCount>& gauges,
                                     const Source& source) {
  std::array<uint64_t, kCount> values{};
  for (size_t i = 0; i < kCount; ++i) values[i] = gauges[i].read(source);
  return values;
}

template <typename Source, size_t kCount>
void NameAll(const std::array<Gauge<Source>, kCount>& gauges,
             const std::array<uint64_t, kCount>& values, std::vector<Reading>& readings) {
  for (size_t i = 0; i < kCount; ++i) readings.emplace_back(gauges[i].reading).value = values[i];
}

Reading CounterReading(base::Count count, uint64_t value) {
  const base::CountInfo& info = base::CountTable()[static_cast<size_t>(count)];
  return {info.name, info.meaning, value, true};
}

}  // namespace

WorkerGauges GaugesOf(const message::Usage& usage) { return ReadAll(kWorkerGauges, usage); }

PeerRecords PeersOf(const base::List<message::Endpoint>& endpoints, base::HostCache& hosts,
                    size_t limit) {
  PeerRecords records;
  if (limit == 0) return records;
  std::vector<std::pair<message::Endpoint*, Peer>> all;
  for (message::Endpoint& endpoint : endpoints) {
    for (const Peer& peer : endpoint.Peers()) all.emplace_back(&endpoint, peer);
  }
  const auto kept = std::span(all).first(std::min(limit, all.size()));
  std::ranges::partial_sort(all, all.begin() + std::ssize(kept), {}, [](const auto& entry) {
    return std::tuple(~entry.second.resends, entry.first->address().key(),
                      entry.second.address.key());
  });
  const auto in_full = [&](Address address) {
    return FullAddress{hosts.Find(address).value_or(base::IpHost()), address.port()};
  };
  for (const auto& [endpoint, peer] : kept) {
    const FullAddress moved_to = peer.remote != peer.address ? in_full(peer.remote) : FullAddress();
    for (const packet::PathStatus& path : peer.paths) {
      if (records.paths.size() == kMaxPathRecords) break;
      records.paths.push_back({in_full(path.local), in_full(path.remote),
                               ReadAll(kPathGauges, WithShare(path, peer.paths)),
                               static_cast<uint32_t>(records.peers.size()),
                               static_cast<uint16_t>(path.rail),
                               static_cast<int16_t>(path.entropy ? *path.entropy : -1)});
    }
    records.peers.push_back({in_full(endpoint->address()), in_full(peer.address), moved_to,
                             ReadAll(kPeerGauges, peer), peer.drops,
                             endpoint->KeyOf(peer.address)});
  }
  return records;
}

std::vector<Reading> ReadingsOf(const base::Counters& counters) {
  std::vector<Reading> readings;
  for (const base::CountInfo& info : base::CountTable()) {
    readings.push_back(CounterReading(info.count, counters[info.count]));
  }
  return readings;
}

WorkerReport StartReport(const StatusPage& page) {
  return {.id = page.id,
          .device = {page.device.data(), strnlen(page.device.data(), page.device.size())},
          .readings = ReadingsOf(page.counters)};
}

void FinishReport(WorkerReport& report, const WorkerGauges& gauges, const PeerRecords& records) {
  report.answered = true;
  NameAll(kWorkerGauges, gauges, report.readings);
  // The hosts of a long report, had they only been met, would push each other out of the table.
  using Origin = base::HostTable::Origin;
  const Origin origin =
      records.peers.size() > base::HostTable::kMostMet / 64 ? Origin::kGiven : Origin::kMet;
  const auto name = [origin](const FullAddress& address) {
    return base::HostTable::OfProcess()
        .Intern(address.host, address.port, origin)
        .value_or(base::kAnyIpv6.WithPort(address.port));
  };
  for (const PeerRecord& peer : records.peers) {
    std::vector<Reading> readings;
    NameAll(kPeerGauges, peer.values, readings);
    for (size_t i = 0; i < peer.drops.size(); ++i) {
      readings.push_back(CounterReading(packet::kPeerDrops[i], peer.drops[i]));
    }
    report.peers.push_back({name(peer.local), name(peer.remote), std::move(readings),
                            peer.moved_to.port != 0 ? name(peer.moved_to) : Address(), peer.key});
  }
  for (const PathRecord& record : records.paths) {
    if (record.peer >= report.peers.size()) continue;
    PathReport& path = report.peers[record.peer].paths.emplace_back(PathReport{
        .rail = record.rail, .local = name(record.local), .remote = name(record.remote)});
    if (record.entropy >= 0) path.path = record.entropy;
    NameAll(kPathGauges, record.values, path.readings);
  }
}

}  // namespace skua::inspect
