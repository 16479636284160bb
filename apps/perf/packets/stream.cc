#include "perf/packets/stream.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace skua::perf {
namespace {

// Only a generator that is behind, or is not paced, has this many due at once.
constexpr size_t kStreamBurst = 128;

// Exactly in the mix's proportions, in an order that keeps no step with the flows.
std::vector<uint16_t> PayloadLengths(const Mix& sizes, bool ipv6, uint64_t seed) {
  constexpr size_t kLeastLengths = 1000;
  std::vector<uint16_t> cycle;
  for (const WeightedSize& size : sizes) {
    cycle.insert(cycle.end(), size.weight,
                 static_cast<uint16_t>(size.bytes - FrameOverheadBytes(ipv6)));
  }
  std::vector<uint16_t> lengths;
  for (std::mt19937_64 random(seed); lengths.size() < kLeastLengths;) {
    std::shuffle(cycle.begin(), cycle.end(), random);
    lengths.insert(lengths.end(), cycle.begin(), cycle.end());
  }
  return lengths;
}

// The time to finish in: half a percent of the trial, and what its last burst may need.
int64_t OvertimeNs(const Pacing& pacing, const TrialSpec& spec, double rate) {
  const bool bursts = pacing.arrival == Arrival::kBurst && rate > 0;
  return std::max<int64_t>(spec.duration.count() / 200, 1'000'000) +
         (bursts
              ? static_cast<int64_t>(std::min(static_cast<double>(pacing.burst) / rate, 1.0) * 1e9)
              : 0);
}

}  // namespace

uint64_t SamplePeriod(const PacketPlan& plan, double rate, size_t flows) {
  constexpr double kUsualTopRate = 2e6;
  if (rate == 0) rate = kUsualTopRate;
  // One way, samples are all that comes back, and so are kept few.
  auto period =
      static_cast<uint64_t>(plan.direction == Direction::kBoth ? std::max(rate / 50e3, 1.0)
                                                               : std::max(rate / 2e3, 101.0));
  const uint64_t burst = plan.pacing.arrival == Arrival::kBurst ? plan.pacing.burst : 1;
  const std::array<uint64_t, 3> cycles = {flows, burst, kStreamBurst};
  while (std::ranges::any_of(cycles, [&](uint64_t cycle) { return std::gcd(period, cycle) > 1; })) {
    ++period;
  }
  return period;
}

Stream::Stream(const PacketPlan& plan, const TrialSpec& spec, Share share,
               const FrameFormat& format, std::vector<PacketFlow> flows)
    : format_(format),
      flows_(std::move(flows)),
      lengths_(PayloadLengths(spec.sizes, flows_.front().peer.is_ipv6(),
                              plan.seed * share.count + share.index)),
      paced_(spec.rate > 0),
      counted_(spec.count.has_value()),
      sample_period_(
          SamplePeriod(plan, spec.rate / static_cast<double>(share.count), flows_.size())),
      overtime_ns_(OvertimeNs(plan.pacing, spec, spec.rate / static_cast<double>(share.count))),
      schedule_(plan.pacing, {{}}, spec.rate / static_cast<double>(share.count),
                static_cast<double>(share.index) / static_cast<double>(share.count),
                plan.seed * share.count + share.index),
      left_(counted_ ? (*spec.count + share.count - 1 - share.index) / share.count : UINT64_MAX),
      end_ns_(counted_ ? plan.timeout.count() + spec.duration.count() : spec.duration.count()) {
  out_.flows = flows_.size();
}

bool Stream::Advance(DatagramEndpoint& endpoint, int64_t now_ns) {
  if (now_ns >= end_ns_) [[unlikely]] {
    if (cutoff_ns_ == INT64_MAX) cutoff_ns_ = now_ns + overtime_ns_;
    if (!paced_ || now_ns >= cutoff_ns_) return false;
  }
  if (paced_) {
    CollectDue(now_ns);
  } else {
    owed_ = std::min<uint64_t>(kStreamBurst, left_);
  }
  if (owed_ == 0) return now_ns < end_ns_ && left_ > 0;
  SendBurst(endpoint, now_ns);
  return true;
}

void Stream::CollectDue(int64_t now_ns) {
  if (owed_ == 0) owed_since_ns_ = schedule_.due_ns();
  if (now_ns - owed_since_ns_ > kLongestLagNs && !counted_) [[unlikely]] {
    out_.longest_lag_ns = std::max(out_.longest_lag_ns, now_ns - owed_since_ns_);
    SkipUntil(std::min(now_ns, end_ns_));
    owed_since_ns_ = schedule_.due_ns();
  }
  // Rounding may put the frame that is due at the very end a nanosecond before it.
  const int64_t until_ns = std::min(now_ns, end_ns_ - 2);
  const size_t most = std::min<uint64_t>(kStreamBurst, left_);
  for (; owed_ < most && schedule_.due_ns() <= until_ns; ++owed_) schedule_.Advance();
}

void Stream::SkipUntil(int64_t time_ns) {
  const uint64_t skipped = schedule_.CountDueBefore(time_ns - 1);
  schedule_.Skip(skipped);
  out_.unsent += skipped + std::exchange(owed_, 0);
}

void Stream::SendBurst(DatagramEndpoint& endpoint, int64_t now_ns) {
  const std::span<DatagramBuffer> buffers = endpoint.Reserve(owed_);
  if (buffers.empty()) return;
  // In locals, since a store to a payload could otherwise be a store to any member.
  const FrameFormat format = format_;
  const std::span<const PacketFlow> flows = flows_;
  const std::span<const uint16_t> lengths = lengths_;
  size_t flow = next_flow_;
  size_t length = next_length_;
  uint64_t sequence = out_.sent;
  for (DatagramBuffer& buffer : buffers) {
    const bool sampled = sequence == next_sample_;
    if (sampled) {
      next_sample_ += sample_period_;
      ++out_.samples;
    }
    buffer.length = lengths[length];
    buffer.peer = flows[flow].peer;
    buffer.local = flows[flow].local;
    format.Write({static_cast<uint32_t>(sequence++), now_ns, static_cast<uint16_t>(flow), sampled},
                 buffer.data, buffer.length);
    if (++flow == flows.size()) flow = 0;
    if (++length == lengths.size()) length = 0;
  }
  next_flow_ = flow;
  next_length_ = length;
  // Nothing is refused: sizes and ports were checked when the endpoint was opened.
  static_cast<void>(endpoint.Send(buffers.size()));

  out_.sent = sequence;
  out_.last_sent_ns = now_ns;
  if (paced_) out_.longest_lag_ns = std::max(out_.longest_lag_ns, now_ns - owed_since_ns_);
  Timeline::Interval& interval = out_.timeline.At(now_ns);
  interval.sent += std::ssize(buffers);
  interval.lost += std::ssize(buffers);
  owed_ -= buffers.size();
  left_ -= buffers.size();
  // A link that takes only part of each burst must not make the rest seem ever later.
  if (owed_ > 0) owed_since_ns_ = std::max(owed_since_ns_, schedule_.DueNsBefore(owed_));
}

void Stream::Interrupt(int64_t now_ns) {
  out_.interrupted = true;
  end_ns_ = std::min(end_ns_, now_ns);
}

Transmission Stream::Finish() {
  if (counted_) {
    out_.unsent = out_.interrupted ? 0 : left_;
  } else if (paced_) {
    SkipUntil(end_ns_);
  }
  out_.unsent_samples = (out_.unsent + sample_period_ - 1) / sample_period_;
  out_.duration_ns = std::max(counted_ ? 0 : end_ns_, out_.last_sent_ns);
  return out_;
}

}  // namespace skua::perf
