// Estimates a peer's round trip, after RFC 6298, and how long to wait before probing.
//
// Samples include the time that the peer held its ack, since that is what a timer must outlast. A
// descheduled process gives samples a thousand times too long, so one sample can raise the
// estimate only so far, and a much shorter one brings it down fast.
//
// The minimum stands for the empty path. Busy senders never let a queue empty, so a minimum that
// merely aged would swallow the queue step by step, until overflows passed for random loss. It
// rises only when a whole period has stayed above the delay that senders steer to: a new route.
//
// A path that reorders has a second measure: how late an overtaken packet may be. Lateness that is
// seen raises it to a round trip at most, and only false losses raise it further. It shrinks as
// packets are acknowledged, so a rare straggler is resent and does not hold up every repair.

#ifndef SKUA_PACKET_PATH_ROUND_TRIP_H_
#define SKUA_PACKET_PATH_ROUND_TRIP_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>

#include "base/clock_time.h"
#include "base/invariant.h"
#include "base/likely.h"
#include "packet/ack_queue.h"

namespace skua::packet {

class RoundTrip {
 public:
  base::Duration smoothed() const { return base::Duration(smoothed_ns_); }
  base::Duration minimum() const { return base::Duration(minimum_ns_); }

  base::Duration reordering() const { return base::Duration(reordering_ns_); }

  // How long a packet may be overdue before it is lost.
  base::Duration reorder_allowance() const { return std::max(reordering(), minimum() / 4); }

  base::Duration probe_delay() const {
    if (smoothed_ns_ == 0) return kFirstProbeDelay;
    return smoothed() + std::max(smoothed(), 4 * base::Duration(variation_ns_)) + kAckHold;
  }

  // The queueing that senders steer to, given the link's own allowance.
  base::Duration QueueAllowance(base::Duration of_link) const { return of_link + minimum() / 4; }

  void Add(base::Duration sample, const base::Duration& link_allowance, base::Time now) {
    const auto sample_ns = static_cast<uint64_t>(sample.count());
    if (SKUA_UNLIKELY(sample_ns > kJumpNs + smoothed_ns_ || sample_ns <= smoothed_ns_ / 4 ||
                      PeriodOf(now) != period_)) {
      return AddUnusual(sample, link_allowance, now);
    }
    TrackMinimum(static_cast<uint32_t>(sample_ns));
    Smooth(static_cast<uint32_t>(sample_ns));
  }

  // An overtaken packet has arrived this much overdue.
  void OnLatePacket(base::Duration lateness);
  void OnFalseLoss();
  void OnAcknowledged(uint32_t packets);

  void CheckInvariants() const {
    SKUA_INVARIANT(minimum_ns_ <= period_minimum_ns_);
    SKUA_INVARIANT((smoothed_ns_ == 0) == (minimum_ns_ == 0));
  }

 private:
  static constexpr base::Duration kFirstProbeDelay = std::chrono::milliseconds(1);
  static constexpr uint32_t kJumpNs = 20'000;
  static constexpr uint32_t kNoPeriod = UINT32_MAX;

  // A period is about four seconds.
  static uint32_t PeriodOf(base::Time now) {
    return static_cast<uint32_t>(now.time_since_epoch().count() >> 32);
  }

  // The first sample of a period, or one far from the estimate.
  void AddUnusual(base::Duration sample, base::Duration link_allowance, base::Time now);

  void TrackMinimum(uint32_t sample_ns) {
    if (SKUA_UNLIKELY(sample_ns < period_minimum_ns_)) {
      period_minimum_ns_ = sample_ns;
      minimum_ns_ = std::min(minimum_ns_, sample_ns);
    }
  }

  void Smooth(uint32_t sample_ns) {
    const auto error_ns = static_cast<int32_t>(sample_ns - smoothed_ns_);
    variation_ns_ += static_cast<int32_t>(std::abs(error_ns) - variation_ns_) >> 2;
    smoothed_ns_ += error_ns >> 3;
  }

  uint32_t smoothed_ns_ = 0;  // Zero until the first sample.
  uint32_t variation_ns_ = 0;
  uint32_t minimum_ns_ = 0;
  uint32_t period_minimum_ns_ = 0;
  uint32_t period_ = kNoPeriod;
  uint32_t reordering_ns_ = 0;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_ROUND_TRIP_H_
