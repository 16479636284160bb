// The statistics of one process, for people and for programs.

#ifndef SKUA_APPS_INFO_STATISTICS_TEXT_H_
#define SKUA_APPS_INFO_STATISTICS_TEXT_H_

#include <skua/inspect.h>

#include <string>
#include <vector>

#include "info/text.h"

namespace skua::info {

struct Snapshot {
  int process = 0;
  std::string program;
  double unix_seconds = 0;
  std::vector<WorkerReport> workers;
};

// A table leaves out what is zero, and gives rates if there is an `earlier` snapshot.
std::string Render(const Snapshot& snapshot, Format format, const Snapshot* earlier = nullptr);

}  // namespace skua::info

#endif  // SKUA_APPS_INFO_STATISTICS_TEXT_H_
