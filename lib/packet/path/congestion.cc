#include "packet/path/congestion.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/invariant.h"
#include "packet/path/window_laws.h"
#include "wire/packet.h"

namespace skua::packet {
namespace {

using Conditions = Congestion::Conditions;

constexpr uint32_t kLeastLossHistory = 64;
constexpr uint32_t kMostLossHistory = 256;

// More room in a queue than one cut of TCP leaves.
constexpr double kDrainedRoom = 0.35;

// In each round trip of a contest for a queue whose depth is not known yet.
constexpr double kSearchGrowth = 0.25;

// Time in units of 17 ms, modulo 256.
uint8_t Epoch(base::Time now) { return static_cast<uint8_t>(now.time_since_epoch().count() >> 24); }

uint32_t Nanoseconds(base::Duration time) {
  return static_cast<uint32_t>(std::clamp<int64_t>(time.count(), 0, UINT32_MAX));
}

base::Duration QueueAllowance(const Conditions& path) {
  return path.round_trip.QueueAllowance(path.link.delay_allowance);
}

base::Duration SmoothedQueueing(const Conditions& path) {
  return path.round_trip.smoothed() - path.round_trip.minimum();
}

// Delay alone may be a busy receiver or a slow link and not a queue, so it never starves a peer.
uint32_t FloorBytes(const Conditions& path) {
  return static_cast<uint32_t>(path.link.receive_capacity_bytes / 8);
}

bool IsNoisy(const Conditions& path) { return Congestion::IsSoftware(path.link); }

// No shallower queue can be told from the ordinary changes of delay.
base::Duration LeastDepth(const Conditions& path) {
  return QueueAllowance(path) / (IsNoisy(path) ? 1 : 4);
}

}  // namespace

void Congestion::OnAcknowledged(const Conditions& path, uint32_t bytes, uint32_t packets,
                                base::Duration delay) {
  if (is_settled() && delay <= path.link.delay_allowance) return;
  AgeLosses(path, packets);
  if (delay == base::Duration::zero()) delay = path.round_trip.smoothed();
  delay_ns_ = Nanoseconds(delay);
  if (overflowed_ && IsCalm(path)) ForgetOverflow();
  const double rounds = std::min(1.0, static_cast<double>(bytes) / window_bytes_);
  if (overflowed_ && delay_ns_ > peak_ns_) {
    // Where a sample may be a process's stall, only a lasting rise counts.
    const auto step_ns = static_cast<uint32_t>(std::ceil(peak_ns_ * rounds / 32));
    peak_ns_ = IsNoisy(path) ? std::min(delay_ns_, peak_ns_ + step_ns) : delay_ns_;
  }
  ChooseLaw(path);
  if (law_ == Law::kSteer) {
    Steer(path, bytes);
  } else if (law_ == Law::kShare) {
    Share(path, bytes, rounds);
  } else {
    Contend(path, rounds);
  }
  round_bytes_ += bytes;
  if (round_bytes_ >= window_bytes_) EndRound(path);
}

void Congestion::Follow(const Conditions& path, uint32_t bytes, uint32_t packets,
                        base::Duration delay, double window_bytes) {
  AgeLosses(path, packets);
  ForgetOverflow();
  Resize(window_bytes);
  if (delay != base::Duration::zero()) Repace(path, bytes, delay);
}

void Congestion::AgeLosses(const Conditions& path, uint32_t packets) {
  if (recent_lost_ == 0) return;
  const uint32_t kept =
      std::clamp(16 * window_bytes_ / path.frame_bytes, kLeastLossHistory, kMostLossHistory);
  uint32_t history = recent_packets_ + packets;
  for (; history > kept; history /= 2) recent_lost_ /= 2;
  recent_packets_ = static_cast<uint16_t>(history);
}

void Congestion::ChooseLaw(const Conditions& path) {
  // Round trips through such a queue are so long that a share given up takes seconds to regain.
  constexpr base::Duration kDeepQueue = std::chrono::milliseconds(2);
  const bool keeps_floor =
      IsNoisy(path) || base::Duration(peak_ns_) - path.round_trip.minimum() > kDeepQueue;
  if (rivalry_.is_contest()) {
    law_ = Law::kContend;
  } else {
    law_ = overflowed_ && (rivalry_.is_crowd() || !keeps_floor) ? Law::kShare : Law::kSteer;
  }
}

void Congestion::Steer(const Conditions& path, uint32_t bytes) {
  // With a cut to 0.7, this many frames in a round trip is as fast as TCP (RFC 9438).
  constexpr double kTcpGrowth = 0.53;
  const base::Duration allowance = QueueAllowance(path) * (keeps_queue_short_ ? 3 : 4) / 4;
  const base::Duration excess = Queueing(path) - allowance - Jitter(path);
  if (excess.count() > 0 && window_bytes_ >= FloorBytes(path)) {
    if (!MayCut(path)) return;
    Cut(path, std::max(0.5, 1 - 0.8 * Ratio(excess, base::Duration(delay_ns_))), FloorBytes(path));
  } else if (was_limited_) {
    // After an overflow one short round trip does not show that the queue is empty.
    const base::Duration queueing =
        overflowed_ ? std::max(Queueing(path), SmoothedQueueing(path)) : Queueing(path);
    const bool quickly =
        queueing < allowance / 4 && path.now - last_cut_ >= 4 * path.round_trip.smoothed();
    const double frames = Frames(path);
    const double step = overflowed_ && excess.count() > 0 ? kTcpGrowth : 1;
    Resize(window_bytes_ + std::ceil(bytes * (frames < 1 ? 0.25 : quickly ? 1 : step / frames)));
  }
}

void Congestion::Share(const Conditions& path, uint32_t bytes, double rounds) {
  const QueueLevel level = Level(path, Queueing(path) - Jitter(path));
  const double change = ChangeWhenSharing(level, Frames(path)) + GrowthWithoutMarks(path);
  if (!was_limited_ && (change > 0 || window_bytes_ < FloorBytes(path))) return;
  // While a crowd holds the queue steady, a sender that went back to its floor would take too much.
  const bool in_crowd = rivalry_.is_crowd() ? window_bytes_ < FloorBytes(path) : Frames(path) < 0.5;
  if (in_crowd && was_limited_ && level.queueing > kSharedLevel * level.depth &&
      Level(path, SmoothedQueueing(path)).room() > kDrainedRoom) {
    overflow_epoch_ = Epoch(path.now);
  }
  Resize(window_bytes_ * (1 + change * rounds));
  Repace(path, bytes, base::Duration(delay_ns_));
}

// Each switch stores a long frame before it forwards it, so with the shortest round trip as the
// measure, an empty path can look like a queue. Where queues mark, the lack of marks shows that
// it is none. The window then grows by up to a frame in a round trip.
double Congestion::GrowthWithoutMarks(const Conditions& path) const {
  constexpr double kRoundTripsToFullGrowth = 8;
  const bool has_lost = window_before_loss_ != 0 || recent_lost_ != 0 || rivalry_.is_crowd();
  if (has_lost || Frames(path) < 1 || Queueing(path) >= path.round_trip.minimum() / 4) return 0;
  const double round_trips = Ratio(path.now - last_cut_, path.round_trip.smoothed());
  return std::min(std::min(round_trips / kRoundTripsToFullGrowth, 1.0) / Frames(path), 0.25);
}

// The pause was set by the round trip before this one. A crowd that lags so much oscillates.
void Congestion::Repace(const Conditions& path, uint32_t bytes, base::Duration delay) {
  if (bytes <= window_bytes_) return;
  paced_until_ = path.now + delay * (bytes - window_bytes_) / window_bytes_;
}

void Congestion::Contend(const Conditions& path, double rounds) {
  if (!was_limited_) return;
  overflow_epoch_ = Epoch(path.now);
  const double frames = Frames(path);
  double change =
      overflowed_ ? ChangeInContest(Level(path, Queueing(path)), frames) : kSearchGrowth;
  if (window_before_loss_ != 0 && window_bytes_ > window_before_loss_ / 2) {
    // The room that our own cut has left is also the rival's, so we take it at about TCP's pace.
    change = std::min(
        change, std::max(1 / frames, Ratio(base::Duration(delay_ns_), std::chrono::seconds(1))));
  }
  // A process that waits for its core looks like a queue many times as deep as the real one.
  const double least = IsNoisy(path) ? std::min(window_bytes_, 2 * path.frame_bytes) : 0;
  Resize(std::max(least, window_bytes_ * (1 + std::max(change, -0.5) * rounds)));
}

void Congestion::EndRound(const Conditions& path) {
  rivalry_.Weigh(overflowed_ ? EvidenceOfFullQueue(path) : EvidenceOfRisingQueue(path));
  if (!overflowed_) peak_ns_ = Nanoseconds(path.round_trip.smoothed());
  if (reordering_rounds_ != 0) --reordering_rounds_;
  round_bytes_ = 0;
  was_limited_ = false;  // A window that is not being filled has not earned more.
}

// Only a rival keeps filling the queue to the top. Heavy loss is rather a crowd that has just come.
int Congestion::EvidenceOfFullQueue(const Conditions& path) const {
  const double room = Level(path, Queueing(path)).room();
  const auto weight = static_cast<int>(4 * std::clamp(1 / Frames(path), 1.0, 3.0));
  if (room < kFullRoom) return LossesExceed(4) ? 0 : weight;
  return room < kDrainedRoom ? -1 : -weight;
}

// A rival makes the queue longer round after round, by more than our own growth explains.
int Congestion::EvidenceOfRisingQueue(const Conditions& path) const {
  if (law_ == Law::kContend) return -2;  // The search for the queue's depth hides any other rise.
  const double own_rise = window_bytes_ < FloorBytes(path) ? 2 / Frames(path) : 0;
  const base::Duration queueing = SmoothedQueueing(path);
  const double rise = Ratio(queueing, base::Duration(peak_ns_) - path.round_trip.minimum()) - 1;
  return queueing > QueueAllowance(path) && rise > own_rise + 1.0 / 1024 ? 4 : -6;
}

double Congestion::Frames(const Conditions& path) const {
  return static_cast<double>(window_bytes_) / path.frame_bytes;
}

base::Duration Congestion::Queueing(const Conditions& path) const {
  return base::Duration(delay_ns_) - path.round_trip.minimum();
}

// A queue keeps packets in order, so the delay that reorders them is no queue.
base::Duration Congestion::Jitter(const Conditions& path) const {
  return reordering_rounds_ != 0 ? path.round_trip.reordering() : base::Duration();
}

QueueLevel Congestion::Level(const Conditions& path, base::Duration queueing) const {
  const base::Duration empty = path.round_trip.minimum();
  const base::Duration full = std::max(base::Duration(peak_ns_), empty + LeastDepth(path));
  return {.queueing = Ratio(queueing, full), .depth = Ratio(full - empty, full)};
}

void Congestion::Resize(double bytes) {
  window_bytes_ = static_cast<uint32_t>(
      std::clamp<double>(std::round(bytes), kMinWindowBytes, kMaxWindowBytes));
}

bool Congestion::MayCut(const Conditions& path) const {
  return path.now - last_cut_ >= path.round_trip.smoothed();
}

void Congestion::Cut(const Conditions& path, double factor, uint32_t floor_bytes) {
  floor_bytes = std::max(floor_bytes, kMinWindowBytes);
  if (window_bytes_ <= floor_bytes) return;
  window_bytes_ = std::max(floor_bytes, static_cast<uint32_t>(window_bytes_ * factor));
  window_before_loss_ = 0;
  last_cut_ = path.now;
  path.counters.Add(base::Count::kCongestionCuts);
}

// The more packets are lost, the less of a queue it takes to blame one.
bool Congestion::IsOverflow(const Conditions& path) const {
  if (LossesExceed(4)) return true;
  if (LossesExceed(16) && SmoothedQueueing(path) > LeastDepth(path)) return true;
  const base::Duration queueing = SmoothedQueueing(path) - Jitter(path);
  const QueueLevel level = Level(path, queueing);
  return queueing > QueueAllowance(path) / 2 ||
         (overflowed_ && level.queueing > 0.75 * level.depth);
}

void Congestion::NoteOverflow(const Conditions& path) {
  const uint32_t smoothed_ns = Nanoseconds(path.round_trip.smoothed());
  if (!overflowed_) peak_ns_ = delay_ns_ = smoothed_ns;
  // A peak far above the delay at a loss was a stall. But a crowd loses packets in brief surges.
  const uint32_t seen_ns = std::max(smoothed_ns, delay_ns_);
  const uint32_t margin = rivalry_.is_contest() || IsNoisy(path) ? 1 : 3;
  if (seen_ns < peak_ns_ / margin && !rivalry_.is_crowd() && !LossesExceed(8)) {
    peak_ns_ -= (peak_ns_ - seen_ns) / 2;
  }
  overflow_epoch_ = Epoch(path.now);
  overflowed_ = true;
}

// For a quarter of a second and 16 round trips through the full queue, there has been no sign of
// it.
bool Congestion::IsCalm(const Conditions& path) const {
  constexpr uint32_t kCalmEpochs = 16;
  constexpr uint32_t kMostEpochs = 200;
  const auto epochs = static_cast<uint8_t>(Epoch(path.now) - overflow_epoch_);
  return epochs > std::min(kCalmEpochs + (peak_ns_ >> 20U), kMostEpochs);
}

void Congestion::ForgetOverflow() {
  if (!overflowed_) return;
  overflowed_ = false;
  rivalry_ = {};
  law_ = Law::kSteer;
}

void Congestion::OnLost(const Conditions& path, uint32_t packets, base::Time newest_sent) {
  const auto add = [packets](uint16_t& total) {
    total = static_cast<uint16_t>(std::min(total + packets, wire::kWindowPackets));
  };
  if (recent_lost_ == 0) {
    recent_packets_ = kLeastLossHistory / 2;  // One early loss is not yet a rate.
    unproven_losses_ = 0;
  }
  add(recent_lost_);
  add(recent_packets_);
  // Packets sent before the last cut belong to the episode that caused it.
  const bool is_new = newest_sent > last_cut_;
  if (IsOverflow(path)) {
    OnOverflow(path, is_new);
  } else if (is_new && SmoothedQueueing(path) < QueueAllowance(path) / 8) {
    ForgetOverflow();  // The losses go on without the queue.
  }
  add(unproven_losses_);
}

void Congestion::OnOverflow(const Conditions& path, bool cut) {
  if (!overflowed_ && rivalry_.is_contest()) rivalry_.Weigh(INT8_MAX);  // The search is over.
  NoteOverflow(path);
  // One sender alone does not lose so much with so small a window.
  const double frames = Frames(path);
  if (IsNoisy(path) ? frames < 2 && LossesExceed(4) : frames < 4 && LossesExceed(6)) {
    rivalry_.NoteCrowd();
  }
  if (cut) {
    const uint32_t before = window_bytes_;
    Cut(path, LossesExceed(4) ? 0.5 : 0.7, 0);
    window_before_loss_ = before;
    unproven_losses_ = 0;
  }
  ChooseLaw(path);
}

void Congestion::OnCongestionMark(const Conditions& path) {
  if (MayCut(path)) Cut(path, 0.8, 0);
  NoteOverflow(path);
  // The queue is meant to stay below its marks, however deep it is.
  peak_ns_ = std::min(peak_ns_, Nanoseconds(path.round_trip.minimum() + 2 * Queueing(path)));
  ChooseLaw(path);
}

bool Congestion::OnFalseLosses(const Conditions& path, uint32_t packets) {
  if (unproven_losses_ == 0) return false;
  unproven_losses_ -= std::min<uint32_t>(unproven_losses_, packets);
  recent_lost_ -= std::min<uint32_t>(recent_lost_, packets);
  if (unproven_losses_ == 0 && window_before_loss_ > window_bytes_) {
    window_bytes_ = window_before_loss_;
    // Among a crowd's many true losses, one that was false proves little.
    if (!rivalry_.is_crowd() || reordering_rounds_ != 0) ForgetOverflow();
    path.counters.Add(base::Count::kCongestionUndos);
  }
  return true;
}

void Congestion::CheckInvariants() const {
  SKUA_INVARIANT(window_bytes_ >= kMinWindowBytes && window_bytes_ <= kMaxWindowBytes);
  SKUA_INVARIANT(window_before_loss_ <= kMaxWindowBytes);
  SKUA_INVARIANT(unproven_losses_ <= wire::kWindowPackets && recent_lost_ <= wire::kWindowPackets);
  SKUA_INVARIANT(law_ != Law::kShare || overflowed_);
}

}  // namespace skua::packet
