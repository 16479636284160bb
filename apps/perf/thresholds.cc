#include "perf/thresholds.h"

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace skua::perf {
namespace {

using absl::StrCat;

// These three are empty if the limit was held.

std::string JudgeLatency(std::chrono::nanoseconds limit, const Evidence& evidence) {
  // What was never answered took longer than any limit, and so ranks above all that was.
  const uint64_t timed = evidence.round_trip_ns.count();
  const uint64_t all = timed + evidence.untimed;
  if (timed == 0 || evidence.untimed * 100 > all) {
    return StrCat("too few were answered to give a p99: ", timed, " of ", all);
  }
  const uint64_t p99_ns = evidence.round_trip_ns.Percentile(99.0 * static_cast<double>(all) /
                                                            static_cast<double>(timed));
  if (p99_ns <= static_cast<uint64_t>(limit.count())) return "";
  return StrCat("the round trip's p99 is ", apps::FormatDuration(static_cast<double>(p99_ns)),
                evidence.untimed > 0 ? " with the unanswered counted" : "", ", over the limit of ",
                apps::FormatDuration(static_cast<double>(limit.count())));
}

std::string JudgeRate(double limit, const Evidence& evidence) {
  if (evidence.achieved_per_s <= 0) return "nothing arrived, so there is no rate";
  const std::string under = ", under the limit of " + apps::FormatRate(limit);
  if (evidence.achieved_per_s < limit) {
    return StrCat("the rate is ", apps::FormatRate(evidence.achieved_per_s), under);
  }
  if (evidence.asked_per_s == 0 || evidence.offered == 0) return "";
  // A step may end before the pause that pays for its last burst, and so seem faster than its pace.
  const double credited = evidence.asked_per_s * (1 - static_cast<double>(evidence.missing) /
                                                          static_cast<double>(evidence.offered));
  if (credited >= limit * (1 - 1e-12)) return "";
  return StrCat("the rate that was asked for, less what was lost, is ", apps::FormatRate(credited),
                under);
}

std::string JudgeLoss(double limit, const Evidence& evidence) {
  if (evidence.offered == 0) return "nothing was sent, so the loss is unknown";
  if (evidence.missing >= evidence.offered) {
    return StrCat("nothing arrived: all ", evidence.offered, " were lost or never sent");
  }
  if (!ExceedsShare(evidence.missing, evidence.offered, limit)) return "";
  const double share =
      static_cast<double>(evidence.missing) / static_cast<double>(evidence.offered);
  return StrCat(evidence.missing, " of ", evidence.offered, " were lost or never sent, which is ",
                apps::FormatShare(share), ", over the limit of ", apps::FormatShare(limit));
}

}  // namespace

bool ExceedsShare(uint64_t part, uint64_t whole, double share) {
  // The allowance is for a product such as 0.7% of 1000, which rounds to just under 7.
  return static_cast<double>(part) > share * static_cast<double>(whole) * (1 + 1e-12);
}

std::vector<std::string> Missed(const Thresholds& thresholds, const Evidence& evidence) {
  std::vector<std::string> missed = {
      thresholds.max_p99 ? JudgeLatency(*thresholds.max_p99, evidence) : "",
      thresholds.min_rate ? JudgeRate(*thresholds.min_rate, evidence) : "",
      thresholds.max_loss ? JudgeLoss(*thresholds.max_loss, evidence) : ""};
  std::erase(missed, "");
  return missed;
}

}  // namespace skua::perf
