// A veth refuses a frame that is too large for its peer. The kernel then leaves that frame at the
// head of a tap's transmit ring and tries it for ever, and nothing behind it leaves.

#ifndef SKUA_DRIVERS_DPDK_KERNEL_VETH_PEER_H_
#define SKUA_DRIVERS_DPDK_KERNEL_VETH_PEER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace skua::dpdk {

// Nothing if the kernel does not tell. Asking about another namespace needs CAP_NET_ADMIN there.
std::optional<uint32_t> MtuOfVethPeer(uint32_t interface);

// A second view of the transmit ring that DPDK has made on a tap. It is unmapped with the tap's
// LibrarySocket.
class TransmitRingView {
 public:
  // The receive ring, of the same size, comes first. If it cannot be mapped, it looks empty.
  TransmitRingView(int tap, size_t ring_bytes, size_t slot_bytes);

  // Whether one frame has been waiting at this call and the last. For one thread.
  bool IsStuck();

  // With the queue locked: cuts short the waiting frames that are too large, and sends all.
  void Clear(uint32_t mtu) const;

 private:
  int tap_;
  size_t slot_bytes_;
  base::MutableBytes ring_;
  std::optional<size_t> waiting_at_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_KERNEL_VETH_PEER_H_
