#include "fabric/event/wait_set.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "os/system_error.h"

namespace skua::fabric {
namespace {

constexpr base::Duration kSpinBeforeSleep = std::chrono::microseconds(30);

fi_ops_wait wait_ops = {.size = sizeof(fi_ops_wait), .wait = kEntry<&WaitSet::Wait>};

}  // namespace

Patience::Patience(int timeout_ms)
    : start_(std::chrono::steady_clock::now()), timeout_ms_(timeout_ms) {}

base::Duration Patience::left() const {
  if (timeout_ms_ < 0) return base::Duration::max();
  const base::Duration spent = std::chrono::steady_clock::now() - start_;
  return std::max(std::chrono::milliseconds(timeout_ms_) - spent, base::Duration::zero());
}

bool Patience::should_spin() const {
  return std::chrono::steady_clock::now() - start_ < kSpinBeforeSleep;
}

Woken SleepOn(worker::Monitor& monitor, std::function<bool()> ready, const Patience& patience) {
  const os::WakeupFd wakeup;
  const worker::Watch watch{&wakeup, std::move(ready)};
  const absl::Cleanup disarm = [&] { monitor.Disarm(watch); };
  const base::Duration sleep = std::min(monitor.Arm(watch), patience.left());
  const bool signaled = sleep != base::Duration::zero() && wakeup.Wait(sleep, monitor.descriptor());
  return signaled ? Woken::kBySignal : Woken::kOtherwise;
}

Waitable::Waitable() = default;
Waitable::~Waitable() = default;

int Waitable::JoinWaitSet(Fabric& fabric, fi_wait_obj kind, fid_wait* set) {
  kind_ = kind;
  if (kind == FI_WAIT_NONE) return 0;
  if (kind == FI_WAIT_SET) {
    set_ = Use(set == nullptr ? nullptr : As<WaitSet>(&set->fid));
    if (!set_) return -FI_EINVAL;
  } else {
    own_set_ = std::make_unique<WaitSet>(fabric, kind);
    if (const int result = own_set_->Open(); result != 0) return result;
    set_ = Use(own_set_.get());
  }
  set_->Add(*this);
  return 0;
}

void Waitable::LeaveWaitSet() {
  if (set_) set_->Remove(*this);
}

int Waitable::ControlWait(int command, void* argument) {
  if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -FI_ENOSYS;
  if (set_) return set_->Control(command, argument);
  if (command == FI_GETWAIT || argument == nullptr) return -FI_ENODATA;
  *static_cast<fi_wait_obj*>(argument) = kind_;
  return 0;
}

WaitSet::WaitSet(Fabric& fabric, fi_wait_obj kind)
    : fid_wait{.fid = MakeFid<WaitSet>(FI_CLASS_WAIT, nullptr), .ops = &wait_ops},
      fabric_(&fabric),
      kind_(kind) {}

WaitSet::~WaitSet() {
  if (descriptor_ >= 0) close(descriptor_);
  if (timer_ >= 0) close(timer_);
}

int WaitSet::Open() {
  if (kind_ == FI_WAIT_UNSPEC || kind_ == FI_WAIT_FD || kind_ == FI_WAIT_YIELD) return 0;
  return kind_ == FI_WAIT_MUTEX_COND || kind_ == FI_WAIT_POLLFD ? -FI_ENOSYS : -FI_EINVAL;
}

int WaitSet::Control(int command, void* argument) {
  if (command != FI_GETWAIT && command != FI_GETWAITOBJ) return -FI_ENOSYS;
  if (argument == nullptr) return -FI_EINVAL;
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = kind_ == FI_WAIT_YIELD ? kind_ : FI_WAIT_FD;
    return 0;
  }
  if (kind_ == FI_WAIT_YIELD) return -FI_ENODATA;
  const std::lock_guard lock(mutex_);
  if (const int result = MakeDescriptor(); result != 0) return result;
  *static_cast<int*>(argument) = descriptor_;
  return 0;
}

void WaitSet::Add(Waitable& waitable) {
  const std::lock_guard lock(mutex_);
  members_.push_back({&waitable, {.ready = [&waitable] { return waitable.HasNews(); }}});
  if (descriptor_ < 0) return;
  // Without the link's descriptor, the progress thread still signals the wake-up.
  Include(waitable.monitor().descriptor());
  wakeup_->Signal();
}

void WaitSet::Remove(Waitable& waitable) {
  const std::lock_guard lock(mutex_);
  const auto member = std::ranges::find(members_, &waitable, &Member::waitable);
  if (member == members_.end()) return;
  worker::Monitor& monitor = waitable.monitor();
  monitor.Disarm(member->watch);
  members_.erase(member);
  const auto shares_links = [&](Member& other) { return &other.waitable->monitor() == &monitor; };
  if (descriptor_ >= 0 && std::ranges::none_of(members_, shares_links)) {
    epoll_ctl(descriptor_, EPOLL_CTL_DEL, monitor.descriptor(), nullptr);
  }
}

// It sleeps on the descriptor and not under the mutex, so members can close meanwhile.
int WaitSet::Wait(int timeout_ms) {
  const Patience patience(timeout_ms);
  for (;;) {
    std::unique_lock lock(mutex_);
    if (const int result = MakeDescriptor(); result != 0) return result;
    const bool may_sleep = Arm();
    if (TakeNews()) return 0;
    if (patience.exhausted()) return -FI_ETIMEDOUT;
    lock.unlock();
    if (may_sleep) wakeup_->Wait(patience.left(), descriptor_);
  }
}

int WaitSet::TryWait() {
  const std::lock_guard lock(mutex_);
  if (const int result = MakeDescriptor(); result != 0) return result;
  const bool may_sleep = Arm();
  return TakeNews() || !may_sleep ? -FI_EAGAIN : 0;
}

int WaitSet::MakeDescriptor() {
  if (descriptor_ >= 0) return 0;
  const auto fail = [] {
    const int error = errno;
    return Complain(os::SystemError("make a wait descriptor", error));
  };
  if (timer_ < 0) timer_ = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
  if (timer_ < 0 || wakeup_.emplace().descriptor() < 0) return fail();
  descriptor_ = epoll_create1(EPOLL_CLOEXEC);
  if (descriptor_ < 0) return fail();
  if (!Include(timer_) || !Include(wakeup_->descriptor())) {
    const absl::Cleanup undo = [this] { close(std::exchange(descriptor_, -1)); };
    return fail();
  }
  for (Member& member : members_) Include(member.waitable->monitor().descriptor());
  Arm();
  return 0;
}

bool WaitSet::Include(int descriptor) const {
  epoll_event event{.events = EPOLLIN};
  return epoll_ctl(descriptor_, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

// Leaves the descriptor readable if it returns false.
bool WaitSet::Arm() {
  wakeup_->Clear();
  base::Duration sleep = base::Duration::max();
  for (Member& member : members_) {
    if (member.watch.wakeup == nullptr) member.watch.wakeup = &*wakeup_;
    sleep = std::min(sleep, member.waitable->monitor().Arm(member.watch));
  }
  if (sleep == base::Duration::zero()) {
    wakeup_->Signal();
    return false;
  }
  itimerspec timer{};
  if (sleep != base::Duration::max()) {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(sleep);
    timer.it_value = {.tv_sec = seconds.count(), .tv_nsec = (sleep - seconds).count()};
  }
  timerfd_settime(timer_, 0, &timer, nullptr);
  return true;
}

bool WaitSet::TakeNews() {
  bool news = false;
  for (Member& member : members_) news |= member.waitable->TakeNews();
  return news;
}

}  // namespace skua::fabric
