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
  ring_.Put(ring_.Put(ring_.Put(filled_, base::BytesOf(record)), head), tail);
  page_.ring_filled.store(filled_ = end, std::memory_order_release);
}

absl::StatusOr<Address> CaptureLink::Bind(Address wanted) {
  sources_.clear();
  return inner_.Bind(wanted);
}

size_t CaptureLink::Receive(base::Time now, std::span<link::Incoming> frames) {
  const size_t count = inner_.Receive(now, frames);
  if (count != 0) recorder_.Stamp();
  for (const link::Incoming& frame : frames.first(count)) Record(frame, /*clear_text=*/false, now);
  return count;
}

void CaptureLink::Send(base::Time now, std::span<const link::Outgoing> frames) {
  recorder_.Stamp();
  for (const link::Outgoing& frame : frames) Record(frame, /*clear_text=*/false, now);
  inner_.Send(now, frames);
}

void CaptureLink::OnSealing(const link::Outgoing& frame, base::Time now) {
  recorder_.Stamp();
  Record(frame, /*clear_text=*/true, now);
}

void CaptureLink::OnOpened(const link::Incoming& frame, base::Time now) {
  recorder_.Stamp();
  Record(frame, /*clear_text=*/true, now);
}

void CaptureLink::Record(const link::Incoming& frame, bool clear_text, base::Time now) {
  recorder_.Record({.source = InFull(frame.source),
                    .destination = Local(now, frame.host, frame.port, frame.source),
                    .traffic_class = static_cast<uint8_t>(frame.congestion_mark ? IPTOS_ECN_CE : 0),
                    .clear_text = clear_text},
                   frame.payload, {});
}

void CaptureLink::Record(const link::Outgoing& frame, bool clear_text, base::Time now) {
  const int ecn = frame.ecn_capable ? IPTOS_ECN_ECT0 : 0;
  FullAddress source = Local(now, frame.source_host, frame.source_port, frame.destination);
  source.port = inner_.SourcePortFor(frame);
  recorder_.Record({.source = source,
                    .destination = InFull(frame.destination),
                    .traffic_class = static_cast<uint8_t>(frame.mark.DscpOr(0) << 2U | ecn),
                    .outbound = 1,
                    .clear_text = clear_text},
                   {frame.buffer.data, frame.size}, frame.tail);
}

FullAddress CaptureLink::InFull(Address address) {
  return {hosts_.Find(address).value_or(base::IpHost()), address.port()};
}

FullAddress CaptureLink::Local(base::Time now, Address host, uint16_t port, Address remote) {
  constexpr size_t kMostSources = 65'536;
  if (host.empty() || host.is_ipv6() != remote.is_ipv6()) {
    if (now >= sources_expire_ || sources_.size() == kMostSources) {
      sources_.clear();
      sources_expire_ = now + std::chrono::seconds(1);
    }
    const auto [entry, is_new] = sources_.try_emplace(remote.WithPort(port));
    if (is_new) entry->second = inner_.SourceFor(port, remote);
    host = entry->second.empty() && remote.is_ipv6() ? base::kAnyIpv6 : entry->second;
  }
  // Not through the cache, where it might take the place of a stranger who has yet to be answered.
  const std::optional<base::IpHost> own = hosts_.table().Find(host);
  return own ? FullAddress{*own, port} : InFull(host.WithPort(port));
}

}  // namespace skua::inspect
