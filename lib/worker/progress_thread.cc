#include "worker/progress_thread.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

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

// A gap between polls that is worth covering. A shorter one would be over before the thread woke.
constexpr base::Duration kLongGap = std::chrono::microseconds(100);

// Polls are rare from this rarity on. Long gaps count twice as much as short ones, so it is reached
// where a third of them are long, and not by a busy poller that was held up once or twice.
constexpr int kRare = 6;
constexpr int kMostRarity = 10;

// A visit, which is a run of calls, is over after this long without a poll.
constexpr base::Duration kEndOfVisit = std::chrono::microseconds(50);
constexpr int kLooksPerVisit = 4;
constexpr base::Duration kTimerSlack = std::chrono::microseconds(10);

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
  prctl(PR_SET_TIMERSLACK, kTimerSlack.count());
  while (!stop_) {
    if (rarity_ < kRare || !WaitOutVisit()) WaitForAbsence();
    Cover();
  }
}

void ProgressThread::NoteGap(base::Duration gap) {
  rarity_ = std::clamp(rarity_ + (gap >= kLongGap ? 2 : -1), 0, kMostRarity);
}

void ProgressThread::WaitForAbsence() {
  const auto eager = [this] { return options_.eager || core_.is_relaying(); };
  base::Duration grace = eager() ? kEagerGrace : kFirstGrace;
  while (!stop_ && !take_over_.exchange(false)) {
    const base::Time polled_at = core_.polled_at();
    Nap(grace);
    NoteGap(core_.Absence());
    if (core_.polled_at() == polled_at || rarity_ >= kRare) return;
    grace = std::min(2 * grace, eager() ? kLongestEagerGrace : kLongestGrace);
  }
}

// False if the application has come to stay.
bool ProgressThread::WaitOutVisit() {
  for (int look = 0; look < kLooksPerVisit; ++look) {
    const base::Duration absence = core_.Absence();
    if (absence >= kEndOfVisit) return true;
    Nap((kEndOfVisit - absence) * (1U << look));
  }
  if (core_.Absence() >= kEndOfVisit) return true;
  rarity_ = 0;
  return false;
}

// Returns when the application is back.
void ProgressThread::Cover() {
  const base::Time polled_at = core_.polled_at();
  while (!stop_ && core_.polled_at() == polled_at && core_.try_lock()) {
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
  // Only looks at chance moments can make polls seem rare: here every gap has been a long one.
  const base::Duration gap = core_.polled_at() - polled_at;
  if (rarity_ >= kRare && gap > base::Duration::zero()) NoteGap(gap);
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
