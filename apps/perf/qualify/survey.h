// What the kernel knows of a host and of its interface. Nothing is changed.

#ifndef SKUA_APPS_PERF_QUALIFY_SURVEY_H_
#define SKUA_APPS_PERF_QUALIFY_SURVEY_H_

#include "perf/qualify/side.h"

namespace skua::perf::qualify {

// Adds the machine's facts, and those findings of skua-info that bear on the side's device.
void SurveyMachine(Side& side);

// Adds the driver, firmware and speed of the kernel's interface, if the device runs on one.
void SurveyInterface(Address own, Side& side);

// The address that the kernel would send from. Nothing is sent.
absl::StatusOr<Address> FindSource(Address peer);

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_SURVEY_H_
