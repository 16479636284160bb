// What a poll loop does when it has no work: it spins for a moment, in case the next request is
// about to come, and then sleeps until something happens.

#ifndef SKUA_APPS_BLK_IDLER_H_
#define SKUA_APPS_BLK_IDLER_H_

#include <poll.h>
#include <sched.h>
#include <skua/worker.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

namespace skua::blk {

inline constexpr std::chrono::microseconds kDefaultSpin{200};

class Idler {
 public:
  // A sleep also ends when one of the two descriptors is readable. Either may be negative.
  Idler(Worker& worker, std::chrono::nanoseconds spin, int first = -1, int second = -1)
      : worker_(worker),
        spin_(spin),
        watched_{{{worker.descriptor(), POLLIN}, {first, POLLIN}, {second, POLLIN}}} {}

  // Call after each turn of the loop. True if it is time to sleep.
  bool IsDrowsy(size_t work) {
    if (work != 0) {
      idle_since_.reset();
      return false;
    }
    const auto now = std::chrono::steady_clock::now();
    if (!idle_since_) idle_since_ = now;
    const auto idle = now - *idle_since_;
    // By now the other side may be waiting for this very core.
    if (idle > std::chrono::microseconds(30) && idle < spin_) sched_yield();
    return idle >= spin_;
  }

  void Sleep(std::chrono::nanoseconds at_most = std::chrono::nanoseconds::max()) {
    const auto wait = std::min(at_most, worker_.PrepareSleep());
    if (wait <= wait.zero()) return;
    const auto seconds = std::chrono::floor<std::chrono::seconds>(wait);
    const timespec timeout = {seconds.count(), (wait - seconds).count()};
    ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  }

 private:
  Worker& worker_;
  std::chrono::nanoseconds spin_;
  std::array<pollfd, 3> watched_;
  std::optional<std::chrono::steady_clock::time_point> idle_since_;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_IDLER_H_
