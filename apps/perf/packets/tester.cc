#include "perf/packets/tester.h"

#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/interrupt.h"
#include "perf/native_transport.h"

namespace skua::perf {
namespace {

// The low 16 bits are the frames' token, which must differ between the cores.
uint64_t NewKey(Share share) {
  std::random_device random;
  const uint64_t token = random() % (UINT16_MAX / share.count) * share.count + share.index;
  return uint64_t{random()} << 32U | uint32_t{random() << 16U} | token;
}

}  // namespace

std::vector<Trial> Crew::Exchange(Share share, Trial part, ControlChannel& control) {
  std::unique_lock lock(mutex_);
  const uint64_t round = round_;
  gathering_.resize(share.count);
  gathering_[share.index] = std::move(part);
  if (++arrived_ == share.count) {
    arrived_ = 0;
    gathered_.swap(gathering_);
    ++round_;
  }
  lock.unlock();
  while (round_ == round) control.Poll();
  return gathered_;  // It changes only when we too have come again.
}

Tester::Tester(const PacketPlan& plan, Worker& worker, Share share, Crew& crew, Monitor& monitor)
    : plan_(plan),
      worker_(worker),
      share_(share),
      crew_(crew),
      monitor_(monitor),
      transport_(OpenNativeTransport(worker)),
      control_(*transport_) {}

absl::Status Tester::Connect() {
  // Open until every core has chosen its ports, or a slower one could be given the same.
  absl::StatusOr<DatagramEndpoint> endpoint;
  return Join({.status = ConnectAlone(endpoint)}).status;
}

absl::Status Tester::ConnectAlone(absl::StatusOr<DatagramEndpoint>& endpoint) {
  const size_t servers = plan_.servers.size();
  const PortRange sources = plan_.source_ports.value_or(PortRange{0, share_.count});
  if (servers > share_.count || sources.count < share_.count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "each core has one server and source ports of its own, and there are ", share_.count,
        " cores, ", servers, " servers and ", sources.count, " source ports: change --cores"));
  }
  server_ = plan_.addresses[share_.index % servers];
  sources_ = sources.Part(share_.index, share_.count).On(Address());
  if (plan_.destination_ports) {
    destinations_ = plan_.destination_ports->Part(share_.index % servers, servers);
  } else if (plan_.far_end != FarEnd::kSkua) {
    destinations_ = {server_.port()};
  }
  if (sources_.size() * destinations_.count > FrameFormat::kMostFlows) {
    return absl::OutOfRangeError("a core has at most 65536 flows: give fewer ports");
  }

  // Before any traffic, find out whether every step can be taken.
  uint64_t longest = 0;
  for (const Mix& sizes : plan_.sizes) longest = std::max(longest, LargestOf(sizes));
  endpoint = OpenPorts(worker_, sources_, longest);
  if (!endpoint.ok()) return endpoint.status();
  if (plan_.far_end == FarEnd::kSkua) return control_.Open(server_.ToString(), plan_.timeout);
  if (plan_.far_end == FarEnd::kEcho) return AwaitFirstEcho(*endpoint);
  return PollUntil([&] { return endpoint->HasCarrier(); },
                   "the link has no carrier. Is its other end up?", [](Clock::time_point) {});
}

absl::Status Tester::PollUntil(absl::FunctionRef<bool()> done, const std::string& if_late,
                               absl::FunctionRef<void(Clock::time_point)> before_poll) {
  const Clock::time_point deadline = Clock::now() + plan_.timeout;
  for (; !done(); control_.Poll()) {
    const Clock::time_point now = Clock::now();
    if (apps::IsInterrupted()) return absl::CancelledError("interrupted");
    if (now > deadline) return absl::DeadlineExceededError(if_late);
    before_poll(now);
  }
  return absl::OkStatus();
}

// So a wrong address gets a few frames and no flood, and switches and neighbours have learnt ours.
absl::Status Tester::AwaitFirstEcho(DatagramEndpoint& endpoint) {
  const FrameFormat format(NewKey(share_));
  const Address peer = server_.WithPort(destinations_.first);
  bool answered = false;
  endpoint.SetHandler([&](std::span<const Datagram> datagrams) {
    for (FrameHeader header; const Datagram& datagram : datagrams) {
      answered =
          answered || format.Read(datagram.payload, header) != FrameFormat::Reading::kForeign;
    }
  });
  const absl::Cleanup forget = [&] { endpoint.SetHandler([](std::span<const Datagram>) {}); };
  Clock::time_point next;
  const auto probe_if_due = [&](Clock::time_point now) {
    if (now < next) return;
    next = now + std::chrono::milliseconds(200);
    const std::span<DatagramBuffer> probe = endpoint.Reserve(1);
    for (DatagramBuffer& buffer : probe) {
      buffer = {buffer.data, FrameFormat::kHeaderBytes, peer};
      format.Write({}, buffer.data, buffer.length);
    }
    static_cast<void>(endpoint.Send(probe.size()));
  };
  const std::string if_late = "no frame came back from " + peer.ToString() +
                              ". Does it return each UDP datagram to its sender?";
  return PollUntil([&] { return answered; }, if_late, probe_if_due);
}

Trial Tester::Run(const TrialSpec& spec) {
  const bool controlled = plan_.far_end == FarEnd::kSkua;
  const uint64_t key = NewKey(share_);
  Trial trial = {.spec = spec, .echoes_all = plan_.direction == Direction::kBoth};
  const LinkDrops drops_before = LinkDrops::Of(worker_);
  {
    absl::StatusOr<DatagramEndpoint> endpoint = OpenPorts(worker_, sources_, LargestOf(spec.sizes));
    trial.status = endpoint.ok() && controlled ? StartReflector(spec, key) : endpoint.status();
    const FrameFormat format(key);
    Stream stream(plan_, spec, share_, format, ListFlows());
    Returns returns(format, sources_.size() * destinations_.count);
    trial.status = Join({.status = trial.status}).status;
    if (!trial.status.ok()) return trial;

    endpoint->SetHandler(std::bind_front(&Returns::OnDatagrams, &returns));
    Transmit(*endpoint, stream, returns, trial);
    const int64_t ended_ns = returns.ReadClock();
    AwaitReturns(returns, trial, ended_ns);
    if (controlled) {
      trial.status = StopReflector(trial);
      // The report of a reflector that was held up can overtake its echoes.
      returns.TakeCount();
      AwaitReturns(returns, trial, ended_ns);
    }
    returns.Publish(trial.out.sent, monitor_, trial.round_trip_ns);
    trial.out.timeline.Merge(returns.timeline());
    if (plan_.far_end != FarEnd::kNone) {
      trial.near = returns.checker().Finish(trial.out.sent, trial.out.last_sent_ns);
    }
  }
  Join({});  // The overruns of a shared device go to any core that polls, even one that is done.
  trial.near_drops = LinkDrops::Of(worker_).Since(drops_before);
  return Join(std::move(trial));
}

std::vector<PacketFlow> Tester::ListFlows() const {
  std::vector<PacketFlow> flows;
  for (const Address peer : destinations_.On(server_)) {
    // The first port is the default, which the library need not look up.
    for (const Address local : sources_) {
      flows.push_back({local == sources_.front() ? Address() : local, peer});
    }
  }
  return flows;
}

void Tester::Transmit(DatagramEndpoint& endpoint, Stream& stream, Returns& returns, Trial& trial) {
  constexpr size_t kFullPoll = 32;
  constexpr int kMostPollsInARow = 8;
  returns.Start();
  int64_t next_tick_ns = 0;
  for (int64_t now_ns = 0; stream.Advance(endpoint, now_ns); now_ns = returns.ReadClock()) {
    // Receiving comes first, or our own queue would lose what the network did not.
    for (int polls = 0; polls < kMostPollsInARow; ++polls) {
      control_.Poll();
      if (returns.TakeCount() < kFullPoll) break;
    }
    if (now_ns < next_tick_ns) continue;
    next_tick_ns = now_ns + Timeline::kShortestIntervalNs;
    returns.Publish(stream.sent(), monitor_, trial.round_trip_ns);
    if (apps::IsInterrupted()) stream.Interrupt(now_ns);
  }
  trial.out = stream.Finish();
}

void Tester::AwaitReturns(Returns& returns, const Trial& trial, int64_t ended_ns) {
  const uint64_t expected = trial.echoes_all ? trial.out.sent : trial.out.samples;
  const int64_t began_ns = returns.ReadClock();
  // Duplicates in a loop would never let it settle.
  const int64_t deadline_ns = began_ns + (plan_.wait + plan_.timeout).count();
  for (int64_t now_ns = began_ns;
       now_ns < deadline_ns &&
       !returns.checker().HasSettled(expected, ended_ns, plan_.wait.count(), now_ns);
       now_ns = returns.ReadClock()) {
    control_.Poll();
    returns.TakeCount();
  }
}

absl::Status Tester::StartReflector(const TrialSpec& spec, uint64_t key) {
  const TrialStart start = {
      .key = key,
      .flows = sources_.size() * destinations_.count,
      .ports = destinations_,
      .longest_frame_bytes = LargestOf(spec.sizes),
      .echo_all = plan_.direction == Direction::kBoth,
      .lifetime_s = SessionLifetimeSeconds(spec.duration + 2 * (plan_.wait + plan_.timeout))};
  const absl::StatusOr<std::string> answer =
      control_.Ask(Kind::kStartTrial, start.Encode(), plan_.timeout);
  if (!answer.ok()) return answer.status();
  destinations_.first = static_cast<uint16_t>(Reader(*answer).Number());
  return destinations_.first != 0 ? absl::OkStatus()
                                  : absl::DataLossError("the server's answer makes no sense");
}

absl::Status Tester::StopReflector(Trial& trial) {
  const TrialStop stop = {trial.out.sent, trial.out.last_sent_ns, plan_.wait.count()};
  const absl::StatusOr<std::string> answer =
      control_.Ask(Kind::kStopTrial, stop.Encode(), plan_.wait + plan_.timeout);
  if (!answer.ok()) {
    return {answer.status().code(),
            absl::StrCat("the reflector's counts are missing: ", answer.status().message())};
  }
  if (TrialReport report; report.Decode(AsBytes(*answer))) {
    trial.far = std::move(report);
    return absl::OkStatus();
  }
  return absl::DataLossError("the server's report makes no sense");
}

Trial Tester::Join(Trial part) {
  const std::vector<Trial> parts = crew_.Exchange(share_, std::move(part), control_);
  Trial sum = parts.front();
  // Each core that shares a server hears of all its drops.
  std::vector<LinkDrops> by_server(plan_.servers.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    const Trial& other = parts[index];
    if (!other.far) sum.far.reset();
    if (sum.far) {
      LinkDrops& most = by_server[index % by_server.size()];
      most = {std::max(most.sending, other.far->drops.sending),
              std::max(most.receiving, other.far->drops.receiving)};
    }
    if (index > 0) sum.Merge(other);
  }
  if (sum.far) {
    sum.far->drops = {};
    for (const LinkDrops& drops : by_server) sum.far->drops.Add(drops);
  }
  return sum;
}

}  // namespace skua::perf
