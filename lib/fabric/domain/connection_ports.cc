#include "fabric/domain/connection_ports.h"

#include <algorithm>

namespace skua::fabric {

absl::StatusOr<cm::ConnectionManager*> ConnectionPorts::Acquire(worker::Core& core,
                                                                Address wanted) {
  auto port = std::ranges::find_if(ports_, [wanted](const Port& open) {
    return open.wanted == wanted || open.endpoint->address() == wanted;
  });
  if (port == ports_.end()) {
    auto endpoint = core.OpenEndpoint(wanted);
    if (!endpoint.ok()) return endpoint.status();
    const auto first_channel = static_cast<uint32_t>(core.Now().time_since_epoch().count());
    auto manager =
        std::make_unique<cm::ConnectionManager>(core.engine(), **endpoint, first_channel);
    port = ports_.insert(port, {wanted, 0, *std::move(endpoint), std::move(manager)});
  }
  ++port->users;
  return port->manager.get();
}

void ConnectionPorts::Release(worker::Core& core, cm::ConnectionManager& manager) {
  const auto port =
      std::ranges::find(ports_, &manager, [](const Port& open) { return open.manager.get(); });
  if (--port->users == 0 && port->wanted.port() != 0) Close(core, port);
}

void ConnectionPorts::CloseAll(worker::Core& core) {
  while (!ports_.empty()) Close(core, ports_.begin());
}

void ConnectionPorts::Close(worker::Core& core, std::list<Port>::iterator port) {
  port->manager.reset();
  core.CloseEndpoint(std::move(port->endpoint));
  ports_.erase(port);
}

}  // namespace skua::fabric
