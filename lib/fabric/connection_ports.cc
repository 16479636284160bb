#include "fabric/connection_ports.h"

#include <algorithm>

namespace skua::fabric {

absl::StatusOr<message::Switchboard*> ConnectionPorts::Acquire(runtime::Core& core,
                                                               Address wanted) {
  auto port = std::ranges::find_if(ports_, [wanted](const Port& open) {
    return open.wanted == wanted || open.endpoint->address() == wanted;
  });
  if (port == ports_.end()) {
    auto endpoint = core.OpenEndpoint(wanted);
    if (!endpoint.ok()) return endpoint.status();
    const auto first_channel = static_cast<uint32_t>(core.Now().time_since_epoch().count());
    auto switchboard =
        std::make_unique<message::Switchboard>(core.engine(), **endpoint, first_channel);
    port = ports_.insert(port, {wanted, 0, *std::move(endpoint), std::move(switchboard)});
  }
  ++port->users;
  return port->switchboard.get();
}

void ConnectionPorts::Release(runtime::Core& core, message::Switchboard& switchboard) {
  const auto port = std::ranges::find(ports_, &switchboard,
                                      [](const Port& open) { return open.switchboard.get(); });
  if (--port->users == 0 && port->wanted.port() != 0) Close(core, port);
}

void ConnectionPorts::CloseAll(runtime::Core& core) {
  while (!ports_.empty()) Close(core, ports_.begin());
}

void ConnectionPorts::Close(runtime::Core& core, std::list<Port>::iterator port) {
  port->switchboard.reset();
  core.CloseEndpoint(std::move(port->endpoint));
  ports_.erase(port);
}

}  // namespace skua::fabric
