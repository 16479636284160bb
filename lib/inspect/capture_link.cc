#include "inspect/capture_link.h"

#include <netinet/ip.h>

#include <ctime>

namespace skua::inspect {

Recorder::Recorder(StatusPage& page, int descriptor)
    : page_(page), descriptor_(descriptor), snap_bytes_(page.snap_bytes), ring_(descriptor) {
  page.ring_filled = page.ring_taken = page.frames_missed = 0;
}

void Recorder::Stamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  time_ns_ = now.tv_sec * std::nano::den + now.tv_nsec;
  if (std::exchange(checked_second_, now.tv_sec) == now.tv_sec) return;
  // An inspector that was killed has left its wish behind, but not its lock.
  uint64_t capture = page_.capture_running;
  struct flock lock = LockFor(Turn::kCapture, F_WRLCK);
  if (fcntl(descriptor_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
      page_.capture_wanted.compare_exchange_strong(capture, 0)) {
    ++page_.bell;
  }
}

void Recorder::Record(FrameRecord record, base::Bytes head, base::Bytes tail) {
  record.time_ns = time_ns_;
  record.bytes = static_cast<uint16_t>(head.size() + tail.size());
  head = head.first(std::min(head.size(), snap_bytes_));
  tail = tail.first(std::min(tail.size(), snap_bytes_ - head.size()));
  record.captured_bytes = static_cast<uint16_t>(head.size() + tail.size());
  const uint64_t end = filled_ + sizeof record + record.captured_bytes;
  if (end - page_.ring_taken.load(std::memory_order_acquire) > kCaptureRingBytes) {
    page_.frames_missed.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  ring_.Put(ring_.Put(ring_.Put(filled_, std::as_bytes(std::span(&record, 1))), head), tail);
  page_.ring_filled.store(filled_ = end, std::memory_order_release);
}

absl::StatusOr<Address> CaptureLink::Bind(Address wanted) {
  absl::StatusOr<Address> bound = inner_.Bind(wanted);
  if (bound.ok()) NoteBound(*bound);
  return bound;
}

size_t CaptureLink::Receive(base::Time now, std::span<link::Incoming> frames) {
  const size_t count = inner_.Receive(now, frames);
  if (count != 0) recorder_.Stamp();
  for (const link::Incoming& frame : frames.first(count)) {
    recorder_.Record(
        {.source = frame.source,
         .destination = Local(frame.port),
         .traffic_class = static_cast<uint8_t>(frame.congestion_mark ? IPTOS_ECN_CE : 0)},
        frame.payload, {});
  }
  return count;
}

void CaptureLink::Send(base::Time now, std::span<const link::Outgoing> frames) {
  recorder_.Stamp();
  for (const link::Outgoing& frame : frames) {
    const int ecn = frame.ecn_capable ? IPTOS_ECN_ECT0 : 0;
    recorder_.Record({.source = Local(frame.source_port),
                      .destination = frame.destination,
                      .traffic_class = static_cast<uint8_t>(frame.mark.DscpOr(0) << 2U | ecn),
                      .outbound = 1},
                     {frame.buffer.data, frame.size}, frame.tail);
  }
  inner_.Send(now, frames);
}

Address CaptureLink::Local(uint16_t port) const {
  const auto found = hosts_.find(port);
  return Address::FromIpv4(found == hosts_.end() ? properties().address.ipv4() : found->second,
                           port);
}

}  // namespace skua::inspect
