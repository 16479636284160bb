// What the target's and the clients' loops share as hosts of libskua-blk.

#ifndef SKUA_APPS_BLK_HOSTING_H_
#define SKUA_APPS_BLK_HOSTING_H_

#include <poll.h>
#include <sched.h>
#include <skua/skua.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

namespace skua::blk {

// In the library's options, a plain zero is the default.
inline uint64_t LimitOf(std::chrono::milliseconds time) {
  return time.count() == 0 ? SKUA_ZERO : time.count();
}

// Until one of the descriptors is readable, at the most. Any may be negative.
template <typename... Descriptors>
void SleepOn(std::chrono::nanoseconds at_most, Descriptors... descriptors) {
  if (at_most <= at_most.zero()) return;
  std::array watched = {pollfd{descriptors, POLLIN}...};
  const auto seconds = std::chrono::floor<std::chrono::seconds>(at_most);
  const timespec timeout = {seconds.count(), (at_most - seconds).count()};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
}

// Has a loop with no work spin for a moment, in case more is about to come.
class Idler {
 public:
  explicit Idler(std::chrono::nanoseconds spin) : spin_(spin) {}

  void OnWork() { idle_since_.reset(); }

  // For a turn with no work. True if it is time to sleep.
  bool IsDrowsy(std::chrono::steady_clock::time_point now) {
    if (!idle_since_) idle_since_ = now;
    const auto idle = now - *idle_since_;
    if (idle >= spin_) return true;
    // By now the other side may be waiting for this very core.
    if (idle > std::chrono::microseconds(30)) sched_yield();
    return false;
  }

 private:
  std::chrono::nanoseconds spin_;
  std::optional<std::chrono::steady_clock::time_point> idle_since_;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_HOSTING_H_
