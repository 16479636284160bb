// The time that frames take on one direction of a cable.

#ifndef SKUA_SIM_PIPE_H_
#define SKUA_SIM_PIPE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ratio>

#include "base/clock_time.h"

namespace skua::sim {

struct Pipe {
  // What a frame costs on the wire beyond its payload: preamble, gap, Ethernet, IPv4 and UDP.
  static constexpr size_t kOverheadBytes = 66;

  // Returns when the frame's last bit has passed. A rate of zero is infinitely fast.
  base::Time Carry(base::Time now, size_t payload_bytes, uint64_t bits_per_second) {
    if (bits_per_second == 0) return now;
    remainder += (payload_bytes + kOverheadBytes) * 8 * std::nano::den;
    free = std::max(free, now) + base::Duration(remainder / bits_per_second);
    remainder %= bits_per_second;
    return free;
  }

  base::Time free;
  uint64_t remainder = 0;  // Of the division into nanoseconds, so that the rate is exact.
};

}  // namespace skua::sim

#endif  // SKUA_SIM_PIPE_H_
