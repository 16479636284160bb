// One stretch of frames at one rate: what was asked, what each end counted, and what that means.

#ifndef SKUA_APPS_PERF_PACKETS_TRIAL_H_
#define SKUA_APPS_PERF_PACKETS_TRIAL_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/histogram.h"
#include "perf/packets/control.h"
#include "perf/plan.h"

namespace skua::perf {

struct TrialSpec {
  Mix sizes;
  double rate = 0;  // Frames a second; zero for as many as can be sent.
  std::chrono::nanoseconds duration{};
  std::optional<uint64_t> count;  // If set, it ends after so many frames, however long they take.
};

// What a generator did. Counts add up over cores, and times are the longest.
struct Transmission {
  void Merge(const Transmission& other);

  uint64_t flows = 0;
  uint64_t sent = 0;
  uint64_t unsent = 0;  // They were due, and the generator could not send them in time.
  uint64_t samples = 0;
  uint64_t unsent_samples = 0;
  int64_t duration_ns = 0;  // As asked, unless it was cut short or the last frame left later.
  int64_t last_sent_ns = 0;
  int64_t longest_lag_ns = 0;  // Of a frame's sending behind its time.
  bool interrupted = false;
  Timeline timeline;
};

// The frames of one direction, or of the whole way. `sent` is `received` plus `lost`.
struct Leg {
  double loss() const {
    return sent == 0 ? 0 : static_cast<double>(lost) / static_cast<double>(sent);
  }
  uint64_t lost_in_network() const { return lost - lost_in_tester; }

  uint64_t sent = 0;
  uint64_t received = 0;
  uint64_t lost = 0;
  uint64_t lost_in_tester = 0;
  uint64_t duplicated = 0;
  uint64_t reordered = 0;
  uint64_t corrupt = 0;  // These are among the lost.
  uint64_t foreign = 0;

  // Unknown for the way back, whose frames have the delays and gaps of the way out too.
  std::optional<double> jitter_ns;
  std::optional<uint64_t> longest_gap_ns;
};

struct Trial {
  // Adds another core's part, but for the reflector's drops.
  void Merge(const Trial& other);

  // Each is unknown if no end counted it.
  std::optional<Leg> Forward() const;
  std::optional<Leg> Return() const;
  std::optional<Leg> Whole() const;  // To where the frames end: there, or back here.

  double OfferedPerSecond() const { return PerSecond(out.sent + out.unsent, out.duration_ns); }
  double SentPerSecond() const { return PerSecond(out.sent, out.duration_ns); }

  // Of the frames that came the whole way, over the time that they took to arrive: a queue that
  // was still growing adds nothing to it. If no end counted, of those that left.
  double AchievedPerSecond() const;

  // The same, unless a queue had built up by the end. Then it is the rate of the second half, to
  // which a shaper's first burst adds nothing.
  double SustainedPerSecond() const;

  uint64_t CountOwnDrops() const {
    return std::min(out.sent, near_drops.sending + near_drops.receiving);
  }

  // Of the frames that were handed to the generator's link, those that it did not put on the wire.
  uint64_t CountRefused() const;
  bool ReachedRate() const { return out.unsent == 0 && CountRefused() == 0; }

  // The samples that were lost or never sent: no smaller a share than that of all frames.
  uint64_t CountUntimed() const;
  std::optional<double> RoundTripJitterNs() const;
  Timeline OverTime() const;

  // Each way in which it fails, in words. A generator that fell short fails with no threshold.
  std::vector<std::string> Judge(const Thresholds& thresholds) const;

  TrialSpec spec;
  bool echoes_all = true;
  Transmission out;
  std::optional<TrialReport> far;
  std::optional<Reception> near;
  LinkDrops near_drops;
  apps::Histogram round_trip_ns;
  absl::Status status;

 private:
  static double PerSecond(uint64_t count, int64_t time_ns);
  const Reception* End() const;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_PACKETS_TRIAL_H_
