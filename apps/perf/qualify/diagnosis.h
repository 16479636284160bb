// From what the hosts counted and logged to what is wrong.

#ifndef SKUA_APPS_PERF_QUALIFY_DIAGNOSIS_H_
#define SKUA_APPS_PERF_QUALIFY_DIAGNOSIS_H_

#include <optional>

#include "perf/qualify/checks.h"

namespace skua::perf::qualify {

// Both hosts' accounts at one moment.
struct Sides {
  Side near;
  std::optional<Side> far;
};

// These judge what was counted between the two.
Outcome JudgeCores(const Sides& before, const Sides& after);
Outcome JudgeCounters(const Sides& before, const Sides& after);

// What either machine lacks, and what either link had to give up.
Outcome JudgeSetUp(const Sides& sides);

// Why the far host may not have answered.
std::string CureForSilence(const Side& near, Address server);

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_DIAGNOSIS_H_
