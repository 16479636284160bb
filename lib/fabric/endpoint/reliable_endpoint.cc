#include "fabric/endpoint/reliable_endpoint.h"

namespace skua::fabric {

// The channel closes first, so that nothing is acknowledged and then dropped while the port
// lingers.
ReliableEndpoint::~ReliableEndpoint() {
  if (port_ == nullptr) return;
  const std::lock_guard lock(domain().shared());
  tx().Silence();
  tx().Disconnect();
  rx().Silence();
  port_->CloseChannel(0);
  domain().shared().CloseEndpoint(std::move(port_));
}

int ReliableEndpoint::Enable() {
  if (const int result = Prepare(/*needs_vector=*/true); result != 0) return result;
  tx().Enable(*port_, *vector()->table());
  return 0;
}

// A peer that already has the name may send at once, and its messages wait as unexpected.
absl::StatusOr<Address> ReliableEndpoint::OpenPort(Address wanted) {
  auto port = OpenReliablePort(wanted);
  if (!port.ok()) return port.status();
  (*port)->OpenChannel(0, rx().channel());
  port_ = *std::move(port);
  return port_->address();
}

}  // namespace skua::fabric
