// The live line. Generators hand in what they have measured, and a thread of its own prints the sum
// each second, so that no polling thread waits on the terminal.

#ifndef SKUA_APPS_PERF_MONITOR_H_
#define SKUA_APPS_PERF_MONITOR_H_

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "perf/tally.h"

namespace skua::perf {

class Monitor {
 public:
  // Puts a second's tally in words.
  using Describe = std::function<std::string(const Tally&)>;

  // With no `describe` it prints nothing.
  explicit Monitor(Describe describe = nullptr);

  // From any thread.
  void Add(const Tally& tally);

 private:
  void Print(const std::stop_token& stop);

  const Describe describe_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  Tally recent_;
  bool started_ = false;
  std::jthread printer_;
};

// "round trip p50 ...", in columns of a fixed width.
std::string RoundTripColumns(const apps::Histogram& round_trip_ns);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_MONITOR_H_
