// The ports that a domain's connections are multiplexed on. Used under the domain's lock.
//
// Connections that ask for the same address share a port. One that was chosen freely stays open
// for the next connection; one that was named closes with its last user. A call lets go of the
// lock while a port lingers: the one that it closes, or the one whose address it wants.

#ifndef SKUA_FABRIC_DOMAIN_CONNECTION_PORTS_H_
#define SKUA_FABRIC_DOMAIN_CONNECTION_PORTS_H_

#include <list>
#include <memory>

#include "cm/connection.h"
#include "worker/shared_core.h"

namespace skua::fabric {

class ConnectionPorts {
 public:
  absl::StatusOr<cm::ConnectionManager*> Acquire(worker::SharedCore& shared, Address wanted);
  void Release(worker::SharedCore& shared, cm::ConnectionManager& manager);

  bool empty() const { return ports_.empty(); }
  void CloseAll(worker::SharedCore& shared);

 private:
  struct Port {
    Address wanted;
    Address address;
    size_t users = 0;
    std::unique_ptr<message::Endpoint> endpoint;  // Null while it lingers.
    std::unique_ptr<cm::ConnectionManager> manager;
  };

  void Close(worker::SharedCore& shared, std::list<Port>::iterator port);

  std::list<Port> ports_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_CONNECTION_PORTS_H_
