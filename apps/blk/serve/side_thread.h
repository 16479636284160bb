// Keeps calls that may block off a core's poll loop: a SideThread makes them, and what follows
// comes back through the core's Inbox.

#ifndef SKUA_APPS_BLK_SERVE_SIDE_THREAD_H_
#define SKUA_APPS_BLK_SERVE_SIDE_THREAD_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "blk/serve/descriptor.h"

namespace skua::blk::serve {

using Task = std::function<void()>;

class Inbox {
 public:
  Inbox();

  // From any thread.
  void Post(Task task);

  // On the core's. Gives how many ran.
  size_t RunAll();

  // Readable while there is something to run. Negative if the system had none to give.
  int descriptor() const { return event_.get(); }

 private:
  const Descriptor event_;
  std::mutex mutex_;
  std::vector<Task> tasks_;
  std::atomic<bool> has_tasks_ = false;
};

// Runs tasks in order, on a thread that starts with the first. It ends after the last.
class SideThread {
 public:
  ~SideThread();

  void Run(Task task);

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_SIDE_THREAD_H_
