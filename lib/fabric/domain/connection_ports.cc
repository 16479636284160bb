#include "fabric/domain/connection_ports.h"

#include <algorithm>

namespace skua::fabric {

absl::StatusOr<cm::ConnectionManager*> ConnectionPorts::Acquire(worker::SharedCore& shared,
                                                                Address wanted,
                                                                const AuthKey& key) {
  const auto find = [&] {
    return std::ranges::find_if(ports_, [&](const Port& open) {
      return open.purpose == Purpose() &&
             (open.endpoint != nullptr ? open.key == key : wanted.port() != 0) &&
             (open.wanted == wanted || open.address == wanted);
    });
  };
  auto port = find();
  for (; port != ports_.end() && port->endpoint == nullptr; port = find()) {
    shared.Pause(base::Duration::max());
  }
  if (port == ports_.end()) return Open(shared.core(), wanted, key, {});
  ++port->users;
  return port->manager.get();
}

absl::StatusOr<cm::ConnectionManager*> ConnectionPorts::AcquireSecond(
    worker::Core& core, const cm::ConnectionManager& first, Address listener, uint64_t ticket) {
  const Purpose purpose{&first, listener, ticket};
  for (Port& port : ports_) {
    if (port.purpose != purpose || port.endpoint == nullptr) continue;
    ++port.users;
    return port.manager.get();
  }
  const Port& model = *PortOf(first);
  auto manager = Open(core, model.wanted.WithPort(0), model.key, purpose);
  if (manager.ok()) (*manager)->endpoint().port().SetIncarnation(ticket);
  return manager;
}

absl::StatusOr<cm::ConnectionManager*> ConnectionPorts::Open(worker::Core& core, Address wanted,
                                                             const AuthKey& key,
                                                             const Purpose& purpose) {
  auto endpoint = core.OpenEndpoint(wanted, {}, nullptr, key.keys());
  if (!endpoint.ok()) return endpoint.status();
  auto manager = std::make_unique<cm::ConnectionManager>(core.engine(), **endpoint,
                                                         static_cast<uint32_t>(core.Random()));
  ports_.push_back(
      {wanted, (*endpoint)->address(), key, purpose, 1, *std::move(endpoint), std::move(manager)});
  return ports_.back().manager.get();
}

std::list<ConnectionPorts::Port>::iterator ConnectionPorts::PortOf(
    const cm::ConnectionManager& manager) {
  return std::ranges::find(ports_, &manager, [](const Port& open) { return open.manager.get(); });
}

void ConnectionPorts::Release(worker::SharedCore& shared, cm::ConnectionManager& manager) {
  const auto port = PortOf(manager);
  if (--port->users != 0) return;
  if (port->wanted.port() != 0 || port->purpose != Purpose() || port->key != domains_key_) {
    Close(shared, port);
  }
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
