#include "perf/plan.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/units.h"

namespace skua::perf {

std::string DescribeMix(const Mix& mix) {
  if (mix.size() == 1) return apps::FormatSize(mix[0].bytes);
  return absl::StrJoin(mix, " + ", [](std::string* text, const WeightedSize& size) {
    *text += std::to_string(size.weight) + " x " + apps::FormatSize(size.bytes);
  });
}

uint64_t LargestOf(const Mix& mix) {
  uint64_t largest = 0;
  for (const WeightedSize& size : mix) largest = std::max(largest, size.bytes);
  return largest;
}

uint64_t Plan::largest_bytes() const {
  uint64_t largest = 0;
  for (const Mix& mix : mixes) largest = std::max(largest, LargestOf(mix));
  return largest;
}

uint64_t Plan::DepthFor(const Mix& mix) const {
  if (depth) return *depth;
  if (command == "latency") return 1;
  // The buffers behind what is in flight stay within a bound.
  const uint64_t bytes = command == "bandwidth" ? kLargestBytes / 8 : kLargestBytes;
  return std::clamp<uint64_t>(bytes / (LargestOf(mix) + 1), 8, command == "load" ? 4096 : 256);
}

}  // namespace skua::perf
