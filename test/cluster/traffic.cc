#include "cluster/traffic.h"

#include <algorithm>
#include <numeric>

#include "cluster/cluster.h"
#include "cluster/tcp_flow.h"
#include "wire/notice.h"
#include "wire/packet.h"

namespace skua::test {
namespace {

constexpr size_t kIpv4AndUdpBytes = 28;
constexpr size_t kSmallBytes = 64;

size_t PayloadBytes(base::Bytes body) {
  if (body.empty()) return 0;
  const auto lane = base::Load<wire::Lane>(body.data());
  if (wire::Chunk chunk; lane == wire::Lane::kChunk && wire::ParseChunk(body, chunk))
    return chunk.payload.size();
  if (lane != wire::Lane::kRequests) return 0;
  size_t bytes = 0;
  body = body.subspan(wire::kLaneHeaderBytes);
  for (wire::ParsedRecord record; wire::ParseRecord(body, record);) bytes += record.payload.size();
  return bytes;
}

class Traffic {
 public:
  explicit Traffic(const TrafficPlan& plan)
      : plan_(plan),
        source_(plan.message_bytes),
        sink_(plan.message_bytes),
        payload_bytes_(plan.senders),
        cluster_(plan.seed, plan.conditions) {
    cluster_.set_checks_invariants(plan.checks_invariants);
    for (size_t i = 0; i < plan.senders + 2; ++i) {
      Node& node = AddNode(i < plan.senders ? plan.sender_speedup : 1);
      node.on_completion = [this, &node](const Completion& end) { OnCompletion(node, end); };
    }
  }

  TrafficResult Run() {
    cluster_.network().conditions().loss = 0;
    for (int i = 0; i < 3; ++i) result_.idle_latency = TimeSmallMessage();
    cluster_.network().conditions() = plan_.conditions;
    const base::Duration tcp_start = plan_.tcp_start.value_or(base::Duration());
    if (tcp_start.count() < 0) {
      StartTcp();
      cluster_.RunFor(-tcp_start);
    }
    for (size_t i = 0; i < plan_.senders * plan_.messages_in_flight; ++i) {
      Post(plan_.message_bytes);
      Send(cluster_.nodes()[i % plan_.senders], plan_.message_bytes);
    }
    if (plan_.tcp_start && !tcp_) {
      cluster_.RunFor(tcp_start);
      StartTcp();
    }
    cluster_.RunFor(plan_.warm_up);
    if (plan_.tcp_leaves) {
      tcp_.reset();
      cluster_.RunFor(plan_.warm_up);
    }
    if (tcp_) tcp_bytes_before_ = tcp_->delivered_bytes();

    cluster_.network().SetFilter([this](const sim::Frame& frame) { return Tally(frame); });
    const base::Time start = cluster_.now();
    std::vector<base::Duration> latencies;
    while (cluster_.now() - start < plan_.measured) latencies.push_back(TimeSmallMessage());
    Summarise(cluster_.now() - start, latencies);
    return result_;
  }

 private:
  Node& timer() { return cluster_.nodes()[plan_.senders]; }
  Node& receiver() { return cluster_.nodes()[plan_.senders + 1]; }

  Node& AddNode(uint64_t speedup) {
    sim::LinkOptions link = plan_.link;
    link.max_datagram_bytes = plan_.mtu - kIpv4AndUdpBytes;
    link.bits_per_second = speedup * plan_.bits_per_second;
    return cluster_.Add({.link = link});
  }

  void StartTcp() { tcp_.emplace(cluster_, AddNode(plan_.sender_speedup), receiver()); }

  void Note(Error result) { result_.failures += result == Error::kNone ? 0 : 1; }

  // A message's tag is its size.
  void Post(size_t size) {
    const iovec buffer = {sink_.data(), size};
    Note(receiver().Submit(receiver().queue().Post(
        {.pattern = {.tag = size, .tagged = true}, .buffers = {&buffer, 1}})));
  }

  void Send(Node& from, size_t size) {
    const iovec buffer = {source_.data(), size};
    Note(from.Submit(from.Begin(message::Draft::TaggedMessage(
        {.peer = receiver().address(), .buffers = {&buffer, 1}, .target = &from.target()}, size))));
  }

  void OnCompletion(Node& node, const Completion& end) {
    Note(end.error);
    if (end.length == kSmallBytes) {
      small_arrived_ |= &node == &receiver();
    } else if (&node == &receiver()) {
      Post(plan_.message_bytes);
    } else {
      Send(node, plan_.message_bytes);
    }
  }

  base::Duration TimeSmallMessage() {
    const base::Time start = cluster_.now();
    small_arrived_ = false;
    Post(kSmallBytes);
    Send(timer(), kSmallBytes);
    cluster_.RunUntil([this] { return small_arrived_; });
    const base::Duration latency = cluster_.now() - start;
    // A random pause, so that the samples do not lock to the senders' rhythm.
    cluster_.RunFor(base::Duration(cluster_.random().Below(2 * latency.count())));
    return latency;
  }

  sim::Verdict Tally(const sim::Frame& frame) {
    const size_t sender = frame.source.ipv4() - cluster_.nodes()[0].address().ipv4();
    if (sender >= plan_.senders) return {};
    const auto header = base::Load<wire::Header>(frame.payload.data());
    if (header.type() != wire::PacketType::kData) return {};
    ++packets_;

    if (header.Has(wire::kResent)) {
      ++resent_packets_;
    } else {
      payload_bytes_[sender] +=
          static_cast<double>(PayloadBytes(frame.payload.subspan(wire::kHeaderBytes)));
    }
    return {};
  }

  void Summarise(base::Duration elapsed, std::vector<base::Duration>& latencies) {
    const auto& bytes = payload_bytes_;
    const double total = std::accumulate(bytes.begin(), bytes.end(), 0.0);
    const double squares = std::inner_product(bytes.begin(), bytes.end(), bytes.begin(), 0.0);
    const double capacity = std::chrono::duration<double>(elapsed).count() *
                            static_cast<double>(plan_.bits_per_second) / 8;
    result_.utilisation = total / capacity;
    if (tcp_) {
      result_.tcp_utilisation =
          static_cast<double>(tcp_->delivered_bytes() - tcp_bytes_before_) / capacity;
    }
    result_.resent = resent_packets_ / packets_;
    result_.fairness = total * total / (static_cast<double>(bytes.size()) * squares);
    std::ranges::sort(latencies);
    result_.median_latency = latencies[latencies.size() / 2];
    result_.p99_latency = latencies[latencies.size() * 99 / 100];
  }

  const TrafficPlan plan_;
  std::vector<std::byte> source_;
  std::vector<std::byte> sink_;
  std::vector<double> payload_bytes_;
  double packets_ = 0;
  double resent_packets_ = 0;
  bool small_arrived_ = false;
  TrafficResult result_;
  Cluster cluster_;
  std::optional<TcpFlow> tcp_;
  uint64_t tcp_bytes_before_ = 0;
};

}  // namespace

TrafficResult RunTraffic(const TrafficPlan& plan) { return Traffic(plan).Run(); }

}  // namespace skua::test
