#include "cluster/isolation.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cluster/flows.h"
#include "cluster/frames.h"
#include "wire/notice.h"
#include "wire/packet.h"
#include "wire/record.h"

namespace skua::test {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr uint64_t kBitsPerSecond = 100'000'000'000;

NodeOptions FastNode() {
  return {.link = {.max_datagram_bytes = 4068, .bits_per_second = kBitsPerSecond}};
}

// The payload in a packet's records.
size_t RecordPayload(base::Bytes datagram) {
  base::Bytes rest = RecordsOf(datagram);
  size_t bytes = 0;
  for (wire::ParsedRecord record; wire::ParseRecord(rest, record); record = {}) {
    bytes += record.payload.size();
  }
  return bytes;
}

size_t ChunkPayload(base::Bytes datagram) {
  const base::Bytes body = datagram.subspan(wire::kHeaderBytes);
  wire::Chunk chunk;
  return base::Load<wire::Header>(datagram.data()).type() == wire::PacketType::kData &&
                 !body.empty() && base::Load<wire::Lane>(body.data()) == wire::Lane::kChunk &&
                 wire::ParseChunk(body, chunk)
             ? chunk.payload.size()
             : 0;
}

// Messages a second.
double MeasureRate(Flows& flows, const Flows::Flow& flow, base::Duration duration) {
  const uint64_t before = flow.received;
  flows.RunFor(duration);
  return static_cast<double>(flow.received - before) /
         std::chrono::duration<double>(duration).count();
}

}  // namespace

SlowConsumerResult RunSlowConsumer(const SlowConsumerPlan& plan) {
  Cluster cluster(1);
  cluster.set_checks_invariants(false);
  Flows flows(cluster);
  NodeOptions options = FastNode();
  options.settings.unexpected_messages = plan.stored_messages;
  options.settings.unexpected_bytes = 1024 * plan.stored_messages;
  Node& receiver = cluster.Add(options);
  options.features = plan.sender_features;
  for (size_t i = 0; i < plan.senders; ++i) {
    flows.Start(cluster.Add(options), receiver, {.bytes = plan.bytes, .in_flight = 0, .posted = 0});
  }
  const auto consume = [&](size_t messages) {
    for (size_t i = 0; i < messages; ++i) {
      flows.ConsumeAny(receiver);
      flows.RunFor(plan.gap);
    }
  };
  consume(2 * plan.stored_messages);

  double sent = 0;
  cluster.network().SetFilter([&](const sim::Frame& frame) {
    sent += static_cast<double>(RecordPayload(frame.payload) + ChunkPayload(frame.payload));
    return sim::Verdict();
  });
  const auto taken = [&] {
    uint64_t messages = 0;
    for (const Flows::Flow& flow : flows.all()) messages += flow.received;
    return static_cast<double>(messages * plan.bytes) +
           static_cast<double>(receiver.usage().unexpected_bytes) *
               static_cast<double>(plan.bytes) /
               static_cast<double>(base::SizeClassPool::Cost(plan.bytes));
  };
  const double taken_before = taken();
  std::vector<uint64_t> before;
  for (const Flows::Flow& flow : flows.all()) before.push_back(flow.received);
  consume(plan.measured_messages);
  cluster.network().SetFilter(nullptr);

  double total = 0;
  double squares = 0;
  for (const Flows::Flow& flow : flows.all()) {
    const auto messages = static_cast<double>(flow.received - before[flow.tag]);
    total += messages;
    squares += messages * messages;
  }
  return {.sent_per_taken = sent / (taken() - taken_before),
          .fairness = total * total / (static_cast<double>(plan.senders) * squares),
          .pace = total / static_cast<double>(plan.measured_messages)};
}

double RunNeighbours(const NeighbourPlan& plan) {
  constexpr base::Duration kMeasured = milliseconds(4);
  Cluster cluster(1);
  cluster.set_checks_invariants(false);
  Flows flows(cluster);
  Node& hub = cluster.Add(FastNode());
  const auto start = [&](Node& peer, const FlowPlan& flow) -> Flows::Flow& {
    return plan.hub_sends ? flows.Start(hub, peer, flow) : flows.Start(peer, hub, flow);
  };
  const size_t depth = plan.bytes > Settings().eager_bytes ? 4 : 256;
  const FlowPlan steady = {.bytes = plan.bytes, .in_flight = depth, .posted = 2 * depth};
  const Flows::Flow& healthy = start(cluster.Add(FastNode()), steady);
  flows.RunFor(milliseconds(1));
  const double alone = MeasureRate(flows, healthy, kMeasured);

  FlowPlan bad = steady;
  NodeOptions options = FastNode();
  if (plan.kind == NeighbourPlan::kSlowLink) {
    options.link.bits_per_second = kBitsPerSecond / std::max<size_t>(1000, 10 * plan.neighbours);
  }
  if (plan.kind == NeighbourPlan::kHoarder) {
    bad.in_flight = plan.bytes > kMaxInjectBytes ? SIZE_MAX : 0;
    bad.posted = 0;
    options.settings.unexpected_messages = std::max<size_t>(512, 300'000 / plan.neighbours);
  }
  for (size_t i = 0; i < plan.neighbours; ++i) {
    Node& neighbour = cluster.Add(options);
    if (plan.kind == NeighbourPlan::kRarePoller) neighbour.PollEvery(milliseconds(5));
    start(neighbour, bad);
  }
  if (plan.kind == NeighbourPlan::kDead) {
    flows.RunFor(milliseconds(1));
    for (size_t i = 0; i < plan.neighbours; ++i) cluster.nodes()[2 + i].Kill();
  }
  flows.RunFor(plan.settling);
  return MeasureRate(flows, healthy, 4 * kMeasured) / alone;
}

UrgentResult RunUrgent(const UrgentPlan& plan) {
  constexpr size_t kRoundTrips = 500;
  Cluster cluster(1,
                  {.expedited_dscp = static_cast<uint8_t>(plan.switch_has_priorities ? 34 : 64)});
  cluster.set_checks_invariants(false);
  Flows flows(cluster);
  NodeOptions faster = FastNode();
  faster.link.bits_per_second *= plan.client_speedup;
  Node& client = cluster.Add(faster);
  Node& server = cluster.Add(FastNode());
  std::array<std::byte, 64> payload{};
  const iovec buffer = {payload.data(), payload.size()};
  const auto send = [&](Node& from, Address to, uint32_t reply_to) {
    const message::Request request = {.peer = to,
                                      .buffers = {&buffer, 1},
                                      .target = &from.target(),
                                      .traffic = {plan.priority},
                                      .quiet = true,
                                      .forced = true};
    static_cast<void>(
        from.Submit(from.Begin(message::Draft::Active(request, {.reply_to = reply_to}))));
  };
  base::Time answered;
  server.endpoint().SetHandler(0, [&](const ActiveMessage& request) {
    send(server, request.from.address, request.from.connection);
  });
  client.endpoint().SetHandler(0, [&](const ActiveMessage&) { answered = cluster.now(); });
  const auto time_one = [&] {
    const base::Time start = cluster.now();
    send(client, server.address(), 0);
    while (answered <= start && cluster.now() - start < milliseconds(100))
      flows.RunFor(microseconds(5));
    flows.RunFor(base::Duration(cluster.random().Below(50'000)));
    return answered > start ? answered - start : base::Duration(milliseconds(100));
  };
  UrgentResult result;
  for (int i = 0; i < 3; ++i) result.idle = time_one();

  for (const FlowPlan& load :
       {FlowPlan{.bytes = 1024, .in_flight = message::kMaxQueuedPerPeer - 8, .posted = 2048},
        FlowPlan{.bytes = size_t{4} << 20U, .in_flight = 4, .posted = 8}}) {
    flows.Start(client, server, load);
    if (plan.load_both_ways) flows.Start(server, client, load);
  }
  for (int i = 0; i < 50; ++i) time_one();
  const base::Time start = cluster.now();
  double bytes = 0;
  cluster.network().SetFilter([&](const sim::Frame& frame) {
    if (frame.source == client.address() &&
        !base::Load<wire::Header>(frame.payload.data()).Has(wire::kResent)) {
      bytes += static_cast<double>(RecordPayload(frame.payload) + ChunkPayload(frame.payload));
    }
    return sim::Verdict();
  });
  std::vector<base::Duration> times(kRoundTrips);
  std::ranges::generate(times, time_one);
  cluster.network().SetFilter(nullptr);
  std::ranges::sort(times);
  result.median = times[times.size() / 2];
  result.p99 = times[times.size() * 99 / 100];
  result.utilisation = 8 * bytes / std::chrono::duration<double>(cluster.now() - start).count() /
                       static_cast<double>(kBitsPerSecond);
  result.resent = static_cast<double>(cluster.Total(base::Count::kPacketsResent)) /
                  static_cast<double>(cluster.Total(base::Count::kPacketsSent));
  return result;
}

}  // namespace skua::test
