#include "dpdk/sender.h"

#include <algorithm>
#include <utility>

#include "link/tail.h"

namespace skua::dpdk {
namespace {

using TroubleKind = link::Trouble::Kind;

constexpr size_t kMaxWaiting = 256;
constexpr base::Duration kWaitingLifetime = std::chrono::seconds(1);
constexpr base::Duration kWaitingRetry = std::chrono::milliseconds(1);
constexpr base::Duration kLoanPatience = std::chrono::microseconds(100);

constexpr uint32_t kIpv6ExtraBytes = net::kIpv6AndUdpBytes - net::kIpv4AndUdpBytes;
static_assert(net::Ipv6HeaderTemplate::kRoomBytes <= RTE_PKTMBUF_HEADROOM + net::kIpv4AndUdpBytes);

// A shorter tail costs less to copy than to chain.
constexpr size_t kLeastGatheredBytes = 256;

rte_mbuf* MbufOf(const link::Buffer& buffer) { return static_cast<rte_mbuf*>(buffer.handle); }

// Whether the ready-made header is all that it lacks.
bool IsPlain(const link::Outgoing& frame) {
  return frame.tail.empty() && frame.mark.is_default() && frame.entropy == 0;
}

// Copies a gathered tail, which will not outlive the call, into the frame's own buffer.
void Ungather(rte_mbuf& head) {
  if (head.next == nullptr) return;
  base::Copy(rte_pktmbuf_mtod_offset(&head, std::byte*, head.data_len),
             static_cast<const std::byte*>(head.next->buf_addr), head.next->data_len);
  head.data_len = head.pkt_len;
  rte_pktmbuf_free_seg(std::exchange(head.next, nullptr));
  head.nb_segs = 1;
}

}  // namespace

Sender::Sender(Device& device, Seat seat, Queue& home, const Bindings& bindings,
               ControlPlane& control, KernelPorts* kernel, link::TroubleQueue& troubles,
               const link::Environment& environment)
    : device_(device),
      demux_(device.demux()),
      handoff_(device.demux().handoff(seat)),
      home_(home),
      bindings_(bindings),
      kernel_(kernel),
      troubles_(troubles),
      counters_(environment.counters),
      hosts_(environment.hosts),
      seat_(seat),
      user_(LockUser(seat)),
      header_bytes_(device.traits().interface.ethernet_bytes() + net::kIpv4AndUdpBytes),
      checksums_(device.traits().checksums),
      zero_copy_(device.traits().zero_copy
                     ? std::make_unique<ZeroCopy>(device, seat, home, counters_)
                     : nullptr),
      router_(device, bindings, control, hosts_),
      spray_ports_(demux_, bindings, kernel) {
  waiting_.reserve(kMaxWaiting);
  for (rte_mbuf_ext_shared_info& tail : tails_) tail.free_cb = [](void* /*tail*/, void* /*own*/) {};
}

Sender::~Sender() {
  for (const Waiting& waiting : waiting_) Free({&waiting.frame.buffer, 1});
}

size_t Sender::Allocate(std::span<link::Buffer> buffers) {
  if (!home_.TryLockPlain(user_)) [[unlikely]] {
    return AllocateSlowly(buffers);
  }
  MbufPool& pool = home_.pool();
  if (pool.free_count() < Queue::kReceiveReserve + buffers.size()) [[unlikely]] {
    home_.UnlockPlain();
    return AllocateSlowly(buffers);
  }
  pool.TakePlainly(buffers, header_bytes_);
  home_.UnlockPlain();
  return buffers.size();
}

[[gnu::noinline]] size_t Sender::AllocateSlowly(std::span<link::Buffer> buffers) {
  const Queue::Guard guard(home_, seat_);
  size_t count = 0;
  for (; count < buffers.size(); ++count) {
    rte_mbuf* mbuf = home_.Allocate();
    if (mbuf == nullptr) [[unlikely]] {
      home_.Reclaim();
      break;
    }
    buffers[count] = {rte_pktmbuf_mtod_offset(mbuf, std::byte*, header_bytes_), mbuf};
  }
  return count;
}

void Sender::Free(std::span<const link::Buffer> buffers) {
  const Queue::Guard guard(home_, seat_);
  for (const link::Buffer& buffer : buffers) home_.pool().Give(MbufOf(buffer));
}

[[gnu::always_inline]] inline bool Sender::IsLocal(const Way& way,
                                                   const link::Outgoing& frame) const {
  return way.maybe_local && demux_.owner(frame.destination.port()) != Seat::kNobody;
}

[[gnu::always_inline]] inline rte_mbuf* Sender::Encapsulate(const Way& way,
                                                            const link::Outgoing& frame,
                                                            uint16_t source_port,
                                                            uint32_t bytes) const {
  rte_mbuf* mbuf = MbufOf(frame.buffer);
  way.header.ipv4.Write(frame.buffer.data, bytes, source_port, frame.destination.port(),
                        frame.ecn_capable);
  mbuf->data_len = mbuf->pkt_len = header_bytes_ + bytes;
  return mbuf;
}

[[gnu::always_inline]] inline rte_mbuf* Sender::EncapsulateIpv6(const Way& way,
                                                                const link::Outgoing& frame,
                                                                uint16_t source_port,
                                                                base::Bytes tail) const {
  rte_mbuf* mbuf = MbufOf(frame.buffer);
  const uint32_t bytes = frame.size + tail.size();
  mbuf->data_off -= kIpv6ExtraBytes;
  mbuf->data_len = mbuf->pkt_len = header_bytes_ + kIpv6ExtraBytes + bytes;
  way.header.ipv6.Write(frame.buffer.data, bytes, source_port, frame.destination.port(),
                        frame.ecn_capable);
  if (!checksums_) net::FinishUdpChecksum(frame.buffer.data, frame.size, tail);
  return mbuf;
}

// Ends with the lock released.
[[gnu::always_inline]] inline void Sender::TransmitLone(base::Time now, rte_mbuf* mbuf) {
  sent_at_ = now;
  burst_[0] = mbuf;
  if (checksums_) {
    TransmitBurst(1);
  } else if (home_.TransmitPlainly({burst_.data(), 1}) == 0) [[unlikely]] {
    Postpone({burst_.data(), 1});
  }
  home_.UnlockPlain();
}

// Latency is that of a lone frame, which needs no loop here, and no call but the port's.
void Sender::Send(base::Time now, std::span<const link::Outgoing> frames) {
  if (frames.size() != 1) return SendBurst(now, frames);
  const link::Outgoing& frame = frames.front();
  const Way* way = router_.Follow(frame, now);
  if (way == nullptr || !IsPlain(frame)) [[unlikely]] {
    return SendBurst(now, {&frame, 1});
  }
  if (frame.size >= way->ipv4_below) [[unlikely]] {
    return SendLoneIpv6(now, frame, *way);
  }
  if (IsLocal(*way, frame) || !home_.TryLockPlain(user_)) [[unlikely]] {
    return SendBurst(now, {&frame, 1});
  }
  TransmitLone(now, Encapsulate(*way, frame, frame.source_port, frame.size));
}

[[gnu::noinline]] void Sender::SendLoneIpv6(base::Time now, const link::Outgoing& frame,
                                            const Way& way) {
  if (frame.size >= way.ipv6_below || !home_.TryLockPlain(user_)) [[unlikely]] {
    return SendBurst(now, {&frame, 1});
  }
  TransmitLone(now, EncapsulateIpv6(way, frame, frame.source_port, {}));
}

[[gnu::noinline]] void Sender::SendBurst(base::Time now, std::span<const link::Outgoing> frames) {
  const Queue::Guard guard(home_, seat_);
  SendLocked(now, frames);
  if (!home_.up()) [[unlikely]] {
    NoteLinkDown(frames, now);
  }
}

[[gnu::always_inline]] inline void Sender::SendLocked(base::Time now,
                                                      std::span<const link::Outgoing> frames) {
  sent_at_ = now;
  size_t count = 0;
  for (const link::Outgoing& frame : frames) {
    const Way* way = router_.Follow(frame, now);
    if (way != nullptr && IsPlain(frame) && frame.size < way->ipv4_below && !IsLocal(*way, frame))
        [[likely]] {
      burst_[count++] = Encapsulate(*way, frame, frame.source_port, frame.size);
    } else if (way != nullptr && IsPlain(frame) && frame.size < way->ipv6_below) {
      burst_[count++] = EncapsulateIpv6(*way, frame, frame.source_port, {});
    } else if (rte_mbuf* mbuf = SendUnusual(frame, now, count)) {
      burst_[count++] = mbuf;
    }
  }
  TransmitBurst(count);
}

[[gnu::noinline]] void Sender::TransmitBurst(size_t count) {
  if (checksums_) count = AskForChecksums({burst_.data(), count});
  if (count == 0) return;
  const size_t sent = home_.TryTransmit({burst_.data(), count});
  if (sent != count) Postpone({&burst_[sent], count - sent});
}

// Returns the frame for `position` in the burst, or null if it has gone another way.
[[gnu::noinline]] rte_mbuf* Sender::SendUnusual(const link::Outgoing& frame, base::Time now,
                                                size_t position) {
  const Way& way = router_.Find(frame, home_, now);
  const uint32_t bytes = frame.size + frame.tail.size();
  rte_mbuf* mbuf = nullptr;
  if (bytes < way.ipv6_below) {
    mbuf = EncapsulateIpv6(way, frame, spray_ports_.For(frame), frame.tail);
    if (!frame.mark.is_default()) net::ApplyIpv6Mark(frame.buffer.data, frame.mark);
  } else if (bytes < way.ipv4_below && !IsLocal(way, frame)) {
    mbuf = Encapsulate(way, frame, spray_ports_.For(frame), bytes);
    if (!frame.mark.is_default()) net::ApplyMark(frame.buffer.data, frame.mark);
  } else {
    SendOffWire(way, frame, now);
    return nullptr;
  }
  if (frame.tail.empty()) return mbuf;
  if (rte_mbuf* segment = SegmentForTail(frame, position)) {
    mbuf->data_len -= frame.tail.size();
    mbuf->next = segment;
    mbuf->nb_segs = 2;
  } else {
    link::CopyTail(frame);
  }
  return mbuf;
}

[[gnu::noinline]] void Sender::SendOffWire(const Way& way, const link::Outgoing& frame,
                                           base::Time now) {
  const uint32_t most = bindings_.interface().MaxDatagramBytes(frame.destination.is_ipv6());
  if (way.kind == Route::Kind::kNoSource) {
    Drop(frame, base::Count::kDropNoRoute, TroubleKind::kNoOwnAddress);
  } else if (IsLocal(way, frame)) {
    SendLocally(way, frame);
  } else if (way.kind == Route::Kind::kNone) {
    way.maybe_local ? Drop(frame, base::Count::kDropNoPort, TroubleKind::kNoListener)
                    : Drop(frame, base::Count::kDropNoRoute, TroubleKind::kNoRoute);
  } else if (way.kind == Route::Kind::kWire ||
             (!way.maybe_local && frame.size + frame.tail.size() > most)) {
    Drop(frame, base::Count::kDropLinkSend, TroubleKind::kTooBig, most);
  } else if (way.kind == Route::Kind::kUnresolved) {
    return Wait(frame, now);
  } else {
    kernel_->Send(router_.SourceOf(way), frame, now);
  }
  home_.pool().Give(MbufOf(frame.buffer));
}

// Leaves the buffer to the caller.
void Sender::Drop(const link::Outgoing& frame, base::Count count, TroubleKind kind,
                  uint16_t max_datagram_bytes) {
  counters_.Add(count);
  troubles_.Add({frame.destination, frame.source_port, kind, max_datagram_bytes});
}

[[gnu::noinline]] void Sender::NoteLinkDown(std::span<const link::Outgoing> frames,
                                            base::Time now) {
  for (const link::Outgoing& frame : frames) {
    const Way& way = router_.Find(frame, home_, now);
    const bool stays_here =
        IsLocal(way, frame) || (way.maybe_local && device_.traits().twin_host == 0);
    if (!stays_here) troubles_.Add({frame.destination, frame.source_port, TroubleKind::kLinkDown});
  }
}

// Null if the tail is to be copied.
rte_mbuf* Sender::SegmentForTail(const link::Outgoing& frame, size_t position) {
  if (frame.tail.size() < kLeastGatheredBytes) return nullptr;
  if (zero_copy_ != nullptr) {
    handoff_.Alert();  // Polls collect the loan.
    return zero_copy_->Lend(frame);
  }
  rte_mbuf* segment = device_.traits().gathers ? home_.pool().Take() : nullptr;
  if (segment == nullptr) return nullptr;
  // With a count of one, the port frees it with no atomic instruction to wait for its copy.
  rte_mbuf_ext_refcnt_set(&tails_[position], 1);
  rte_pktmbuf_attach_extbuf(segment, const_cast<std::byte*>(frame.tail.data()), RTE_BAD_IOVA,
                            frame.tail.size(), &tails_[position]);
  segment->data_len = frame.tail.size();
  return segment;
}

[[gnu::noinline]] void Sender::Postpone(std::span<rte_mbuf*> rest) {
  if (device_.traits().gathers) {
    for (rte_mbuf* mbuf : rest) Ungather(*mbuf);
  }
  home_.Postpone(rest, sent_at_, counters_);
}

// Returns how many frames are left, at the front of `burst`.
size_t Sender::AskForChecksums(std::span<rte_mbuf*> burst) {
  const size_t ethernet_bytes = header_bytes_ - net::kIpv4AndUdpBytes;
  for (rte_mbuf* mbuf : burst) {
    std::byte* ip = rte_pktmbuf_mtod_offset(mbuf, std::byte*, ethernet_bytes);
    const bool ipv6 = base::Load<uint8_t>(ip) >> 4U == 6;
    mbuf->ol_flags = (ipv6 ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4) | RTE_MBUF_F_TX_UDP_CKSUM;
    mbuf->tx_offload = rte_mbuf_tx_offload(ethernet_bytes,
                                           ipv6 ? sizeof(net::Ipv6Header) : sizeof(net::Ipv4Header),
                                           sizeof(net::UdpHeader), 0, 0, 0, 0);
    // Drivers that have no preparing step of their own may still expect this start.
    if (!ipv6) net::StartUdpChecksum(ip);
  }
  for (size_t ready = home_.Prepare(burst); ready < burst.size();
       ready += home_.Prepare(burst.subspan(ready))) {
    counters_.Add(home_.up() ? base::Count::kDropLinkSend : base::Count::kDropLinkDown);
    home_.pool().Give(burst[ready]);
    std::ranges::copy(burst.subspan(ready + 1), &burst[ready]);
    burst = burst.first(burst.size() - 1);
  }
  return burst.size();
}

void Sender::SendLocally(const Way& way, const link::Outgoing& frame) {
  const base::IpHost destination = hosts_.Find(frame.destination).value_or(base::IpHost());
  // By loopback, the reply then comes from the name that was dialled.
  demux_.Deliver(seat_,
                 {.payload = {frame.buffer.data, frame.size},
                  .source = destination.is_loopback() ? destination : router_.SourceOf(way),
                  .destination = destination,
                  .source_port = frame.source_port,
                  .port = frame.destination.port()},
                 frame.tail, counters_);
}

void Sender::Wait(const link::Outgoing& frame, base::Time now) {
  if (waiting_.size() == kMaxWaiting) {
    // The oldest is the likeliest to be for a neighbour that is not there.
    Drop(waiting_.front().frame, base::Count::kDropNoRoute, TroubleKind::kNoHost);
    home_.pool().Give(MbufOf(waiting_.front().frame.buffer));
    waiting_.erase(waiting_.begin());
  }
  waiting_.push_back(
      {link::WithTailCopied(frame), hosts_.Find(frame.destination).value_or(base::IpHost()), now});
  handoff_.Alert();
}

void Sender::FinishWork(base::Time now) {
  if (is_waiting()) RetryWaiting(now);
  if (has_loans()) zero_copy_->Collect(now);
}

void Sender::RetryWaiting(base::Time now) {
  if (now < retry_at_ && device_.lessons() == lessons_seen_) return;
  lessons_seen_ = device_.lessons();
  retry_at_ = now + kWaitingRetry;
  const Queue::Guard guard(home_, seat_);
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    hosts_.Note(waiting.destination, 0);
    if (router_.Find(waiting.frame, home_, now).kind != Route::Kind::kUnresolved) {
      SendLocked(now, {&waiting.frame, 1});
      return true;
    }
    if (now - waiting.since < kWaitingLifetime) return false;
    home_.up() ? Drop(waiting.frame, base::Count::kDropNoRoute, TroubleKind::kNoHost)
               : Drop(waiting.frame, base::Count::kDropLinkDown, TroubleKind::kLinkDown);
    home_.pool().Give(MbufOf(waiting.frame.buffer));
    return true;
  });
}

base::Duration Sender::Patience(base::Time now) const {
  if (has_loans()) return kLoanPatience;
  if (!is_waiting()) return base::Duration::max();
  if (device_.lessons() != lessons_seen_) return {};
  // Requests back off, and so can we.
  return std::max(kWaitingRetry, (now - waiting_.back().since) / 2);
}

}  // namespace skua::dpdk
