// Monotonic time. The protocol layers never read a clock: their caller passes the time in.

#ifndef SKUA_BASE_CLOCK_TIME_H_
#define SKUA_BASE_CLOCK_TIME_H_

#include <chrono>

namespace skua::base {

using Duration = std::chrono::nanoseconds;

// Has no now(): real time comes from the worker and virtual time from the simulator.
struct Epoch {};
using Time = std::chrono::time_point<Epoch, Duration>;

inline constexpr Time kNever = Time::max();

// For a call that takes a clock, from a caller whose time stands still.
struct FixedClock {
  Time Now() const { return now; }

  Time now;
};

}  // namespace skua::base

#endif  // SKUA_BASE_CLOCK_TIME_H_
