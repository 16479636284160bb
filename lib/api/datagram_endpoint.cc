#include <skua/datagram.h>

#include <utility>

#include "api/state.h"
#include "datagram/burst_port.h"

namespace skua {

struct DatagramEndpoint::State {
  State(worker::Core& worker, message::Device& device, std::exception_ptr& thrown)
      : core(worker), port(device, worker.hosts(), thrown) {}

  bool is_inherited() const { return core.is_inherited(); }

  worker::Core& core;
  datagram::BurstPort port;
};

absl::StatusOr<DatagramEndpoint> Worker::OpenDatagramEndpoint(const EndpointOptions& options) {
  if (options.shard.count != 0) {
    return absl::InvalidArgumentError("datagram endpoints have no shards: give each its own port");
  }
  if (options.keys) return worker::RefuseDatagrams();
  const absl::StatusOr<message::Device*> device =
      state_->core->FindDeviceForDatagrams(options.device);
  if (!device.ok()) return device.status();
  auto state = std::make_unique<DatagramEndpoint::State>(*state_->core, **device, state_->thrown);
  if (const auto bound = state->port.Bind(options.address); !bound.ok()) return bound.status();
  return DatagramEndpoint(std::move(state));
}

DatagramEndpoint::DatagramEndpoint(std::unique_ptr<State> state) : state_(std::move(state)) {}
DatagramEndpoint::DatagramEndpoint(DatagramEndpoint&&) noexcept = default;
DatagramEndpoint& DatagramEndpoint::operator=(DatagramEndpoint&& other) noexcept {
  AbandonIfInherited(state_);
  state_ = std::move(other.state_);
  return *this;
}
DatagramEndpoint::~DatagramEndpoint() { AbandonIfInherited(state_); }

Address DatagramEndpoint::address() const { return state_->port.address(); }

size_t DatagramEndpoint::max_payload_bytes() const { return state_->port.max_payload_bytes(); }

bool DatagramEndpoint::HasCarrier() const { return state_->port.HasCarrier(); }

absl::StatusOr<Address> DatagramEndpoint::AddPort(Address wanted) {
  return state_->port.Bind(wanted);
}

void DatagramEndpoint::SetHandler(DatagramHandler handler) {
  state_->port.SetHandler(std::move(handler));
}

std::span<DatagramBuffer> DatagramEndpoint::Reserve(size_t count) {
  return state_->port.Reserve(count);
}

Error DatagramEndpoint::Send(size_t count) { return state_->port.Send(count, state_->core.Now()); }

}  // namespace skua
