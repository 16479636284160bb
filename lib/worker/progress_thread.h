// A thread that polls a shared core whenever the application does not.
//
// While the application polls, the progress thread only looks in now and then, and takes no lock.
// It takes over once a whole grace period passes with no poll, or once its looks show that the
// application polls only now and then. It then polls while there is work, and sleeps until an
// arrival, a timer or the application's next call. After a poll by the application it stands back:
// for 50 µs if polls have been rare, and otherwise for a grace period. It blocks all signals.

#ifndef SKUA_WORKER_PROGRESS_THREAD_H_
#define SKUA_WORKER_PROGRESS_THREAD_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "os/wakeup_fd.h"
#include "worker/shared_core.h"

namespace skua::worker {

struct ProgressThreadOptions {
  // The application relies on it for progress, so its grace is much shorter.
  bool eager = false;
  // How long it goes on polling after the last work.
  std::chrono::microseconds spin{0};
  // The processor that it runs on; by default, those of the thread that starts it.
  std::optional<size_t> processor;
};

class ProgressThread {
 public:
  // The core outlives the progress thread.
  static absl::StatusOr<std::unique_ptr<ProgressThread>> Start(
      SharedCore& core, const ProgressThreadOptions& options);

  // Call without the core's lock.
  ~ProgressThread();

  // Says that the application will wait for something without polling.
  void TakeOver();

 private:
  ProgressThread(SharedCore& core, const ProgressThreadOptions& options)
      : core_(core), options_(options) {}

  void Run();
  void WaitForAbsence();
  bool WaitOutVisit();
  void NoteGap(base::Duration gap);
  void Cover();
  base::Duration PollOnce();
  void Nap(base::Duration timeout, int descriptor = -1);

  SharedCore& core_;
  const ProgressThreadOptions options_;
  os::WakeupFd wakeup_;
  std::atomic<bool> stop_ = false;
  std::atomic<bool> take_over_ = false;
  base::Time last_work_;
  int rarity_ = 0;  // Rises with each long gap between the application's polls; falls with a short.
  std::thread thread_;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_PROGRESS_THREAD_H_
