#include "packet/recovery/loss_recovery.h"

#include <algorithm>

#include "base/invariant.h"

namespace skua::packet {
namespace {

SharedPatience& SharedPatienceOf(const Path& path) { return path.egress().context().patience; }

uint32_t SentByWorker(const Path& path) {
  return static_cast<uint32_t>(path.egress().counters()[base::Count::kPacketsSent]);
}

}  // namespace

bool LossRecovery::OnAck(const wire::Packet& packet, Path& path, base::Time now, Releaser release) {
  const wire::Header& header = packet.header;
  const bool is_ack = header.type() == wire::PacketType::kAck;
  SendWindow::Progress progress;
  const base::Time oldest_sent =
      window_.outstanding() != 0 ? window_.FirstSent(window_.oldest()) : now;
  const base::Duration echoed =
      is_ack ? window_.TakeEcho(header, path.round_trip().smoothed(), now) : base::Duration();
  window_.Advance(header.ack, progress, now, release);
  window_.TakeRanges(packet, progress, now);
  if (progress.packets != 0) {
    if (probes_ != 0) JudgeProbes(progress, header.ack_delay, oldest_sent, path, now);
    path.round_trip().OnAcknowledged(progress.packets);
    if (progress.lateness.count() > 0) {
      path.round_trip().OnLatePacket(progress.lateness);
      path.congestion().OnLatePacket();
    }
    OnProgress(progress, header.ack_delay, echoed, path, now);
    RestartProbeClock(now);
    probe_wanted_ = false;
    if (progress.false_losses != 0 &&
        path.congestion().OnFalseLosses(path.ConditionsAt(now), progress.false_losses)) {
      path.round_trip().OnFalseLoss();
    }
  }
  if (is_ack) OnTotals(base::Load<wire::AckTotals>(packet.body.data()), path, now);
  if (window_.suspects_loss()) CheckForLoss(path, now);
  return progress.packets != 0;
}

bool LossRecovery::OnAckOfPaths(const wire::Packet& packet, Path& slowest, uint32_t& duplicates,
                                base::Time now, Releaser release) {
  SendWindow::Progress progress;
  const base::Time oldest_sent =
      window_.outstanding() != 0 ? window_.FirstSent(window_.oldest()) : now;
  window_.Advance(packet.header.ack, progress, now, release);
  window_.TakeRanges(packet, progress, now);
  window_.ForgetArrival();
  if (packet.header.type() == wire::PacketType::kAck) {
    duplicates = TakeDuplicates(base::Load<wire::AckTotals>(packet.body.data()));
  }
  if (progress.packets == 0) return false;
  if (probes_ != 0) JudgeProbes(progress, packet.header.ack_delay, oldest_sent, slowest, now);
  RestartProbeClock(now);
  probe_wanted_ = false;
  return true;
}

bool LossRecovery::MeasureCalmAck(wire::PacketNumber ack, uint16_t ack_delay, Path& path,
                                  base::Time now) {
  return OnProgress(window_.Preview(ack), ack_delay, {}, path, now);
}

// Only the first ack to cover a first transmission gives a sample. So one without means that a
// packet or an ack was lost, and one whose sample outlasts the probe timer that it was only late.
void LossRecovery::JudgeProbes(const SendWindow::Progress& progress, uint16_t ack_delay,
                               base::Time waited_from, Path& path, base::Time now) {
  if (ack_delay == wire::kNoRoundTripSample) {
    patience_.OnNeededProbe();
    SharedPatienceOf(path).OnNeededProbe();
  } else if (now - progress.newest_sent >= path.round_trip().probe_delay()) {
    patience_.OnEarlyProbe(now - waited_from);
  }
}

inline bool LossRecovery::OnProgress(const SendWindow::Progress& progress, uint16_t ack_delay,
                                     base::Duration echoed, Path& path, base::Time now) {
  // An echo may be of an earlier resend, which the probe timer must not learn from. But a sender
  // that has only resends to make must still see the queue.
  base::Duration delay = echoed >= path.round_trip().minimum() ? echoed : base::Duration();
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
  if (const uint32_t more = TakeDuplicates(totals);
      more != 0 && path.congestion().OnFalseLosses(path.ConditionsAt(now), more)) {
    path.round_trip().OnFalseLoss();
  }
}

uint32_t LossRecovery::TakeDuplicates(const wire::AckTotals& totals) {
  const auto more = static_cast<int16_t>(totals.duplicates - totals_.duplicates);
  if (more <= 0) return 0;
  totals_.duplicates = totals.duplicates;
  const auto of_probes = static_cast<uint8_t>(std::min<int>(more, probe_copies_));
  probe_copies_ -= of_probes;
  return more - of_probes;
}

void LossRecovery::CheckForLoss(Path& path, base::Time now) {
  loss_check_ = base::kNever;
  if (!window_.suspects_loss()) return;
  const RoundTrip& round_trip = path.round_trip();
  const base::Duration queue =
      round_trip.smoothed() + round_trip.QueueAllowance(path.egress().link().delay_allowance);
  const SendWindow::Losses losses = window_.FindLosses(now, round_trip.reorder_allowance(), queue);
  loss_check_ = losses.check_again;
  if (losses.packets == 0) return;
  path.egress().counters().Add(base::Count::kPacketsLost, losses.packets);
  path.congestion().OnLost(path.ConditionsAt(now), losses.packets, losses.newest_sent);
}

std::optional<wire::PacketNumber> LossRecovery::NextResend(absl::FunctionRef<bool()> admits) {
  // A receiver that is out of memory takes no packet but the oldest, so its turn always comes.
  if (probe_wanted_ && probes_ % 2 == 0) return window_.oldest();
  if (window_.has_lost() && (probe_wanted_ || admits())) return window_.FirstLost();
  if (!probe_wanted_) return std::nullopt;
  return window_.NewestUnacknowledged();
}

void LossRecovery::OnResent(wire::PacketNumber number, Path& path, base::Time now) {
  constexpr uint8_t kMostProbeCopies = 16;
  if (probe_wanted_ && probe_copies_ < kMostProbeCopies) ++probe_copies_;
  window_.MarkResent(number, now);
  path.congestion().OnSent(SendWindow::Weight(window_.content(number).size), path.round_trip(),
                           now);
  quiet_since_ = now;
  probe_wanted_ = false;
  ++resends_;
  path.egress().counters().Add(base::Count::kPacketsResent);
}

base::Duration LossRecovery::ExtraProbeDelay(const Path& path) const {
  if (window_.outstanding() == 0 || patience_.HasCredit(window_.next().value())) return {};
  return std::max(patience_.wait(), SharedPatienceOf(path).Wait(SentByWorker(path)));
}

base::Time LossRecovery::ProbeTime(const Path& path, base::Duration longest_wait) const {
  // The second probe follows as quickly as the first: one loss says little about the path.
  const unsigned doublings = std::clamp<unsigned>(probes_, 1, 21) - 1;
  const base::Duration delay = path.round_trip().probe_delay();
  // Nor does a probe jump the pacing, or a crowd of slow senders would never be slow. But the
  // peer's deadline is running, so neither wait is unbounded.
  const base::Time due =
      std::max(path.congestion().paced_until(),
               quiet_since_ + (delay + ExtraProbeDelay(path)) * (1U << doublings));
  return std::min(due, quiet_since_ + std::max(longest_wait, delay));
}

void LossRecovery::OnProbeTime(uint32_t connection, Path& path, base::Time now) {
  constexpr uint8_t kTailProbes = 2;
  constexpr uint8_t kMostProbes = 254;
  probes_ = probes_ == kMostProbes ? kMostProbes - 1 : probes_ + 1;
  quiet_since_ = now;
  if (window_.outstanding() == 0) return;
  probe_wanted_ = true;
  if (!patience_.PayForProbe(window_.next().value()) && probes_ == 1) {
    SharedPatienceOf(path).OnSilence(connection, SentByWorker(path));
  }
  path.egress().counters().Add(probes_ <= kTailProbes ? base::Count::kTailProbes
                                                      : base::Count::kTimeouts);
}

void LossRecovery::CheckInvariants() const {
  window_.CheckInvariants();
  SKUA_INVARIANT(!probe_wanted_ || window_.outstanding() != 0);
  SKUA_INVARIANT(window_.suspects_loss() == (loss_check_ != base::kNever));
}

}  // namespace skua::packet
