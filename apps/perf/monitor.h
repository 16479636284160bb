// The live line. Generators hand in what they have measured, and a thread of its own prints the sum
// each second, so that no polling thread waits on the terminal.

#ifndef SKUA_APPS_PERF_MONITOR_H_
#define SKUA_APPS_PERF_MONITOR_H_

#include <condition_variable>
#include <mutex>
#include <thread>

#include "perf/tally.h"

namespace skua::perf {

class Monitor {
 public:
  explicit Monitor(bool prints);

  // From any thread.
  void Add(const Tally& tally);

 private:
  void Print(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  Tally recent_;
  bool started_ = false;
  std::jthread printer_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_MONITOR_H_
