#include "blk/serve/side_thread.h"

#include <sched.h>
#include <sys/eventfd.h>

#include <system_error>

namespace skua::blk::serve {

Inbox::Inbox() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Inbox::Post(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (!has_tasks_.exchange(true)) eventfd_write(event_.get(), 1);
}

size_t Inbox::RunAll() {
  if (!has_tasks_.load(std::memory_order_relaxed)) return 0;
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(mutex_);
    tasks.swap(tasks_);
    has_tasks_ = false;
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }
  for (const Task& task : tasks) task();
  return tasks.size();
}

SideThread::~SideThread() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void SideThread::Run(Task task) {
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { Work(); });
  } catch (const std::system_error&) {
    return task();  // With no thread to be had, blocking is better than failing.
  }
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void SideThread::Work() {
  // It has inherited the pinning of a core that polls. The main thread has none.
  if (cpu_set_t cores; sched_getaffinity(getpid(), sizeof cores, &cores) == 0) {
    sched_setaffinity(0, sizeof cores, &cores);
  }
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_ending_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace skua::blk::serve
