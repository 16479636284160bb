// The ring by which datagrams reach a link from elsewhere than its own poll of the port: from
// another link's poll, or from a sender in this process. So do complaints about those that it sent.
// It also holds the link's wake-up descriptor, and its attention word: the time until which a poll
// need look at nothing but the port.
//
// Any thread may push; one at a time reads. Datagrams are copied in, so that a worker which is not
// being polled ties up its own ring and no one else's buffers.
//
// There is no lock. A writer claims room by advancing a counter, fills it, and then marks it. One
// that is descheduled in between holds back the records behind its own, and makes no thread wait.

#ifndef SKUA_DRIVERS_DPDK_HANDOFF_RING_H_
#define SKUA_DRIVERS_DPDK_HANDOFF_RING_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/clock_time.h"
#include "dpdk/fork.h"
#include "net/icmp.h"

namespace skua::dpdk {

class HandoffRing {
 public:
  // A datagram, if its kind is kNone.
  using Item = net::Complaint;

  static absl::StatusOr<std::unique_ptr<HandoffRing>> Create();

  // The payload is `item.about.payload` followed by `tail`. False if there is no room.
  [[nodiscard]] bool Push(const Item& item, base::Bytes tail = {});

  // Makes descriptor() readable if the reader is asleep.
  void Wake();

  // Has the reader's next poll look at everything. Push does this too.
  void Alert() { attend_at_.store(base::Time::min(), std::memory_order_release); }

  // Adds to or removes from what else makes descriptor() readable. A failure sets errno.
  bool Watch(int other) const;
  void Unwatch(int other) const;

  // The rest is for the reader.

  bool empty() const { return marks_[SlotOf(taken_)] == Mark::kNone; }

  bool wants_attention(base::Time now) const {
    return now >= attend_at_.load(std::memory_order_relaxed);
  }

  // Nothing else needs attention before `time`. Has no effect while the ring is in use.
  void RestUntil(base::Time time);

  // False if there is none. Payloads stay valid until Recycle.
  bool Take(Item& item);
  void Recycle() { recycled_.store(taken_, std::memory_order_release); }
  void Clear();

  int descriptor() const { return epoll_.get(); }

  // Whatever is pushed after BeginSleep wakes the reader.
  void BeginSleep();
  void EndSleep();

 private:
  static constexpr size_t kRingBytes = size_t{2} << 20U;
  static constexpr size_t kSlotBytes = 64;  // A cache line, so that no two writers share one.

  enum class Mark : uint8_t { kNone, kRecord, kRestOfRingUnused };

  struct alignas(kSlotBytes) Ring {
    std::array<std::byte, kRingBytes> bytes;
  };

  HandoffRing() = default;

  static size_t SlotOf(uint64_t position) { return position % kRingBytes / kSlotBytes; }
  static size_t RecordBytes(size_t payload_bytes);
  void SetAsleep(bool asleep);

  std::atomic<base::Time> attend_at_ = base::Time::min();
  uint64_t taken_ = 0;
  std::atomic<uint64_t> recycled_ = 0;

  // The writer that clears `wants_bell_` rings once, perhaps after the sleep has ended.
  std::atomic<bool> wants_bell_ = false;
  bool asleep_ = false;
  uint64_t unread_rings_ = 0;

  std::unique_ptr<Ring> ring_;
  Descriptor bell_;
  Descriptor epoll_;

  alignas(kSlotBytes) std::atomic<uint64_t> claimed_ = 0;

  // Set for the first slot of each record that is whole and has not been taken.
  alignas(kSlotBytes) std::array<std::atomic<Mark>, kRingBytes / kSlotBytes> marks_{};
};

}  // namespace skua::dpdk

#endif  // SKUA_DRIVERS_DPDK_HANDOFF_RING_H_
