#include "perf/packets/ports.h"

#include "absl/strings/str_cat.h"
#include "perf/frame_sizes.h"

namespace skua::perf {

PortRange PortRange::Part(size_t index, size_t parts) const {
  const size_t begin = count * index / parts;
  return {static_cast<uint16_t>(first == 0 ? 0 : first + begin),
          count * (index + 1) / parts - begin};
}

std::vector<Address> PortRange::On(Address address) const {
  std::vector<Address> addresses;
  for (size_t index = 0; index < count; ++index) {
    addresses.push_back(address.WithPort(first == 0 ? 0 : first + index));
  }
  return addresses;
}

uint64_t MtuOf(const DatagramEndpoint& endpoint) {
  return endpoint.max_payload_bytes() + IpAndUdpBytes(endpoint.address().is_ipv6());
}

absl::StatusOr<DatagramEndpoint> OpenPorts(Worker& worker, std::span<Address> addresses,
                                           uint64_t frame_bytes) {
  absl::StatusOr<DatagramEndpoint> endpoint = worker.OpenDatagramEndpoint({addresses.front()});
  if (!endpoint.ok()) return endpoint;
  if (const uint64_t most = MtuOf(*endpoint) + kEthernetBytes; frame_bytes > most) {
    return absl::OutOfRangeError(absl::StrCat("the device's MTU allows frames of up to ", most,
                                              " bytes, not ", frame_bytes));
  }
  addresses.front() = addresses.front().WithPort(endpoint->address().port());
  for (Address& address : addresses.subspan(1)) {
    const absl::StatusOr<Address> bound = endpoint->AddPort(address);
    if (!bound.ok()) return bound.status();
    address = address.WithPort(bound->port());
  }
  return endpoint;
}

LinkDrops LinkDrops::Of(const Worker& worker) {
  LinkDrops drops;
  for (const auto& [name, meaning, value, cumulative] : worker.Statistics()) {
    if (name == "drop_link_overrun") drops.receiving += value;
    if (name == "drop_link_send" || name == "drop_link_down" || name == "drop_no_route") {
      drops.sending += value;
    }
  }
  return drops;
}

}  // namespace skua::perf
