#include "cluster/nat.h"

#include <algorithm>

namespace skua::test {

sim::Verdict Nat::operator()(const sim::Frame& frame) {
  const base::Time now = network_.now();
  std::erase_if(mappings_, [&](const Mapping& each) { return now - each.used > lifetime_; });
  for (Mapping& mapping : mappings_) {
    if (frame.source == mapping.inside && frame.destination == mapping.peer) {
      mapping.used = now;
      return {.source = mapping.outside};
    }
    if (frame.source == mapping.peer && frame.destination == mapping.outside) {
      return {.destination = mapping.inside};
    }
  }
  if (std::ranges::count(hidden_, frame.source) != 0) {
    mappings_.push_back(
        {frame.source, outside_host_.WithPort(next_port_++), frame.destination, now});
    return {.source = mappings_.back().outside};
  }
  return {.copies = std::ranges::count(hidden_, frame.destination) != 0 ? 0U : 1U};
}

}  // namespace skua::test
