#include "dpdk/handoff_ring.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <mutex>

#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Precedes each payload in the ring.
struct HandoffRingRecord {
  uint32_t payload_bytes;  // Or kRestOfRingUnused.
  uint16_t port;
  bool congestion_mark;
  Address source;
};

constexpr uint32_t kRestOfRingUnused = ~uint32_t{0};

constexpr size_t RecordBytes(size_t payload_bytes) {
  return (payload_bytes + 2 * sizeof(HandoffRingRecord) - 1) / sizeof(HandoffRingRecord) *
         sizeof(HandoffRingRecord);
}

}  // namespace

absl::StatusOr<std::unique_ptr<HandoffRing>> HandoffRing::Create() {
  std::unique_ptr<HandoffRing> handoff(new HandoffRing);
  handoff->bell_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  handoff->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!handoff->bell_.valid() || !handoff->epoll_.valid()) {
    return os::SystemError("create a descriptor to sleep on", errno);
  }
  handoff->Watch(handoff->bell_.get());
  // Left untouched, so that it takes no memory unless it is used.
  handoff->ring_ = std::make_unique_for_overwrite<std::byte[]>(kRingBytes);
  return handoff;
}

bool HandoffRing::Push(const link::Incoming& datagram, base::Bytes tail) {
  const size_t payload_bytes = datagram.payload.size() + tail.size();
  const size_t bytes = RecordBytes(payload_bytes);
  {
    const std::lock_guard lock(writers_);
    uint64_t at = written_.load(std::memory_order_relaxed);
    const size_t until_end = kRingBytes - at % kRingBytes;
    const size_t skipped = bytes > until_end ? until_end : 0;
    if (at + skipped + bytes - recycled_.load(std::memory_order_acquire) > kRingBytes) return false;
    if (skipped != 0) base::Store(&ring_[at % kRingBytes], HandoffRingRecord{kRestOfRingUnused});
    at += skipped;

    std::byte* to = &ring_[at % kRingBytes];
    base::Store(to, HandoffRingRecord{static_cast<uint32_t>(payload_bytes), datagram.port,
                                      datagram.congestion_mark, datagram.source});
    to += sizeof(HandoffRingRecord);
    base::Copy(to, datagram.payload.data(), datagram.payload.size());
    base::Copy(to + datagram.payload.size(), tail.data(), tail.size());
    written_.store(at + bytes, std::memory_order_release);
    Alert();
    if (!asleep_) return true;
  }
  Wake();
  return true;
}

size_t HandoffRing::Take(std::span<link::Incoming> frames) {
  const uint64_t written = written_.load(std::memory_order_acquire);
  size_t count = 0;
  while (count < frames.size() && taken_ != written) {
    const std::byte* from = &ring_[taken_ % kRingBytes];
    const auto record = base::Load<HandoffRingRecord>(from);
    if (record.payload_bytes == kRestOfRingUnused) {
      taken_ += kRingBytes - taken_ % kRingBytes;
      continue;
    }
    frames[count++] = {.payload = {from + sizeof record, record.payload_bytes},
                       .source = record.source,
                       .port = record.port,
                       .congestion_mark = record.congestion_mark};
    taken_ += RecordBytes(record.payload_bytes);
  }
  return count;
}

void HandoffRing::RestUntil(base::Time time) {
  const auto in_use = [this] { return written_ != recycled_.load(std::memory_order_relaxed); };
  if (in_use() || time == attend_at_.load(std::memory_order_relaxed)) return;
  // If this wipes out a writer's alert, it also makes that writer's datagram visible.
  attend_at_.exchange(time);
  if (in_use()) Alert();
}

void HandoffRing::Clear() {
  Alert();
  taken_ = written_.load(std::memory_order_acquire);
  Recycle();
}

void HandoffRing::Wake() {
  const std::lock_guard lock(writers_);
  if (!asleep_ || rung_) return;
  rung_ = true;
  eventfd_write(bell_.get(), 1);
}

void HandoffRing::BeginSleep() {
  const std::lock_guard lock(writers_);
  asleep_ = true;
}

void HandoffRing::EndSleep() {
  const std::lock_guard lock(writers_);
  eventfd_t rings = 0;
  if (rung_) eventfd_read(bell_.get(), &rings);
  asleep_ = rung_ = false;
}

void HandoffRing::Watch(int other) const {
  epoll_event event{.events = EPOLLIN};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, other, &event);
}

void HandoffRing::Unwatch(int other) const {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, other, nullptr);
}

}  // namespace skua::dpdk
