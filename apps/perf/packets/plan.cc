#include "perf/packets/plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "perf/frame_sizes.h"

namespace skua::perf {

const Mix& Imix(bool ipv6) {
  static const Mix kImix = {{kShortestFrameBytes, 7}, {594, 4}, {1518, 1}};
  static const Mix kIpv6Imix = {{kShortestIpv6FrameBytes, 7}, {594, 4}, {1518, 1}};
  return ipv6 ? kIpv6Imix : kImix;
}

std::string DescribeFrames(const Mix& sizes) {
  if (sizes == Imix()) return "IMIX";
  if (sizes == Imix(true)) return "IMIX6";
  if (sizes.size() == 1) return absl::StrCat(sizes[0].bytes, " B");
  return absl::StrJoin(sizes, " + ", [](std::string* text, const WeightedSize& size) {
    absl::StrAppend(text, size.weight, " x ", size.bytes, " B");
  });
}

double LineBitsOf(const Mix& sizes) {
  double bytes = 0;
  double frames = 0;
  for (const WeightedSize& size : sizes) {
    bytes += static_cast<double>(size.weight * (size.bytes + kLineOverheadBytes));
    frames += static_cast<double>(size.weight);
  }
  return 8 * bytes / frames;
}

double PacketPlan::FramesPerSecond(FrameRate rate, const Mix& mix) const {
  if (rate.unit == FrameRate::Unit::kMost) return 0;
  if (rate.unit == FrameRate::Unit::kFrames) return rate.value;
  const double scale = rate.unit == FrameRate::Unit::kBits ? 1 : line_bits_per_s.value_or(0);
  return rate.value * scale / LineBitsOf(mix);
}

Thresholds PacketPlan::ThresholdsFor(const Mix& mix) const {
  Thresholds all = thresholds;
  if (min_rate) all.min_rate = FramesPerSecond(*min_rate, mix);
  return all;
}

bool PacketPlan::uses_ipv6() const { return std::ranges::any_of(addresses, &Address::is_ipv6); }

bool PacketPlan::Includes(Benchmark benchmark) const {
  return std::find(benchmarks.begin(), benchmarks.end(), benchmark) != benchmarks.end();
}

}  // namespace skua::perf
