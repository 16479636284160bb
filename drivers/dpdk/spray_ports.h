// The source ports of one link's sprayed frames: one for each entropy, shared by all its ports.
//
// Nothing is received there, so none is claimed. They lie above the range from which Linux picks
// by default. Each is free when it is drawn, and is replaced if this process binds it later.

#ifndef SKUA_DRIVERS_DPDK_SPRAY_PORTS_H_
#define SKUA_DRIVERS_DPDK_SPRAY_PORTS_H_

#include <array>
#include <cstdint>

#include "dpdk/bindings.h"
#include "dpdk/kernel_ports.h"
#include "dpdk/port_demux.h"
#include "link/link.h"

namespace skua::dpdk {

class SprayPorts {
 public:
  // `kernel` is null unless the addresses are the kernel's.
  SprayPorts(const PortDemux& demux, const Bindings& bindings, const KernelPorts* kernel);

  uint16_t For(const link::Outgoing& frame) {
    if (frame.entropy == 0) return frame.source_port;
    uint16_t& port = ports_[frame.entropy % link::kMaxPaths];
    if (port == 0 || demux_.owner(port) != Seat::kNobody) port = Draw();
    return port != 0 ? port : frame.source_port;
  }

 private:
  static constexpr uint32_t kFirst = 61000;
  static constexpr uint32_t kCount = 65536 - kFirst;

  // Zero once all have been tried.
  uint16_t Draw();
  bool IsFree(uint16_t port) const;

  const PortDemux& demux_;
  const Bindings& bindings_;
  const KernelPorts* kernel_;
  const uint32_t start_;
  uint32_t tried_ = 0;
  std::array<uint16_t, link::kMaxPaths> ports_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_SPRAY_PORTS_H_
