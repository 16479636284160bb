#include "bench/one_thread/slow_time.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <thread>

namespace skua::bench {
namespace {

// Callgrind alone is about 50 times slower. The rest leaves time to sleep between hops, and makes a
// time slice that goes to another process shorter than a probe's delay.
constexpr int kSlowdown = 400;

std::chrono::nanoseconds ToSpan(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

timespec ToTimespec(std::chrono::nanoseconds span) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(span);
  return {seconds.count(), (span - seconds).count()};
}

}  // namespace

void Pacer::Await(std::chrono::nanoseconds span) {
  const auto now = std::chrono::steady_clock::now();
  last_ = std::max(last_ + span, now);
  std::this_thread::sleep_for((last_ - now) * kSlowdown);
}

}  // namespace skua::bench

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names.
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock,
                                                            timespec* time) noexcept {
  using namespace skua::bench;  // NOLINT(google-build-using-namespace)
  const auto result = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  if (result == 0 && clock == CLOCK_MONOTONIC) *time = ToTimespec(ToSpan(*time) / kSlowdown);
  return result;
}

extern "C" [[gnu::visibility("default")]] int ppoll(pollfd* descriptors, nfds_t count,
                                                    const timespec* timeout, const sigset_t* mask) {
  using namespace skua::bench;  // NOLINT(google-build-using-namespace)
  constexpr std::chrono::nanoseconds kLongest = std::chrono::hours(1);
  timespec slowed = {};
  if (timeout != nullptr) slowed = ToTimespec(std::min(ToSpan(*timeout), kLongest) * kSlowdown);
  return static_cast<int>(syscall(SYS_ppoll, descriptors, count,
                                  timeout != nullptr ? &slowed : nullptr, mask, _NSIG / 8));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
