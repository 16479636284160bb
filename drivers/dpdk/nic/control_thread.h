// The thread on which a NIC is started, watched and restarted.
//
// Those calls can take from milliseconds to seconds, so no worker may make them. Nor may DPDK's
// interrupt thread: some drivers wait in them for an interrupt. It sleeps between its rounds, takes
// no signal, and keeps off the CPU of a creator that is pinned to one.

#ifndef SKUA_DRIVERS_DPDK_NIC_CONTROL_THREAD_H_
#define SKUA_DRIVERS_DPDK_NIC_CONTROL_THREAD_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/statusor.h"
#include "base/clock_time.h"

namespace skua::dpdk {

class ControlThread {
 public:
  // Does its work, and returns the time until the next.
  using Round = std::function<base::Duration()>;

  static absl::StatusOr<std::unique_ptr<ControlThread>> Start();

  ControlThread(const ControlThread&) = delete;
  ControlThread& operator=(const ControlThread&) = delete;
  ~ControlThread();

  // Runs `job` on the thread, between rounds, and waits for it.
  void Run(const std::function<void()>& job);

  // From a job: begins the rounds, or with null ends them.
  void SetRound(Round round);

  // Has a round follow soon. Never waits for one.
  void Wake();

 private:
  ControlThread() = default;

  void Serve();

  std::mutex callers_;  // Lets one Run at a time post its job.
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* job_ = nullptr;
  bool woken_ = false;
  bool ending_ = false;
  Round round_;  // The thread's own.
  std::thread thread_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_NIC_CONTROL_THREAD_H_
