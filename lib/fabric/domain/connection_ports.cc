#include "fabric/domain/connection_ports.h"

#include <algorithm>

namespace skua::fabric {

absl::StatusOr<cm::ConnectionManager*> ConnectionPorts::Acquire(worker::SharedCore& shared,
                                                                Address wanted) {
  const auto find = [&] {
    return std::ranges::find_if(ports_, [wanted](const Port& open) {
      return open.wanted == wanted || open.address == wanted;
    });
  };
  auto port = find();
  for (; port != ports_.end() && port->endpoint == nullptr; port = find()) {
    shared.Pause(base::Duration::max());
  }
  worker::Core& core = shared.core();
  if (port == ports_.end()) {
    auto endpoint = core.OpenEndpoint(wanted);
    if (!endpoint.ok()) return endpoint.status();
    const auto first_channel = static_cast<uint32_t>(core.Now().time_since_epoch().count());
    auto manager =
        std::make_unique<cm::ConnectionManager>(core.engine(), **endpoint, first_channel);
    port = ports_.insert(
        port, {wanted, (*endpoint)->address(), 0, *std::move(endpoint), std::move(manager)});
  }
  ++port->users;
  return port->manager.get();
}

void ConnectionPorts::Release(worker::SharedCore& shared, cm::ConnectionManager& manager) {
  const auto port =
      std::ranges::find(ports_, &manager, [](const Port& open) { return open.manager.get(); });
  if (--port->users == 0 && port->wanted.port() != 0) Close(shared, port);
}

void ConnectionPorts::CloseAll(worker::SharedCore& shared) {
  while (!ports_.empty()) Close(shared, ports_.begin());
}

void ConnectionPorts::Close(worker::SharedCore& shared, std::list<Port>::iterator port) {
  port->manager.reset();
  shared.CloseEndpoint(std::move(port->endpoint));
  ports_.erase(port);
}

}  // namespace skua::fabric
