#include "perf/packets/reflector.h"

#include <algorithm>
#include <utility>

namespace skua::perf {
namespace {

int64_t ReadClockNs() { return Clock::now().time_since_epoch().count(); }

}  // namespace

absl::StatusOr<uint16_t> Reflector::Start(uint32_t session, const NativeRoute& route,
                                          const TrialStart& start) {
  constexpr size_t kMostRuns = 256;
  Abandon(session);
  size_t runs = 0;
  for (const Station& station : stations_) runs += station.runs.size();
  if (runs == kMostRuns) return absl::ResourceExhaustedError("a core runs at most 256 trials");

  auto run = std::make_unique<Run>(Run{session, route.peer.WithPort(0), start.echo_all,
                                       Checker(FrameFormat(start.key), start.flows),
                                       LinkDrops::Of(route.worker), ReadClockNs()});
  auto station = std::find_if(stations_.begin(), stations_.end(),
                              [&](const Station& open) { return open.ports == start.ports; });
  if (station == stations_.end()) {
    std::vector<Address> addresses = start.ports.On(route.local);
    auto endpoint = OpenPorts(route.worker, addresses, start.longest_frame_bytes);
    if (!endpoint.ok()) return endpoint.status();
    const PortRange ports = {addresses.front().port(), addresses.size()};
    station = stations_.insert(station, Station{route.worker, ports, *std::move(endpoint)});
    station->endpoint.SetHandler(
        [this, station](std::span<const Datagram> datagrams) { OnDatagrams(*station, datagrams); });
  }
  station->runs.push_back(std::move(run));
  return station->ports.first;
}

Reflector::Run* Reflector::Find(uint32_t session) {
  for (Station& station : stations_) {
    for (const auto& run : station.runs) {
      if (run->session == session) return run.get();
    }
  }
  return nullptr;
}

bool Reflector::Stop(uint32_t session, const TrialStop& stop) {
  Run* run = Find(session);
  if (run != nullptr) run->stop = stop;
  return run != nullptr;
}

void Reflector::Abandon(uint32_t session) {
  std::erase_if(stations_, [session](Station& station) {
    std::erase_if(station.runs, [session](const auto& run) { return run->session == session; });
    return station.runs.empty();
  });
}

int64_t Reflector::Now() {
  if (!now_ns_) now_ns_ = ReadClockNs();
  return *now_ns_;
}

void Reflector::OnDatagrams(Station& station, std::span<const Datagram> datagrams) {
  const int64_t now_ns = Now();
  const bool shared = station.runs.size() > 1;
  Run* run = station.runs.front().get();
  for (const Datagram& datagram : datagrams) {
    const Address host = datagram.peer.WithPort(0);
    if (shared) [[unlikely]] {
      const uint16_t token = FrameFormat::TokenOf(datagram.payload);
      for (const auto& other : station.runs) {
        if (other->generator == host && other->checker.format().token() == token) run = other.get();
      }
    }
    if (host != run->generator) [[unlikely]] {
      run->checker.CountForeign();
      continue;
    }
    FrameHeader header;
    const Checker::Verdict verdict = run->checker.Take(datagram.payload, now_ns, header);
    if (verdict == Checker::Verdict::kRejected || !(run->echo_all || header.sampled)) continue;
    if (std::byte* echo = Echo(station, datagram); echo == nullptr) {
      ++run->unreflected;
    } else if (verdict == Checker::Verdict::kLate) {
      run->checker.format().MarkLate(echo);
    }
  }
}

// Null if it cannot be sent.
std::byte* Reflector::Echo(Station& station, const Datagram& datagram) {
  constexpr size_t kEchoBurst = 32;
  if (datagram.peer.port() == 0) return nullptr;
  if (station.filled == station.reserved.size()) {
    SendEchoes(station);
    station.reserved = station.endpoint.Reserve(kEchoBurst);
    if (station.reserved.empty()) return nullptr;
  }
  DatagramBuffer& buffer = station.reserved[station.filled++];
  std::memcpy(buffer.data, datagram.payload.data(), datagram.payload.size());
  buffer.length = datagram.payload.size();
  buffer.peer = datagram.peer;
  buffer.local = datagram.local;
  return buffer.data;
}

void Reflector::SendEchoes(Station& station) {
  if (station.filled == 0) return;
  station.reserved = {};
  // Nothing is refused: each has the length and the addresses of a datagram that arrived.
  static_cast<void>(station.endpoint.Send(std::exchange(station.filled, 0)));
}

void Reflector::AfterPoll(absl::FunctionRef<void(uint32_t, const TrialReport&)> report) {
  for (Station& station : stations_) SendEchoes(station);
  now_ns_.reset();
  for (Station& station : stations_) {
    for (const auto& run : station.runs) {
      if (run->stop && run->checker.HasSettled(run->stop->sent, run->started_ns, run->stop->wait_ns,
                                               ReadClockNs())) {
        const uint32_t session = run->session;
        return report(session, Finish(station.worker, *run));
      }
    }
  }
}

TrialReport Reflector::Finish(Worker& worker, Run& run) {
  TrialReport report = {run.checker.Finish(run.stop->sent, run.stop->last_sent_ns),
                        run.unreflected};
  const LinkDrops before = run.drops_before;
  Abandon(run.session);
  report.drops = LinkDrops::Of(worker).Since(before);
  return report;
}

}  // namespace skua::perf
