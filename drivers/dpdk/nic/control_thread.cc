#include "dpdk/nic/control_thread.h"

#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <system_error>
#include <utility>

#include "dpdk/eal.h"
#include "os/system_error.h"

namespace skua::dpdk {
namespace {

void LeavePinnedCpu() {
  cpu_set_t own;
  if (sched_getaffinity(0, sizeof own, &own) != 0 || CPU_COUNT(&own) != 1) return;
  cpu_set_t others;
  CPU_ZERO(&others);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &own)) CPU_SET(cpu, &others);
  }
  sched_setaffinity(0, sizeof others, &others);  // Fails if the process may use no other.
}

}  // namespace

absl::StatusOr<std::unique_ptr<ControlThread>> ControlThread::Start() try {
  std::unique_ptr<ControlThread> self(new ControlThread);
  const SignalsBlocked blocked;
  self->thread_ = std::thread(&ControlThread::Serve, self.get());
  return self;
} catch (const std::system_error& error) {
  return os::SystemError("start a thread to watch the NIC", error.code().value());
}

ControlThread::~ControlThread() {
  if (!thread_.joinable()) return;
  Run([this] { ending_ = true; });
  thread_.join();
}

void ControlThread::Run(const std::function<void()>& job) {
  const std::lock_guard one_caller(callers_);
  std::unique_lock lock(mutex_);
  job_ = &job;
  changed_.notify_all();
  changed_.wait(lock, [this] { return job_ == nullptr; });
}

void ControlThread::SetRound(Round round) { round_ = std::move(round); }

void ControlThread::Wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void ControlThread::Serve() {
  pthread_setname_np(pthread_self(), "skua-nic");
  LeavePinnedCpu();
  while (!ending_) {
    const base::Duration pause = round_ ? round_() : std::chrono::hours(1);
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, pause, [this] { return woken_ || job_ != nullptr; });
    woken_ = false;
    const std::function<void()>* job = job_;
    if (job == nullptr) continue;
    lock.unlock();
    (*job)();
    lock.lock();
    job_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace skua::dpdk
