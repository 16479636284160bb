// The links that a process has on one device, and which of them has each UDP port. Thread-safe.
//
// A link is known by its seat. A seat's handoff ring lives as long as the demux, so a thread may
// deliver to a link that is closing: the next link in that seat drops what is not for its ports.

#ifndef SKUA_DRIVERS_DPDK_PORT_DEMUX_H_
#define SKUA_DRIVERS_DPDK_PORT_DEMUX_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "dpdk/handoff_ring.h"
#include "dpdk/seat.h"
#include "link/link.h"

namespace skua::dpdk {

class PortDemux {
 public:
  absl::StatusOr<Seat> Join();
  void Leave(Seat seat);

  HandoffRing& handoff(Seat seat) const { return *handoffs_[static_cast<size_t>(seat)]; }

  Seat owner(uint16_t port) const { return owners_[port].load(std::memory_order_acquire); }
  [[nodiscard]] bool Claim(uint16_t port, Seat seat);
  void Release(uint16_t port) { owners_[port].store(Seat::kNobody); }

  // Puts a datagram into the handoff ring of its port's owner, or counts why not. `from` is the
  // caller.
  void Deliver(Seat from, const link::Incoming& datagram, base::Bytes tail,
               base::Counters& counters) const;

  // Makes every link's descriptor follow `descriptor`, until Unwatch. Repeats do nothing.
  void Watch(int descriptor);
  void Unwatch(int descriptor);

  void WakeAll();

 private:
  static constexpr size_t kSeats = 256;

  std::array<std::atomic<Seat>, size_t{1} << 16U> owners_{};
  std::array<std::unique_ptr<HandoffRing>, kSeats> handoffs_;

  std::mutex mutex_;
  std::array<bool, kSeats> occupied_{};
  std::vector<int> watched_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_PORT_DEMUX_H_
