#include "dpdk/handoff_ring.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "os/system_error.h"

namespace skua::dpdk {
namespace {

// Precedes each payload in the ring.
struct HandoffRingRecord {
  uint16_t bytes;  // Of the payload, or of the largest that would pass.
  uint16_t source_port;
  uint16_t port;
  bool congestion_mark;
  link::Trouble::Kind kind;
  base::IpHost source;
  base::IpHost destination;
};

}  // namespace

size_t HandoffRing::RecordBytes(size_t payload_bytes) {
  return (sizeof(HandoffRingRecord) + payload_bytes + kSlotBytes - 1) / kSlotBytes * kSlotBytes;
}

absl::StatusOr<std::unique_ptr<HandoffRing>> HandoffRing::Create() {
  std::unique_ptr<HandoffRing> handoff(new HandoffRing);
  handoff->bell_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (handoff->bell_.valid()) handoff->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!handoff->epoll_.valid() || !handoff->Watch(handoff->bell_.get())) {
    return os::SystemError("create a descriptor to sleep on", errno);
  }
  // Left untouched, so that it takes no memory unless it is used.
  handoff->ring_ = std::make_unique_for_overwrite<Ring>();
  return handoff;
}

bool HandoffRing::Push(const Item& item, base::Bytes tail) {
  const net::Datagram& datagram = item.about;
  const bool is_datagram = item.kind == link::Trouble::Kind::kNone;
  const size_t payload_bytes = datagram.payload.size() + tail.size();
  const size_t bytes = RecordBytes(payload_bytes);
  uint64_t start = claimed_.load(std::memory_order_relaxed);
  uint64_t at = 0;
  do {
    const size_t until_end = kRingBytes - start % kRingBytes;
    at = bytes > until_end ? start + until_end : start;
    if (at + bytes > recycled_.load(std::memory_order_acquire) + kRingBytes) return false;
  } while (!claimed_.compare_exchange_weak(start, at + bytes));

  std::byte* to = &ring_->bytes[at % kRingBytes];
  base::Store(to, HandoffRingRecord{
                      is_datagram ? static_cast<uint16_t>(payload_bytes) : item.max_datagram_bytes,
                      datagram.source_port, datagram.port, datagram.congestion_mark, item.kind,
                      datagram.source, datagram.destination});
  to += sizeof(HandoffRingRecord);
  base::Copy(to, datagram.payload.data(), datagram.payload.size());
  base::Copy(to + datagram.payload.size(), tail.data(), tail.size());
  // Sequentially consistent: either a reader that goes to sleep sees the mark, or we see its wish.
  marks_[SlotOf(at)] = Mark::kRecord;
  if (at != start) marks_[SlotOf(start)] = Mark::kRestOfRingUnused;
  Alert();
  if (wants_bell_) Wake();
  return true;
}

bool HandoffRing::Take(Item& item) {
  const Mark mark = marks_[SlotOf(taken_)];
  if (mark == Mark::kNone) return false;
  if (mark == Mark::kRestOfRingUnused) {
    marks_[SlotOf(taken_)].store(Mark::kNone, std::memory_order_relaxed);
    taken_ += kRingBytes - taken_ % kRingBytes;
  }
  marks_[SlotOf(taken_)].store(Mark::kNone, std::memory_order_relaxed);
  const std::byte* from = &ring_->bytes[taken_ % kRingBytes];
  const auto record = base::Load<HandoffRingRecord>(from);
  const size_t payload_bytes = record.kind == link::Trouble::Kind::kNone ? record.bytes : 0;
  item = {{{from + sizeof record, payload_bytes},
           record.source,
           record.destination,
           record.source_port,
           record.port,
           record.congestion_mark},
          record.kind,
          record.bytes};
  taken_ += RecordBytes(payload_bytes);
  return true;
}

void HandoffRing::RestUntil(base::Time time) {
  const auto in_use = [this] { return claimed_ != recycled_.load(std::memory_order_relaxed); };
  if (in_use() || time == attend_at_.load(std::memory_order_relaxed)) return;
  // If this wipes out a writer's alert, it also makes that writer's claim visible.
  attend_at_.exchange(time);
  if (in_use()) Alert();
}

void HandoffRing::Clear() {
  Alert();
  for (Item item; Take(item);) continue;
  Recycle();
}

void HandoffRing::Wake() {
  if (wants_bell_.exchange(false)) eventfd_write(bell_.get(), 1);
}

void HandoffRing::SetAsleep(bool asleep) {
  if (!wants_bell_.exchange(asleep) && asleep_) ++unread_rings_;
  asleep_ = asleep;
}

void HandoffRing::BeginSleep() { SetAsleep(true); }

void HandoffRing::EndSleep() {
  SetAsleep(false);
  // A ring that is still on its way ends the next sleep early, and is read then.
  eventfd_t rings = 0;
  if (unread_rings_ != 0 && eventfd_read(bell_.get(), &rings) == 0) unread_rings_ -= rings;
}

bool HandoffRing::Watch(int other) const {
  epoll_event event{.events = EPOLLIN};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, other, &event) == 0;
}

void HandoffRing::Unwatch(int other) const {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, other, nullptr);
}

}  // namespace skua::dpdk
