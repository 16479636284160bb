// The ring by which datagrams reach a link from elsewhere than its own poll of the port: from
// another link's poll, or from a sender in this process. It also holds the link's wake-up
// descriptor, and its attention word: the time until which a poll need look at nothing but the
// port.
//
// Any thread may push; one at a time reads. Datagrams are copied in, so that a worker which is not
// being polled ties up its own ring and no one else's buffers.

#ifndef SKUA_DRIVERS_DPDK_HANDOFF_RING_H_
#define SKUA_DRIVERS_DPDK_HANDOFF_RING_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/clock_time.h"
#include "dpdk/fork.h"
#include "link/link.h"
#include "os/locking.h"

namespace skua::dpdk {

class HandoffRing {
 public:
  static absl::StatusOr<std::unique_ptr<HandoffRing>> Create();

  // The payload is `datagram.payload` followed by `tail`. False if there is no room.
  [[nodiscard]] bool Push(const link::Incoming& datagram, base::Bytes tail = {});

  // Makes descriptor() readable if the reader is asleep.
  void Wake();

  // Has the reader's next poll look at everything. Push does this too.
  void Alert() { attend_at_.store(base::Time::min(), std::memory_order_release); }

  // Adds to or removes from what else makes descriptor() readable.
  void Watch(int other) const;
  void Unwatch(int other) const;

  // The rest is for the reader.

  bool empty() const { return written_.load(std::memory_order_acquire) == taken_; }

  bool wants_attention(base::Time now) const {
    return now >= attend_at_.load(std::memory_order_relaxed);
  }

  // Nothing else needs attention before `time`. Has no effect while the ring is in use.
  void RestUntil(base::Time time);

  // Payloads stay valid until Recycle.
  size_t Take(std::span<link::Incoming> frames);
  void Recycle() { recycled_.store(taken_, std::memory_order_release); }
  void Clear();

  int descriptor() const { return epoll_.get(); }

  // Whatever is pushed after BeginSleep wakes the reader.
  void BeginSleep();
  void EndSleep();

 private:
  static constexpr size_t kRingBytes = size_t{2} << 20U;

  HandoffRing() = default;

  std::atomic<base::Time> attend_at_ = base::Time::min();
  uint64_t taken_ = 0;
  std::atomic<uint64_t> recycled_ = 0;
  std::atomic<uint64_t> written_ = 0;

  os::SpinLock writers_;  // Also guards the two flags.
  bool asleep_ = false;
  bool rung_ = false;

  std::unique_ptr<std::byte[]> ring_;
  Descriptor bell_;
  Descriptor epoll_;
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_HANDOFF_RING_H_
