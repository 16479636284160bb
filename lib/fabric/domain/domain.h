// fid_domain: one worker, and what the objects that use it share.
//
// Its lock guards the engine and the mutable state of all its objects, at every threading level.

#ifndef SKUA_FABRIC_DOMAIN_DOMAIN_H_
#define SKUA_FABRIC_DOMAIN_DOMAIN_H_

#include <rdma/fi_domain.h>

#include <mutex>
#include <vector>

#include "fabric/domain/connection_ports.h"
#include "fabric/domain/region_guard.h"
#include "fabric/domain/worker.h"
#include "fabric/event/event_queue.h"
#include "fabric/fabric.h"
#include "fabric/info/auth_key.h"
#include "fabric/info/info.h"

namespace skua::fabric {

class Domain : public fid_domain, public Object {
 public:
  using Fid = fid_domain;

  // The tables make the objects that use a domain, which it does not know itself.
  Domain(Fabric& fabric, const fi_info& info, fi_ops_domain& factories, fi_ops_mr& registration,
         void* context);
  ~Domain();
  int Open();
  int Bind(fid_t other, uint64_t flags);
  int Control(int command, void* argument);

  worker::SharedCore& shared() { return worker_->shared(); }
  Worker& worker() { return *worker_; }
  Fabric& fabric() const { return *fabric_; }
  const fi_info& info() const { return *info_; }

  // The default for its endpoints and regions.
  const AuthKey& key() const { return key_; }

  // Where registrations are announced, if the application asked for that.
  EventQueue* region_events() const { return announce_regions_ ? events_.get() : nullptr; }
  EventQueue* events() const { return events_.get(); }

  // The rest needs the lock.
  ConnectionPorts& connection_ports() { return connection_ports_; }
  RegionGuard& region_guard() { return region_guard_; }
  void AddCounter(message::Counter& counter) { counters_.push_back(&counter); }
  void RemoveCounter(message::Counter& counter) { std::erase(counters_, &counter); }

  // As Counter::CancelTriggers, on every counter. Returns whether there was any.
  bool CancelTriggers(const void* owner, void* context = nullptr);

 private:
  Use<Fabric> fabric_;
  Use<EventQueue> events_;
  bool announce_regions_ = false;
  Info info_;
  AuthKey key_;
  std::shared_ptr<Worker> worker_;
  ConnectionPorts connection_ports_{key_};
  std::vector<message::Counter*> counters_;
  RegionGuard region_guard_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_DOMAIN_H_
