// Lets a NIC read the tails of one link's frames straight from the user's registered memory.
//
// Only the whole pages of a registration are mapped, so that neighbours in memory never share one.
// Each frame sent this way is a loan, and counts in its sender's `holds` until the port frees it.
// A port that keeps a loan for seconds, as one without a carrier may, is restarted to get it back.

#ifndef SKUA_DRIVERS_DPDK_ZERO_COPY_H_
#define SKUA_DRIVERS_DPDK_ZERO_COPY_H_

#include <rte_mbuf.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "base/counters.h"
#include "dpdk/device.h"
#include "dpdk/queue.h"
#include "link/link.h"

namespace skua::dpdk {

class ZeroCopy {
 public:
  ZeroCopy(Device& device, Seat seat, Queue& queue, base::Counters& counters)
      : device_(device), seat_(seat), queue_(queue), counters_(counters) {}
  ZeroCopy(const ZeroCopy&) = delete;
  ZeroCopy& operator=(const ZeroCopy&) = delete;
  ~ZeroCopy();

  // From any thread. The device counts the users of a range, and maps it only for the first.
  std::shared_ptr<void> Pin(base::Bytes memory) const;

  void Register(base::Bytes memory);
  void Deregister(base::Bytes memory);

  // With the queue locked: an mbuf that points at the frame's tail, or null if it must be copied.
  rte_mbuf* Lend(const link::Outgoing& frame);

  bool has_loans() const { return lent_ != returned_; }

  // Takes back what the port has finished with.
  void Collect(base::Time now);

 private:
  struct Region {
    size_t bytes;
    size_t registrations;
  };

  struct Loan {
    rte_mbuf_ext_shared_info shared;
    uint32_t* holds;
    std::atomic<bool> freed;  // A restart frees it on another thread.
  };

  // Returns whether any loan came back.
  bool CollectFreed();
  void CollectAll();
  void Abandon();

  Device& device_;
  Seat seat_;
  Queue& queue_;
  base::Counters& counters_;
  std::map<const std::byte*, Region> regions_;

  std::array<Loan, 1024> loans_{};
  uint64_t lent_ = 0;
  uint64_t returned_ = 0;
  base::Time collected_at_;
  base::Duration stalled_for_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_ZERO_COPY_H_
