// A core with its lock and its progress thread, as a domain or a passive endpoint owns one.

#ifndef SKUA_FABRIC_DOMAIN_WORKER_H_
#define SKUA_FABRIC_DOMAIN_WORKER_H_

#include <rdma/fabric.h>

#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "worker/progress_thread.h"
#include "worker/shared_core.h"

namespace skua::fabric {

class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // On the device that the domain's name stands for.
  absl::Status Open(const fi_domain_attr& attributes);

  // Also the lock.
  worker::SharedCore& shared() { return *shared_; }

  // The application is about to wait for a connection event, which polls nothing.
  void HandOver() { progress_thread_->TakeOver(); }

 private:
  std::optional<worker::SharedCore> shared_;
  std::unique_ptr<worker::ProgressThread> progress_thread_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_WORKER_H_
