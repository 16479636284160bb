// The order of the checks, and what becomes of the rest when one fails.

#ifndef SKUA_APPS_PERF_QUALIFY_COURSE_H_
#define SKUA_APPS_PERF_QUALIFY_COURSE_H_

#include "perf/qualify/record.h"

namespace skua::perf::qualify {

// Runs every check that can be run, and gives both hosts' last accounts.
Sides RunCourse(Context context, Record& record);

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_COURSE_H_
