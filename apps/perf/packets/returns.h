// The frames that come back to one core during a trial, and the round trips of the sampled ones.
// It keeps the trial's clock.

#ifndef SKUA_APPS_PERF_PACKETS_RETURNS_H_
#define SKUA_APPS_PERF_PACKETS_RETURNS_H_

#include <skua/datagram.h>

#include <utility>

#include "perf/monitor.h"
#include "perf/packets/checker.h"

namespace skua::perf {

class Returns {
 public:
  Returns(const FrameFormat& format, size_t flows) : checker_(format, flows) {}

  void Start() { origin_ = Clock::now(); }
  int64_t ReadClock() const { return (Clock::now() - origin_).count(); }

  // Call it after each poll. It tells how many frames that brought.
  size_t TakeCount() { return std::exchange(count_, 0); }

  void OnDatagrams(std::span<const Datagram> datagrams) {
    if (count_ == 0) now_ns_ = ReadClock();
    count_ += datagrams.size();
    for (const Datagram& datagram : datagrams) {
      FrameHeader header;
      if (checker_.Take(datagram.payload, now_ns_, header) == Checker::Verdict::kRejected ||
          !header.sampled) {
        continue;
      }
      const int64_t time_ns = std::max<int64_t>(now_ns_ - header.sent_ns, 0);
      recent_.round_trip_ns.Record(time_ns);
      timeline_.At(header.sent_ns)
          .Add({.samples = 1, .round_trip_sum_ns = time_ns, .round_trip_max_ns = time_ns});
    }
  }

  // Hands what happened since the last call to the live line, and its round trips to `total`.
  void Publish(uint64_t sent, Monitor& monitor, apps::Histogram& total) {
    recent_.sent = sent - std::exchange(published_sent_, sent);
    recent_.completed =
        checker_.received() - std::exchange(published_received_, checker_.received());
    monitor.Add(recent_);
    total.Merge(recent_.round_trip_ns);
    recent_.Clear();
  }

  Checker& checker() { return checker_; }
  const Timeline& timeline() const { return timeline_; }

 private:
  Checker checker_;
  Clock::time_point origin_;
  int64_t now_ns_ = 0;
  size_t count_ = 0;
  Timeline timeline_;
  Tally recent_;
  uint64_t published_sent_ = 0;
  uint64_t published_received_ = 0;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_RETURNS_H_
