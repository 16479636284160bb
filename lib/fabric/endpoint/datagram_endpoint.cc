#include "fabric/endpoint/datagram_endpoint.h"

namespace skua::fabric {

DatagramEndpoint::DatagramEndpoint(Domain& domain, const Hints& description, void* context)
    : Endpoint(domain, description, context),
      datagram_format_{.carries_data = description.endpoint.protocol == kProtocolDatagramWithData,
                       .prefix_bytes = (description.info.mode & FI_MSG_PREFIX) != 0
                                           ? description.endpoint.msg_prefix_size
                                           : 0} {}

DatagramEndpoint::~DatagramEndpoint() {
  const std::lock_guard lock(domain().shared());
  domain().shared().core().Flush();
  port_.reset();
}

int DatagramEndpoint::Open() {
  if (const int result = CheckDescription(); result != 0) return result;
  if (!key().empty()) return Complain(worker::RefuseDatagrams());
  const std::lock_guard lock(domain().shared());
  const absl::StatusOr<message::Device*> device = domain().shared().core().FindDeviceForDatagrams();
  return device.ok() ? 0 : Complain(device.status());
}

int DatagramEndpoint::Enable() {
  if (const int result = Prepare(/*needs_vector=*/true); result != 0) return result;
  tx().Enable(*port_, *vector()->table());
  if (rx().wanted()) port_->DeliverTo(rx().datagram_queue(), rx().channel().receives);
  return 0;
}

absl::StatusOr<Address> DatagramEndpoint::OpenPort(Address wanted) {
  const absl::StatusOr<message::Device*> device = domain().shared().core().FindDeviceForDatagrams();
  if (!device.ok()) return device.status();
  auto port = datagram::DatagramPort::Open(**device, domain().shared().core().hosts(), wanted,
                                           datagram_format_);
  if (!port.ok()) return port.status();
  port_ = *std::move(port);
  return port_->address();
}

}  // namespace skua::fabric
