#include "dpdk/spray_ports.h"

#include <algorithm>
#include <random>

namespace skua::dpdk {

SprayPorts::SprayPorts(const PortDemux& demux, const Bindings& bindings, const KernelPorts* kernel)
    : demux_(demux),
      bindings_(bindings),
      kernel_(kernel),
      start_(std::random_device()() % kCount) {}

uint16_t SprayPorts::Draw() {
  while (tried_ < kCount) {
    const uint16_t port = kFirst + (start_ + tried_++) % kCount;
    if (IsFree(port)) return port;
  }
  return 0;
}

bool SprayPorts::IsFree(uint16_t port) const {
  const auto kernel_has_it = [&](const net::OwnAddress& own) {
    return absl::IsAlreadyExists(kernel_->Bind(own.host, port).status());
  };
  return demux_.owner(port) == Seat::kNobody &&
         (kernel_ == nullptr ||
          std::ranges::none_of(bindings_.interface().addresses, kernel_has_it));
}

}  // namespace skua::dpdk
