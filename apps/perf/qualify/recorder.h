// Keeps this host's Side up to date. It outlives the workers that log to it, which all run on one
// thread.

#ifndef SKUA_APPS_PERF_QUALIFY_RECORDER_H_
#define SKUA_APPS_PERF_QUALIFY_RECORDER_H_

#include <skua/worker.h>

#include <string>

#include "perf/qualify/side.h"

namespace skua::perf::qualify {

class Recorder {
 public:
  Recorder(const std::string& device, const std::string& core, const Settings& settings);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  const WorkerOptions& worker_options() const { return options_; }

  // Adds what can be learnt once the device is open.
  absl::Status Inspect(Worker& worker);

  // Describes instead the interface that leads there, if the device has several.
  void InspectWayTo(Address peer);

  // The other host has been heard. A NIC that was still finding its carrier until then is healthy.
  void NoteContact();

  const Side& side() const { return side_; }

  // On the worker's thread.
  Side SideWithCounters(const Worker& worker) const;

 private:
  static std::string OnItsLink(const std::string& device);
  void Log(LogLevel level, const std::string& text);

  WorkerOptions options_;
  Side side_;
  size_t machine_facts_ = 0;  // Those of the interface follow.
};

// Whether it says that the link is down, or has been.
bool IsLinkLoss(const Advice& advice);

Counters CountersOf(const Worker& worker);

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_RECORDER_H_
