#include "perf/packets/trial.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace skua::perf {
namespace {

uint64_t Excess(uint64_t count, uint64_t other) { return count - std::min(count, other); }

// A link's drops may include frames that were not the trial's, so they explain at most its loss.
Leg LegOf(uint64_t sent, const Reception& reception, uint64_t own_drops) {
  const uint64_t lost = Excess(sent, reception.received);
  Leg leg = {.sent = sent,
             .received = reception.received,
             .lost = lost,
             .lost_in_tester = std::min(own_drops, Excess(lost, reception.corrupt)),
             .duplicated = reception.duplicated,
             .reordered = reception.reordered,
             .corrupt = reception.corrupt,
             .foreign = reception.foreign,
             .longest_gap_ns = reception.longest_gap_ns};
  if (reception.jitter_count > 0) {
    leg.jitter_ns =
        static_cast<double>(reception.jitter_sum_ns) / static_cast<double>(reception.jitter_count);
  }
  return leg;
}

}  // namespace

void Transmission::Merge(const Transmission& other) {
  flows += other.flows;
  sent += other.sent;
  unsent += other.unsent;
  samples += other.samples;
  unsent_samples += other.unsent_samples;
  duration_ns = std::max(duration_ns, other.duration_ns);
  last_sent_ns = std::max(last_sent_ns, other.last_sent_ns);
  longest_lag_ns = std::max(longest_lag_ns, other.longest_lag_ns);
  interrupted = interrupted || other.interrupted;
  timeline.Merge(other.timeline);
}

void Trial::Merge(const Trial& other) {
  out.Merge(other.out);
  if (far && other.far) {
    far->reception.Merge(other.far->reception);
    far->unreflected += other.far->unreflected;
  }
  if (near && other.near) near->Merge(*other.near);
  near_drops.Add(other.near_drops);
  round_trip_ns.Merge(other.round_trip_ns);
  status.Update(other.status);
}

// A link has one count of overruns, for its receive ring and for its transmit backlog. So those
// that the loss on the way to it cannot account for were frames that it sent.
std::optional<Leg> Trial::Forward() const {
  if (!far) return std::nullopt;
  const uint64_t echoes = echoes_all ? far->reception.received : out.samples;
  const uint64_t lost_back = Excess(echoes, near ? near->received : 0);
  return LegOf(out.sent, far->reception,
               near_drops.sending + far->drops.receiving + Excess(near_drops.receiving, lost_back));
}

std::optional<Leg> Trial::Return() const {
  if (!far || !near || !echoes_all) return std::nullopt;
  const uint64_t lost_out = Excess(out.sent, far->reception.received);
  Leg leg = LegOf(far->reception.received, *near,
                  far->unreflected + far->drops.sending + near_drops.receiving +
                      Excess(far->drops.receiving, lost_out));
  leg.jitter_ns.reset();
  leg.longest_gap_ns.reset();
  return leg;
}

std::optional<Leg> Trial::Whole() const {
  const std::optional<Leg> forward = Forward();
  if (!near || !echoes_all) return forward;
  Leg whole = LegOf(out.sent, *near, CountOwnDrops());
  if (!forward) return whole;
  whole.lost_in_tester = forward->lost_in_tester + Return()->lost_in_tester;
  whole.duplicated += forward->duplicated;
  whole.reordered += forward->reordered;
  whole.corrupt += forward->corrupt;
  whole.foreign += forward->foreign;
  return whole;
}

const Reception* Trial::End() const {
  if (near && echoes_all) return &*near;
  return far ? &far->reception : nullptr;
}

double Trial::PerSecond(uint64_t count, int64_t time_ns) {
  return time_ns <= 0 ? 0 : static_cast<double>(count) * 1e9 / static_cast<double>(time_ns);
}

double Trial::AchievedPerSecond() const {
  if (const Reception* end = End()) {
    return PerSecond(end->received,
                     std::max(out.duration_ns, static_cast<int64_t>(end->last_arrival_ns)));
  }
  return PerSecond(out.sent - CountOwnDrops(), out.duration_ns);
}

double Trial::SustainedPerSecond() const {
  const Reception* end = End();
  const auto last_ns = static_cast<int64_t>(end == nullptr ? 0 : end->last_arrival_ns);
  if (last_ns <= out.duration_ns + out.duration_ns / 200) return AchievedPerSecond();
  const std::vector<Timeline::Interval>& intervals = end->timeline.intervals();
  const size_t half = intervals.size() / 2;
  uint64_t arrived = 0;
  for (size_t index = half; index < intervals.size(); ++index) arrived += intervals[index].arrived;
  const double late =
      PerSecond(arrived, last_ns - static_cast<int64_t>(half) * end->timeline.interval_ns());
  return late > 0 ? std::min(late, AchievedPerSecond()) : AchievedPerSecond();
}

uint64_t Trial::CountUntimed() const {
  const uint64_t timed = round_trip_ns.count();
  uint64_t lost = Excess(out.samples, timed);
  // Loss can miss the samples, by chance or by keeping step with them.
  if (const std::optional<Leg> whole = Whole(); whole && whole->received > 0) {
    const double share = static_cast<double>(timed) / static_cast<double>(whole->received);
    lost =
        std::max<uint64_t>(lost, std::llround(std::ceil(share * static_cast<double>(whole->lost))));
  }
  return lost + out.unsent_samples;
}

uint64_t Trial::CountRefused() const {
  const std::optional<Leg> leg = far ? Forward() : Whole();
  return std::min(near_drops.sending, leg ? leg->lost : out.sent);
}

std::optional<double> Trial::RoundTripJitterNs() const {
  return near ? LegOf(0, *near, 0).jitter_ns : std::nullopt;
}

Timeline Trial::OverTime() const {
  Timeline timeline = out.timeline;
  if (const Reception* end = End()) timeline.Merge(end->timeline);
  return timeline;
}

std::vector<std::string> Trial::Judge(const Thresholds& thresholds) const {
  const std::optional<Leg> whole = Whole();
  std::vector<std::string> missed =
      Missed(thresholds, {.round_trip_ns = round_trip_ns,
                          .untimed = CountUntimed(),
                          .offered = out.sent + out.unsent,
                          .missing = (whole ? whole->lost : out.sent) + out.unsent,
                          .achieved_per_s = whole || status.ok() ? AchievedPerSecond() : 0,
                          .asked_per_s = spec.rate});
  if (const uint64_t refused = CountRefused(); refused > 0) {
    missed.insert(
        missed.begin(),
        absl::StrCat(
            "the generator could not reach its rate: its own link refused ", refused, " of ",
            out.sent,
            " frames: it has no carrier or no route, or a firewall or a full queue is in the way"));
  }
  if (out.unsent > 0) {
    missed.insert(missed.begin(), absl::StrCat("the generator could not reach its rate: it sent ",
                                               apps::FormatRate(SentPerSecond()), ", and ",
                                               out.unsent, " frames were never sent"));
  }
  return missed;
}

}  // namespace skua::perf
