// What was measured. Tallies add up, over time and over the members of a job.

#ifndef SKUA_APPS_PERF_TALLY_H_
#define SKUA_APPS_PERF_TALLY_H_

#include <string>
#include <vector>

#include "common/histogram.h"
#include "perf/plan.h"
#include "perf/timeline.h"
#include "perf/transport.h"

namespace skua::perf {

struct Tally {
  void Merge(const Tally& other);
  void Clear();

  std::string Encode() const;
  [[nodiscard]] bool MergeEncoded(const std::string& encoded);

  // `count` for each second of the measured time.
  double PerSecond(uint64_t count) const;

  // Were due in the measured time and got no answer, for whatever reason.
  uint64_t CountMissing() const { return sent + unsent - std::min(sent, round_trip_ns.count()); }

  // `asked_per_s` is zero in a closed loop.
  std::vector<std::string> Judge(const Thresholds& thresholds, double asked_per_s = 0) const;

  apps::Histogram round_trip_ns;  // Of messages that were due in the measured time.
  uint64_t sent = 0;              // Of those.
  uint64_t unsent = 0;            // Of those: the generator never caught up with them.
  uint64_t lost = 0;              // Of those: datagrams and calls with no answer.
  uint64_t completed = 0;         // In the measured time, whenever they were due.
  uint64_t bytes = 0;             // Of those, one way.
  uint64_t verified = 0;          // At any time.
  uint64_t corrupt = 0;           // At any time.
  uint64_t interruptions = 0;
  uint64_t measured_ns = 0;  // The longest of those merged.
  Timeline timeline;

  // What the generators' links carried for those messages. Zero with a provider.
  uint64_t frames_sent = 0;
  uint64_t frames_received = 0;
  uint64_t frames_resent = 0;
  uint64_t wire_bytes_sent = 0;
  uint64_t wire_bytes_received = 0;
  uint64_t wire_ns = 0;  // Over which they were counted: until the last answer came.
};

struct Step {
  Mix mix;
  double rate = 0;  // Asked for; zero in a closed loop.
  Tally tally;
  std::vector<std::string> missed;  // Each threshold that it did not hold, in words.
};

struct Result {
  std::vector<Step> steps;
  size_t headline = 0;  // The last step; in a search, the best.
  bool missed = false;
  bool incomplete = false;  // It has thresholds, and ended before they could all be judged.
  size_t members = 1;
  Counters counters;
  std::string error;  // Why the run ended early.
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_TALLY_H_
