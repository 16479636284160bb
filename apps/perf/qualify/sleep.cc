// Whether an arrival wakes a sleeping worker on each host, and how soon.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "perf/qualify/prober.h"

namespace skua::perf::qualify {
namespace {

// A worker that has no interrupt looks every millisecond, and so is half of one late.
constexpr std::chrono::microseconds kPromptWake(300);

// The median, so that neither a lost datagram nor a busy moment counts.
absl::StatusOr<Clock::duration> TimeRoundTrips(Prober& prober, Echo manner, bool asleep) {
  constexpr size_t kSamples = 15;
  if (absl::Status status = prober.Start(manner); !status.ok()) return status;
  std::vector<Clock::duration> times;
  for (size_t lost = 0; times.size() < kSamples;) {
    if (apps::IsInterrupted()) return absl::CancelledError("interrupted");
    if (const std::optional<Clock::duration> time = prober.Time(asleep)) {
      times.push_back(*time - (manner == Echo::kLate ? kEchoHold : Clock::duration()));
    } else if (++lost == kSamples) {
      return absl::UnavailableError("half or more of the datagrams got no echo");
    }
  }
  std::ranges::sort(times);
  return times[kSamples / 2];
}

void JudgeWake(const std::string& host, Clock::duration delay, Outcome& outcome) {
  const auto nanoseconds = static_cast<double>(std::max(delay, Clock::duration()).count());
  const std::string time = apps::FormatDuration(nanoseconds);
  absl::StrAppend(&outcome.summary, outcome.summary.empty() ? "waking adds " : ", and ", time,
                  " on the ", host, " host");
  outcome.figures.emplace_back(host + "_wake_us", nanoseconds / 1e3);
  if (delay > kLongestSleep / 2) {
    outcome.Fail(absl::StrCat("an arrival does not wake the ", host, " host"),
                 "poll without sleeping, and report it with this file");
  } else if (delay > kPromptWake) {
    outcome.Warn(
        absl::StrCat("the ", host, " host takes ", time, " to wake"),
        "this matters only to programs that sleep. Give each host a free core; on pci, use "
        "vfio-pci and interrupts=1; elsewhere, lower rx-usecs with ethtool -C");
  }
}

}  // namespace

Outcome CheckSleep(const Context& context) {
  Prober prober(context);
  const auto polling = TimeRoundTrips(prober, Echo::kAtOnce, false);
  const auto near = polling.ok() ? TimeRoundTrips(prober, Echo::kLate, true) : polling;
  const auto far = near.ok() ? TimeRoundTrips(prober, Echo::kFromSleep, false) : near;
  if (!far.ok()) return Outcome::Failed(far.status());
  Outcome outcome;
  JudgeWake("near", *near - *polling, outcome);
  JudgeWake("far", *far - *polling, outcome);
  return outcome;
}

}  // namespace skua::perf::qualify
