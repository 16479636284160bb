// Lets any number of threads make blocking calls on one initiator, which a thread of its own runs.

#ifndef SKUA_APPS_BLK_GATEWAY_H_
#define SKUA_APPS_BLK_GATEWAY_H_

#include <skua/worker.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "blk/initiator.h"

namespace skua::blk {

class Gateway {
 public:
  static absl::StatusOr<std::unique_ptr<Gateway>> Open(const WorkerOptions& options,
                                                       TargetName target);
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();  // No call may be under way.

  // Runs the calls side by side, and returns when all have ended.
  void Run(std::span<Call> calls);

 private:
  explicit Gateway(Worker worker) : worker_(std::move(worker)) {}

  void Loop();
  size_t TakeSubmissions();

  Worker worker_;
  std::unique_ptr<Initiator> initiator_;
  int doorbell_ = -1;

  std::mutex mutex_;
  std::vector<Call*> submitted_;
  std::atomic<bool> has_submissions_ = false;
  std::atomic<bool> sleeping_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_GATEWAY_H_
