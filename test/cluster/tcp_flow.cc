#include "cluster/tcp_flow.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>

namespace skua::test {
namespace {

constexpr uint16_t kPort = 5001;
constexpr uint64_t kTick = UINT64_MAX;  // In place of an ack's number: the retransmission timer.
constexpr base::Duration kTimeout = std::chrono::milliseconds(200);
constexpr double kBeta = 0.7;
constexpr double kCubicScale = 0.4;

}  // namespace

TcpFlow::End::End(TcpFlow& flow, Node& node, Handler handler)
    : flow_(flow),
      node_(node),
      handler_(handler),
      address_(node.device().Bind(Address::FromIpv4(node.address().ipv4(), kPort), *this).value()) {
}

TcpFlow::End::~End() { node_.device().Unbind(kPort); }

bool TcpFlow::End::Send(Address to, uint64_t number, size_t bytes) {
  link::Outgoing frame = {
      .destination = to, .size = static_cast<uint32_t>(bytes), .source_port = kPort};
  if (node_.link().Allocate({&frame.buffer, 1}) == 0) return false;
  std::memset(frame.buffer.data, 0, bytes);
  base::Store(frame.buffer.data, number);
  node_.link().Send(flow_.cluster_.now(), {&frame, 1});
  return true;
}

void TcpFlow::End::OnFrames(std::span<const link::Incoming> frames, base::Time /*now*/) {
  for (const link::Incoming& frame : frames) {
    (flow_.*handler_)(base::Load<uint64_t>(frame.payload.data()));
  }
}

TcpFlow::TcpFlow(Cluster& cluster, Node& from, Node& to)
    : cluster_(cluster),
      segment_bytes_(from.options().link.max_datagram_bytes),
      sender_(*this, from, &TcpFlow::OnAck),
      receiver_(*this, to, &TcpFlow::OnSegment) {
  OnTick();
}

void TcpFlow::OnSegment(uint64_t number) {
  delivered_bytes_ += segment_bytes_;
  receiver_.Send(sender_.address(), number, sizeof number);
}

void TcpFlow::OnAck(uint64_t number) {
  if (number == kTick) return OnTick();
  if (number < oldest_) return;
  if (number > oldest_ && number > recovery_end_) Shrink();
  oldest_ = number + 1;
  if (number >= recovery_end_) Grow();
  Fill();
}

void TcpFlow::OnTick() {
  if (oldest_ == oldest_at_tick_) {
    Shrink();
    oldest_ = next_;
    window_ = 1;
  }
  oldest_at_tick_ = oldest_;
  std::array<std::byte, sizeof kTick> tick{};
  base::Store(tick.data(), kTick);
  cluster_.network().Inject(receiver_.address(), sender_.address(), tick, kTimeout);
  Fill();
}

void TcpFlow::Grow() {
  if (window_ < threshold_) {
    ++window_;
    return;
  }
  const double past_plateau = std::chrono::duration<double>(cluster_.now() - lost_at_).count() -
                              std::cbrt(window_at_loss_ * (1 - kBeta) / kCubicScale);
  const double cubic = window_at_loss_ + kCubicScale * std::pow(past_plateau, 3);
  reno_window_ += 3 * (1 - kBeta) / (1 + kBeta) / window_;
  window_ = std::max(reno_window_, window_ + std::clamp((cubic - window_) / window_, 0.0, 0.5));
}

void TcpFlow::Shrink() {
  window_at_loss_ = window_;
  reno_window_ = threshold_ = window_ = std::max(2.0, kBeta * window_);
  lost_at_ = cluster_.now();
  recovery_end_ = next_;
}

void TcpFlow::Fill() {
  while (static_cast<double>(next_ - oldest_ + 1) <= window_ &&
         sender_.Send(receiver_.address(), next_, segment_bytes_)) {
    ++next_;
  }
}

}  // namespace skua::test
