#include "packet/path/round_trip.h"

namespace skua::packet {

[[gnu::noinline]] void RoundTrip::AddUnusual(base::Duration sample, base::Duration link_allowance,
                                             base::Time now) {
  constexpr base::Duration kLongest = std::chrono::seconds(1);
  const auto sample_ns =
      static_cast<uint32_t>(std::clamp(sample, base::Duration(1), kLongest).count());
  if (PeriodOf(now) != period_) {
    if (smoothed_ns_ == 0) {
      minimum_ns_ = sample_ns;
    } else if (base::Duration(period_minimum_ns_) > minimum() + QueueAllowance(link_allowance)) {
      minimum_ns_ = period_minimum_ns_;
    }
    period_minimum_ns_ = UINT32_MAX;
    period_ = PeriodOf(now);
    reordering_ns_ /= 2;
  }
  TrackMinimum(sample_ns);
  if (smoothed_ns_ != 0 && sample_ns >= smoothed_ns_ / 4) {
    return Smooth(std::min(sample_ns, 3 * smoothed_ns_ + kJumpNs));
  }
  smoothed_ns_ = smoothed_ns_ == 0 ? sample_ns : (smoothed_ns_ + sample_ns) / 2;
  variation_ns_ = smoothed_ns_ / 2;
}

void RoundTrip::OnLatePacket(base::Duration lateness) {
  const base::Duration learnt = std::min(lateness * 3 / 2, smoothed());
  reordering_ns_ = static_cast<uint32_t>(std::max(reordering(), learnt).count());
}

void RoundTrip::OnFalseLoss() {
  constexpr base::Duration kLongest = std::chrono::milliseconds(20);
  const base::Duration learnt =
      std::min(reorder_allowance() * 3 / 2, std::max(kLongest, smoothed()));
  reordering_ns_ = static_cast<uint32_t>(learnt.count());
}

void RoundTrip::OnAcknowledged(uint32_t packets) {
  // Against the growth for a false loss, this balances at about one of those in 200 packets.
  constexpr uint64_t kMemoryPackets = 512;
  reordering_ns_ -=
      static_cast<uint32_t>(uint64_t{reordering_ns_} * packets / (packets + kMemoryPackets));
}

}  // namespace skua::packet
