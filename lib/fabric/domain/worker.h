// A core with its lock and its progress thread.
//
// It serves at most one domain at a time, and any number of listeners. A listener joins the worker
// of a domain, and a domain takes over the worker of a listener that came first, so that a server
// with one domain polls its listeners' ports itself. The two must agree on the device and on every
// setting. Whoever holds a reference lets go of it under no worker's lock.

#ifndef SKUA_FABRIC_DOMAIN_WORKER_H_
#define SKUA_FABRIC_DOMAIN_WORKER_H_

#include <rdma/fabric.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "worker/progress_thread.h"
#include "worker/shared_core.h"

namespace skua::fabric {

class Worker : public std::enable_shared_from_this<Worker> {
 public:
  // On the device that the name of the description's domain stands for. The last is never one that
  // is open already.
  using Opened = absl::StatusOr<std::shared_ptr<Worker>>;
  static Opened ForDomain(const fid_fabric& fabric, const fi_info& info);
  static Opened ForListener(const fid_fabric& fabric, const fi_info& info);
  static Opened NewForListener(const fid_fabric& fabric, const fi_info& info);

  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Its domain has closed, and another may take it over.
  void Vacate();

  // Also the lock.
  worker::SharedCore& shared() { return shared_; }
  const std::string& device() const { return device_; }

  // Under the lock. The application is about to wait for a connection event, which polls nothing.
  void HandOver() { progress_thread_->TakeOver(); }

 private:
  struct Plan;

  // What a listener has to know of the domain.
  struct Tenant {
    bool connects = false;  // It was opened for FI_EP_MSG.
    std::string source;
  };

  static absl::StatusOr<Plan> PlanFor(const fi_info& info);
  static Opened Open(const fid_fabric& fabric, const Plan& plan, std::optional<Tenant> tenant,
                     const worker::ProgressThreadOptions& options);

  Worker(const fid_fabric& fabric, const Plan& plan, std::optional<Tenant> tenant,
         std::unique_ptr<worker::Core> core);

  absl::Status StartProgressThread(const worker::ProgressThreadOptions& options);

  worker::SharedCore shared_;
  const fid_fabric* const fabric_;  // Only compared: it may have closed.
  const std::string device_;
  const std::string variables_;
  std::optional<Tenant> tenant_;  // Under the mutex of the process's list of workers.
  std::unique_ptr<worker::ProgressThread> progress_thread_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_WORKER_H_
