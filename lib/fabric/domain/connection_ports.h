// The ports from which a domain's connections call. Used under the domain's lock.
//
// Connections that ask for the same address and have the same key share a port. One that was chosen
// freely and has the domain's key stays open for the next connection; any other closes with its
// last user. A call lets go of the lock while a port lingers: the one that it closes, or the one
// whose address it wants.

#ifndef SKUA_FABRIC_DOMAIN_CONNECTION_PORTS_H_
#define SKUA_FABRIC_DOMAIN_CONNECTION_PORTS_H_

#include <list>
#include <memory>

#include "cm/connection.h"
#include "fabric/info/auth_key.h"
#include "worker/shared_core.h"

namespace skua::fabric {

class ConnectionPorts {
 public:
  // The key outlives it.
  explicit ConnectionPorts(const AuthKey& of_domain) : domains_key_(of_domain) {}

  absl::StatusOr<cm::ConnectionManager*> Acquire(worker::SharedCore& shared, Address wanted,
                                                 const AuthKey& key);

  // For a connection on `first` that `listener` has redirected. Those with the same ticket share a
  // free port, which closes with its last user. It never waits, so a poll may call it.
  absl::StatusOr<cm::ConnectionManager*> AcquireSecond(worker::Core& core,
                                                       const cm::ConnectionManager& first,
                                                       Address listener, uint64_t ticket);

  void Release(worker::SharedCore& shared, cm::ConnectionManager& manager);

  bool empty() const { return ports_.empty(); }
  void CloseAll(worker::SharedCore& shared);

 private:
  struct Purpose {
    bool operator==(const Purpose&) const = default;

    const cm::ConnectionManager* first = nullptr;  // Null unless it is a second port.
    Address listener;
    uint64_t ticket = 0;
  };

  struct Port {
    Address wanted;
    Address address;
    AuthKey key;
    Purpose purpose;
    size_t users = 0;
    std::unique_ptr<message::Endpoint> endpoint;  // Null while it lingers.
    std::unique_ptr<cm::ConnectionManager> manager;
  };

  absl::StatusOr<cm::ConnectionManager*> Open(worker::Core& core, Address wanted,
                                              const AuthKey& key, const Purpose& purpose);
  std::list<Port>::iterator PortOf(const cm::ConnectionManager& manager);
  void Close(worker::SharedCore& shared, std::list<Port>::iterator port);

  const AuthKey& domains_key_;
  std::list<Port> ports_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_CONNECTION_PORTS_H_
