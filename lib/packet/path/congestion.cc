#include "packet/path/congestion.h"

#include <algorithm>
#include <cmath>

#include "base/invariant.h"
#include "wire/packet.h"

namespace skua::packet {
namespace {

constexpr uint32_t kLossHistoryPackets = 256;
constexpr uint8_t kCalmEpochs = 16;

// Time in units of 17 ms, modulo 256.
uint8_t Epoch(base::Time now) { return static_cast<uint8_t>(now.time_since_epoch().count() >> 24); }

base::Duration QueueAllowance(const Congestion::Conditions& path) {
  return path.round_trip.QueueAllowance(path.link.delay_allowance);
}

}  // namespace

void Congestion::OnAcknowledged(const Conditions& path, uint32_t bytes, uint32_t packets,
                                base::Duration delay) {
  if (is_settled() && delay <= path.link.delay_allowance) return;
  if (recent_lost_ != 0) {
    uint32_t history = recent_packets_ + packets;
    for (; history > kLossHistoryPackets; history /= 2) recent_lost_ /= 2;
    recent_packets_ = static_cast<uint16_t>(history);
  }
  if (delay == base::Duration::zero()) delay = path.round_trip.smoothed();
  if (overflowed() && static_cast<uint8_t>(Epoch(path.now) - overflow_epoch_) > kCalmEpochs) {
    ForgetOverflow();
  }
  const base::Duration queueing = delay - path.round_trip.minimum();
  const base::Duration target = QueueTarget(path);
  // Delay alone may be a busy receiver or a slow link and not a queue, so it never starves a peer.
  const auto floor_bytes =
      static_cast<uint32_t>(crowded_ ? 0 : path.link.receive_capacity_bytes / 8);
  if (queueing > target && window_bytes_ >= floor_bytes) {
    if (!MayCut(path)) return;
    const double excess =
        static_cast<double>((queueing - target).count()) / static_cast<double>(delay.count());
    Cut(path, std::max(0.5, 1 - 0.8 * excess), floor_bytes);
  } else if (was_limited_) {
    const bool recently_cut =
        path.now - last_cut_ < (crowded_ ? 16 : 4) * path.round_trip.smoothed();
    Grow(path, bytes, queueing < target / 4 && !recently_cut);
  }
}

base::Duration Congestion::QueueTarget(const Conditions& path) const {
  if (!overflowed()) return QueueAllowance(path);
  // A smaller window has a higher target, which drives the windows of one queue together.
  const double frames = static_cast<double>(window_bytes_) / path.frame_bytes;
  const double share = 0.25 + 0.5 / (1 + std::sqrt(frames));
  return base::Duration(static_cast<int64_t>(share * overflow_queue_ns_));
}

void Congestion::NoteOverflow(const Conditions& path, bool crowded) {
  const base::Duration queueing = path.round_trip.smoothed() - path.round_trip.minimum();
  overflow_queue_ns_ = static_cast<uint32_t>(std::max(QueueAllowance(path), queueing).count());
  overflow_epoch_ = Epoch(path.now);
  crowded_ |= crowded;
}

void Congestion::ForgetOverflow() {
  overflow_queue_ns_ = 0;
  crowded_ = false;
}

void Congestion::Grow(const Conditions& path, uint32_t bytes, bool quickly) {
  // A window that is not being filled has not earned more.
  acked_since_limited_ += bytes;
  if (acked_since_limited_ >= window_bytes_) {
    acked_since_limited_ = 0;
    was_limited_ = false;
  }
  uint64_t growth = bytes;
  if (window_bytes_ < path.frame_bytes) {
    growth = bytes / (quickly ? 8 : 32);
  } else if (!quickly) {
    // Small windows that fill a queue must be many, so each takes less than a frame.
    const double frames = static_cast<double>(window_bytes_) / path.frame_bytes;
    const double step = crowded_ ? std::min(1.0, std::sqrt(frames) / 16) : 1;
    growth = static_cast<uint64_t>(std::ceil(bytes * step / frames));
  }
  window_bytes_ =
      static_cast<uint32_t>(std::min<uint64_t>(window_bytes_ + growth, kMaxWindowBytes));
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

void Congestion::OnLost(const Conditions& path, uint32_t packets, base::Time newest_sent) {
  const auto add = [packets](uint16_t& total) {
    total = static_cast<uint16_t>(std::min(total + packets, wire::kWindowPackets));
  };
  if (recent_lost_ == 0) {
    recent_packets_ = kLossHistoryPackets / 8;  // One early loss is not yet a rate.
    unproven_losses_ = 0;
  }
  add(recent_lost_);
  add(recent_packets_);
  // Packets sent before the last cut belong to the episode that caused it.
  if (newest_sent > last_cut_) {
    const base::Duration queueing = path.round_trip.smoothed() - path.round_trip.minimum();
    const bool queued = queueing > QueueAllowance(path) / 2;
    const bool heavy = recent_lost_ * 4 > recent_packets_;
    if (queued || heavy) {
      const uint32_t before = window_bytes_;
      Cut(path, heavy ? 0.5 : 0.7, 0);
      window_before_loss_ = before;
      unproven_losses_ = 0;
      NoteOverflow(path, /*crowded=*/recent_lost_ * 8 > recent_packets_);
    } else if (queueing < QueueAllowance(path) / 8) {
      ForgetOverflow();  // The losses go on without the queue.
    }
  }
  add(unproven_losses_);
}

void Congestion::OnCongestionMark(const Conditions& path) {
  if (MayCut(path)) Cut(path, 0.8, 0);
  NoteOverflow(path, /*crowded=*/true);
}

void Congestion::OnSilence(const Conditions& path) {
  if (crowded_ && MayCut(path)) Cut(path, 0.5, 0);
}

bool Congestion::OnFalseLosses(const Conditions& path, uint32_t packets) {
  if (unproven_losses_ == 0) return false;
  unproven_losses_ -= std::min<uint32_t>(unproven_losses_, packets);
  recent_lost_ -= std::min<uint32_t>(recent_lost_, packets);
  if (unproven_losses_ == 0 && window_before_loss_ > window_bytes_) {
    window_bytes_ = window_before_loss_;
    path.counters.Add(base::Count::kCongestionUndos);
  }
  return true;
}

void Congestion::CheckInvariants() const {
  SKUA_INVARIANT(window_bytes_ >= kMinWindowBytes && window_bytes_ <= kMaxWindowBytes);
  SKUA_INVARIANT(window_before_loss_ <= kMaxWindowBytes);
  SKUA_INVARIANT(unproven_losses_ <= wire::kWindowPackets && recent_lost_ <= wire::kWindowPackets);
}

}  // namespace skua::packet
