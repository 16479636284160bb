#include "packet/recovery/loss_recovery.h"

#include <algorithm>

#include "base/invariant.h"

namespace skua::packet {
namespace {

constexpr uint8_t kMostReorderSteps = 16;

}  // namespace

bool LossRecovery::OnAck(const wire::Packet& packet, Path& path, base::Time now, Releaser release) {
  const wire::Header& header = packet.header;
  const bool is_ack = header.type() == wire::PacketType::kAck;
  SendWindow::Progress progress;
  if (is_ack) window_.TakeEcho(header, now);
  window_.Advance(header.ack, progress, release);
  window_.TakeRanges(packet, progress, now);
  if (progress.packets != 0) {
    OnProgress(progress, header.ack_delay, path, now);
    RestartProbeClock(now);
    probe_wanted_ = false;
    if (progress.false_losses != 0) OnFalseLosses(progress.false_losses, path, now);
  }
  if (is_ack) OnTotals(base::Load<wire::AckTotals>(packet.body.data()), path, now);
  if (window_.suspects_loss()) CheckForLoss(path, now);
  return progress.packets != 0;
}

bool LossRecovery::MeasureCalmAck(wire::PacketNumber ack, uint16_t ack_delay, Path& path,
                                  base::Time now) {
  return OnProgress(window_.Preview(ack), ack_delay, path, now);
}

inline bool LossRecovery::OnProgress(const SendWindow::Progress& progress, uint16_t ack_delay,
                                     Path& path, base::Time now) {
  base::Duration delay{};
  base::Duration sample{};
  if (ack_delay != wire::kNoRoundTripSample) {
    sample = now - progress.newest_sent;
    path.AddRoundTripSample(sample, now);
    delay = std::max(sample - ack_delay * wire::kAckDelayUnit, path.round_trip().minimum());
  }
  if (path.IsUneventful(sample)) return false;
  path.congestion().OnAcknowledged(path.ConditionsAt(now), progress.bytes, progress.packets, delay);
  return true;
}

void LossRecovery::OnTotals(const wire::AckTotals& totals, Path& path, base::Time now) {
  // The totals wrap, and an ack that was overtaken has older ones.
  if (static_cast<int16_t>(totals.congestion_marks - totals_.congestion_marks) > 0) {
    totals_.congestion_marks = totals.congestion_marks;
    path.congestion().OnCongestionMark(path.ConditionsAt(now));
  }
  if (const auto more = static_cast<int16_t>(totals.duplicates - totals_.duplicates); more > 0) {
    totals_.duplicates = totals.duplicates;
    OnFalseLosses(more, path, now);
  }
}

void LossRecovery::OnFalseLosses(uint32_t packets, Path& path, base::Time now) {
  if (path.congestion().OnFalseLosses(path.ConditionsAt(now), packets) &&
      reorder_steps_ < kMostReorderSteps) {
    ++reorder_steps_;
  }
}

void LossRecovery::CheckForLoss(Path& path, base::Time now) {
  loss_check_ = base::kNever;
  if (!window_.suspects_loss()) return;
  const RoundTrip& round_trip = path.round_trip();
  const base::Duration allowance =
      std::min(reorder_steps_ * round_trip.minimum() / 4, round_trip.smoothed());
  const SendWindow::Losses losses = window_.FindLosses(now, allowance);
  loss_check_ = losses.check_again;
  if (losses.packets == 0) return;
  path.egress().counters().Add(base::Count::kPacketsLost, losses.packets);
  path.congestion().OnLost(path.ConditionsAt(now), losses.packets, losses.newest_sent);
}

std::optional<wire::PacketNumber> LossRecovery::NextResend(Path& path, base::Time now) {
  // A receiver that is out of memory takes no packet but the oldest, so its turn always comes.
  if (probe_wanted_ && probes_ % 2 == 0) return window_.oldest();
  if (window_.has_lost() && (probe_wanted_ || Admits(path, now))) return window_.FirstLost();
  if (!probe_wanted_) return std::nullopt;
  return window_.NewestUnacknowledged();
}

void LossRecovery::OnResent(wire::PacketNumber number, Path& path, base::Time now) {
  constexpr uint32_t kResendsPerReorderStep = 64;
  window_.MarkResent(number, now);
  path.congestion().OnSent(SendWindow::Weight(window_.content(number).size), path.round_trip(),
                           now);
  quiet_since_ = now;
  probe_wanted_ = false;
  if (++resends_ % kResendsPerReorderStep == 0 && reorder_steps_ > 1) --reorder_steps_;
  path.egress().counters().Add(base::Count::kPacketsResent);
}

base::Time LossRecovery::ProbeTime(const Path& path, base::Duration longest_wait) const {
  // The second probe follows as quickly as the first: one loss says little about the path.
  const unsigned doublings = std::clamp<unsigned>(probes_, 1, 21) - 1;
  const base::Duration delay = path.round_trip().probe_delay();
  // Nor does a probe jump the pacing, or a crowd of slow senders would never be slow. But the
  // peer's deadline is running, so neither wait is unbounded.
  const base::Time due =
      std::max(path.congestion().paced_until(), quiet_since_ + delay * (1U << doublings));
  return std::min(due, quiet_since_ + std::max(longest_wait, delay));
}

void LossRecovery::OnProbeTime(Path& path, base::Time now) {
  constexpr uint8_t kTailProbes = 2;
  constexpr uint8_t kMostProbes = 254;
  probes_ = probes_ == kMostProbes ? kMostProbes - 1 : probes_ + 1;
  quiet_since_ = now;
  if (window_.outstanding() == 0) return;
  probe_wanted_ = true;
  path.congestion().OnSilence(path.ConditionsAt(now));
  path.egress().counters().Add(probes_ <= kTailProbes ? base::Count::kTailProbes
                                                      : base::Count::kTimeouts);
}

void LossRecovery::CheckInvariants() const {
  window_.CheckInvariants();
  SKUA_INVARIANT(!probe_wanted_ || window_.outstanding() != 0);
  SKUA_INVARIANT(window_.suspects_loss() == (loss_check_ != base::kNever));
  SKUA_INVARIANT(reorder_steps_ >= 1 && reorder_steps_ <= kMostReorderSteps);
}

}  // namespace skua::packet
