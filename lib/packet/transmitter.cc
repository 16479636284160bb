#include "packet/transmitter.h"

#include <algorithm>

namespace skua::packet {

bool Transmitter::OnAck(const wire::Packet& packet, const Setting& setting) {
  const wire::Header& header = packet.header;
  const SendWindow::Progress progress = window_.Acknowledge(packet, setting.now);
  if (progress.packets != 0) {
    base::Duration delay{};
    if (header.ack_delay != wire::kNoRoundTripSample) {
      const base::Duration sample = setting.now - progress.newest_sent;
      round_trip_.Add(sample, setting.link.delay_allowance, setting.now);
      delay = std::max(sample - header.ack_delay * wire::kAckDelayUnit, round_trip_.minimum());
    }
    congestion_.OnAcknowledged(PathFor(setting), progress.bytes, progress.packets, delay);
    RestartProbeClock(setting.now);
    probe_wanted_ = false;
    if (progress.false_losses != 0) OnFalseLosses(progress.false_losses, setting);
  }
  if (header.type() == wire::PacketType::kAck) {
    OnTotals(base::Load<wire::AckTotals>(packet.body.data()), setting);
  }
  if (window_.suspects_loss()) CheckForLoss(setting);
  return progress.packets != 0;
}

void Transmitter::OnTotals(const wire::AckTotals& totals, const Setting& setting) {
  // The totals wrap, and an ack that was overtaken has older ones.
  if (static_cast<int16_t>(totals.congestion_marks - totals_.congestion_marks) > 0) {
    totals_.congestion_marks = totals.congestion_marks;
    congestion_.OnCongestionMark(PathFor(setting));
  }
  if (const auto more = static_cast<int16_t>(totals.duplicates - totals_.duplicates); more > 0) {
    totals_.duplicates = totals.duplicates;
    OnFalseLosses(more, setting);
  }
}

[[gnu::noinline]] void Transmitter::OnFalseLosses(uint32_t packets, const Setting& setting) {
  constexpr uint8_t kMostReorderSteps = 16;
  if (congestion_.OnFalseLosses(PathFor(setting), packets) && reorder_steps_ < kMostReorderSteps) {
    ++reorder_steps_;
  }
}

[[gnu::noinline]] void Transmitter::CheckForLoss(const Setting& setting) {
  loss_check_ = base::kNever;
  if (!window_.suspects_loss()) return;
  const base::Duration allowance =
      std::min(reorder_steps_ * round_trip_.minimum() / 4, round_trip_.smoothed());
  const SendWindow::Losses losses = window_.FindLosses(setting.now, allowance);
  loss_check_ = losses.check_again;
  if (losses.packets == 0) return;
  setting.counters.Add(base::Count::kPacketsLost, losses.packets);
  congestion_.OnLost(PathFor(setting), losses.packets, losses.newest_sent);
}

std::optional<wire::PacketNumber> Transmitter::NextResend(base::Time now) {
  // A receiver that is out of memory takes no packet but the oldest, so its turn always comes.
  if (probe_wanted_ && probes_ % 2 == 0) return window_.oldest();
  if (window_.has_lost() && (probe_wanted_ || Admits(now))) return window_.FirstLost();
  if (!probe_wanted_) return std::nullopt;
  return window_.NewestUnacknowledged();
}

void Transmitter::OnResent(wire::PacketNumber number, const Setting& setting) {
  constexpr uint32_t kResendsPerReorderStep = 64;
  window_.MarkResent(number, setting.now);
  congestion_.OnSent(SendWindow::Weight(window_.content(number)), round_trip_, setting.now);
  quiet_since_ = setting.now;
  probe_wanted_ = false;
  if (++resends_ % kResendsPerReorderStep == 0 && reorder_steps_ > 1) --reorder_steps_;
  setting.counters.Add(base::Count::kPacketsResent);
}

base::Time Transmitter::ProbeTime(base::Duration longest_wait) const {
  // The second probe follows as quickly as the first: one loss says little about the path.
  const unsigned doublings = std::clamp<unsigned>(probes_, 1, 21) - 1;
  const base::Duration delay = round_trip_.probe_delay();
  // Nor does a probe jump the pacing, or a crowd of slow senders would never be slow. But the
  // peer's deadline is running, so neither wait is unbounded.
  const base::Time due =
      std::max(congestion_.paced_until(), quiet_since_ + delay * (1U << doublings));
  return std::min(due, quiet_since_ + std::max(longest_wait, delay));
}

void Transmitter::OnProbeTime(const Setting& setting) {
  constexpr uint8_t kTailProbes = 2;
  constexpr uint8_t kMostProbes = 254;
  probes_ = probes_ == kMostProbes ? kMostProbes - 1 : probes_ + 1;
  quiet_since_ = setting.now;
  if (window_.outstanding() == 0) return;
  probe_wanted_ = true;
  congestion_.OnSilence(PathFor(setting));
  setting.counters.Add(probes_ <= kTailProbes ? base::Count::kTailProbes : base::Count::kTimeouts);
}

}  // namespace skua::packet
