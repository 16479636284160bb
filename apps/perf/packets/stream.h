// Sends one core's share of a trial's frames, each when it is due.
//
// A generator that was held up catches up as fast as it can. A frame that would leave more than
// kLongestLagNs late is not sent, and neither is one that is still waiting soon after the end.

#ifndef SKUA_APPS_PERF_PACKETS_STREAM_H_
#define SKUA_APPS_PERF_PACKETS_STREAM_H_

#include <skua/datagram.h>

#include <vector>

#include "perf/packets/frame.h"
#include "perf/packets/plan.h"
#include "perf/packets/trial.h"
#include "perf/schedule.h"

namespace skua::perf {

struct PacketFlow {
  Address local;
  Address peer;
};

// One core among those of the generator.
struct Share {
  size_t index = 0;
  size_t count = 1;
};

// Of the frames that a core sends at `rate`, one in so many is timed. The number has no factor in
// common with the flows or a burst, so that samples fall on every flow and every place in a burst.
uint64_t SamplePeriod(const PacketPlan& plan, double rate, size_t flows);

// Times are nanoseconds since the trial began.
class Stream {
 public:
  static constexpr int64_t kLongestLagNs = 250'000'000;

  Stream(const PacketPlan& plan, const TrialSpec& spec, Share share, const FrameFormat& format,
         std::vector<PacketFlow> flows);

  // Sends at most one burst. False once the trial is over.
  bool Advance(DatagramEndpoint& endpoint, int64_t now_ns);

  void Interrupt(int64_t now_ns);

  uint64_t sent() const { return out_.sent; }
  Transmission Finish();

 private:
  void CollectDue(int64_t now_ns);
  void SkipUntil(int64_t time_ns);
  void SendBurst(DatagramEndpoint& endpoint, int64_t now_ns);

  const FrameFormat format_;
  const std::vector<PacketFlow> flows_;
  const std::vector<uint16_t> lengths_;  // Of payloads, used in turn.
  const bool paced_;
  const bool counted_;
  const uint64_t sample_period_;
  const int64_t overtime_ns_;
  Schedule schedule_;

  uint64_t left_;  // Of a trial with a count.
  int64_t end_ns_;
  int64_t cutoff_ns_ = INT64_MAX;
  size_t owed_ = 0;  // Due, and not yet sent.
  int64_t owed_since_ns_ = 0;
  size_t next_flow_ = 0;
  size_t next_length_ = 0;
  uint64_t next_sample_ = 0;
  Transmission out_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_STREAM_H_
