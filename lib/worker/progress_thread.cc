#include "worker/progress_thread.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <new>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace skua::worker {
namespace {

// The grace doubles while the application keeps polling, so that a busy one is seldom disturbed.
constexpr base::Duration kEagerGrace = std::chrono::microseconds(100);
constexpr base::Duration kFirstGrace = std::chrono::milliseconds(1);
constexpr base::Duration kLongestEagerGrace = std::chrono::milliseconds(1);
constexpr base::Duration kLongestGrace = std::chrono::milliseconds(8);

// A thread starts with the signal mask of its maker.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

bool PinThread(std::thread& thread, size_t processor) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(processor, &set);
  return pthread_setaffinity_np(thread.native_handle(), sizeof set, &set) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ProgressThread>> ProgressThread::Start(
    SharedCore& core, const ProgressThreadOptions& options) {
  std::unique_ptr<ProgressThread> progress_thread(new ProgressThread(core, options));
  if (progress_thread->wakeup_.descriptor() < 0) {
    return absl::ResourceExhaustedError("out of file descriptors: raise `ulimit -n`");
  }
  try {
    const SignalsBlocked blocked;
    progress_thread->thread_ = std::thread(&ProgressThread::Run, progress_thread.get());
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start the progress thread: ", error.what()));
  }
  pthread_setname_np(progress_thread->thread_.native_handle(),
                     options.eager ? "skua-progress" : "skua-caretaker");
  if (options.processor && !PinThread(progress_thread->thread_, *options.processor)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the progress thread cannot run on core ", *options.processor,
                     ": choose one that is online and in this process's cpuset"));
  }
  return progress_thread;
}

ProgressThread::~ProgressThread() {
  if (!thread_.joinable()) return;
  stop_ = true;
  wakeup_.Signal();
  thread_.join();
  core_.lock();
  core_.UnlockAsProgressThread(nullptr);
}

void ProgressThread::TakeOver() {
  take_over_ = true;
  wakeup_.Signal();
}

void ProgressThread::Run() {
  core_.AllowBias();  // Here, where the application does not wait for it.
  while (!stop_) {
    WaitForAbsence();
    Cover();
  }
}

void ProgressThread::WaitForAbsence() {
  base::Duration grace = options_.eager ? kEagerGrace : kFirstGrace;
  while (!stop_ && !take_over_.exchange(false)) {
    const uint64_t polls = core_.polls();
    Nap(grace);
    if (core_.polls() == polls) return;
    grace = std::min(2 * grace, options_.eager ? kLongestEagerGrace : kLongestGrace);
  }
}

// Returns when the application is back.
void ProgressThread::Cover() {
  const uint64_t polls = core_.polls();
  while (!stop_ && core_.polls() == polls && core_.try_lock()) {
    const base::Duration sleep = PollOnce();
    const int descriptor = core_.engine().stopped() ? -1 : core_.descriptor();
    if (sleep == base::Duration::zero()) {
      core_.UnlockAsProgressThread(nullptr);
      std::this_thread::yield();  // It may share its processor, or its lock, with the application.
    } else {
      core_.UnlockAsProgressThread(&wakeup_);
      Nap(sleep, descriptor);
    }
  }
}

// Returns how long to sleep.
base::Duration ProgressThread::PollOnce() {
  Core& core = core_.core();
  if (core.engine().stopped()) return base::Duration::max();
  try {
    const bool worked = core.Poll() != 0;
    if (worked) last_work_ = core.Now();
    if (worked || core.Now() - last_work_ < options_.spin) return base::Duration::zero();
    return core.PrepareSleep();
  } catch (const std::bad_alloc&) {
    return kLongestGrace;
  }
}

void ProgressThread::Nap(base::Duration timeout, int descriptor) {
  wakeup_.Wait(timeout, descriptor);
  wakeup_.Clear();
}

}  // namespace skua::worker
