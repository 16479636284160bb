// Estimates a peer's round trip, after RFC 6298, and how long to wait before probing.
//
// Samples include the time that the peer held its ack, since that is what a timer must outlast. A
// descheduled process gives samples a thousand times too long, so one sample can raise the
// estimate only so far, and a much shorter one brings it down fast.
//
// The minimum stands for the empty path. Busy senders never let a queue empty, so a minimum that
// merely aged would swallow the queue step by step, until overflows passed for random loss. It
// rises only when a whole period has stayed above the delay that senders steer to: a new route.

#ifndef SKUA_PACKET_ROUND_TRIP_H_
#define SKUA_PACKET_ROUND_TRIP_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/clock_time.h"

namespace skua::packet {

// How long an ack waits for data to ride on.
inline constexpr base::Duration kAckHold = std::chrono::microseconds(5);

class RoundTrip {
 public:
  base::Duration smoothed() const { return base::Duration(smoothed_ns_); }
  base::Duration minimum() const { return base::Duration(minimum_ns_); }

  base::Duration probe_delay() const {
    if (smoothed_ns_ == 0) return kFirstProbeDelay;
    return smoothed() + std::max(smoothed(), 4 * base::Duration(variation_ns_)) + kAckHold;
  }

  // The queueing that senders steer to, given the link's own allowance.
  base::Duration QueueAllowance(base::Duration of_link) const { return of_link + minimum() / 4; }

  void Add(base::Duration sample, base::Duration link_allowance, base::Time now) {
    auto sample_ns = static_cast<uint32_t>(std::clamp(sample, base::Duration(1), kLongest).count());
    TrackMinimum(sample_ns, link_allowance, now);
    if (sample_ns < smoothed_ns_ / 4 || smoothed_ns_ == 0) [[unlikely]] {
      smoothed_ns_ = smoothed_ns_ == 0 ? sample_ns : (smoothed_ns_ + sample_ns) / 2;
      variation_ns_ = smoothed_ns_ / 2;
      return;
    }
    sample_ns = std::min(sample_ns, 3 * smoothed_ns_ + kJumpNs);
    const uint32_t error_ns = std::max(sample_ns, smoothed_ns_) - std::min(sample_ns, smoothed_ns_);
    variation_ns_ = variation_ns_ - variation_ns_ / 4 + error_ns / 4;
    smoothed_ns_ = smoothed_ns_ - smoothed_ns_ / 8 + sample_ns / 8;
  }

 private:
  static constexpr base::Duration kFirstProbeDelay = std::chrono::milliseconds(1);
  static constexpr base::Duration kLongest = std::chrono::seconds(1);
  static constexpr uint32_t kJumpNs = 20'000;

  // A period is about four seconds.
  void TrackMinimum(uint32_t sample_ns, base::Duration link_allowance, base::Time now) {
    const auto period = static_cast<uint32_t>(now.time_since_epoch().count() >> 32);
    if (period != period_ || smoothed_ns_ == 0) [[unlikely]] {
      if (smoothed_ns_ == 0) {
        minimum_ns_ = sample_ns;
      } else if (base::Duration(period_minimum_ns_) > minimum() + QueueAllowance(link_allowance)) {
        minimum_ns_ = period_minimum_ns_;
      }
      period_minimum_ns_ = sample_ns;
      period_ = period;
    }
    period_minimum_ns_ = std::min(period_minimum_ns_, sample_ns);
    minimum_ns_ = std::min(minimum_ns_, sample_ns);
  }

  uint32_t smoothed_ns_ = 0;  // Zero until the first sample.
  uint32_t variation_ns_ = 0;
  uint32_t minimum_ns_ = 0;
  uint32_t period_minimum_ns_ = 0;
  uint32_t period_ = 0;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_ROUND_TRIP_H_
