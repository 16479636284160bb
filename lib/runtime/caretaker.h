// A thread that polls a shared core whenever the application does not.
//
// While the application polls, the caretaker only looks in now and then, and takes no lock. Once a
// whole grace period passes with no poll, it takes over: it polls while there is work, and sleeps
// until an arrival, a timer or the application's next call. It blocks all signals.

#ifndef SKUA_RUNTIME_CARETAKER_H_
#define SKUA_RUNTIME_CARETAKER_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "runtime/bell.h"
#include "runtime/shared_core.h"

namespace skua::runtime {

struct CaretakerOptions {
  // The application relies on it for progress, so its grace is much shorter.
  bool eager = false;
  // How long it goes on polling after the last work.
  std::chrono::microseconds spin{0};
  // The processor that it runs on; by default, those of the thread that starts it.
  std::optional<size_t> processor;
};

class Caretaker {
 public:
  // The core outlives the caretaker.
  static absl::StatusOr<std::unique_ptr<Caretaker>> Start(SharedCore& core,
                                                          const CaretakerOptions& options);

  // Call without the core's lock.
  ~Caretaker();

  // Says that the application will wait for something without polling.
  void TakeOver();

 private:
  Caretaker(SharedCore& core, const CaretakerOptions& options) : core_(core), options_(options) {}

  void Run();
  void WaitForAbsence();
  void Cover();
  base::Duration PollOnce();
  void Nap(base::Duration timeout, int descriptor = -1);

  SharedCore& core_;
  const CaretakerOptions options_;
  Bell bell_;
  std::atomic<bool> stop_ = false;
  std::atomic<bool> take_over_ = false;
  base::Time last_work_;
  std::thread thread_;
};

}  // namespace skua::runtime

#endif  // SKUA_RUNTIME_CARETAKER_H_
