#include "dpdk/sender.h"

#include <algorithm>
#include <utility>

#include "link/tail.h"
#include "net/control_frames.h"

namespace skua::dpdk {
namespace {

constexpr size_t kMaxWaiting = 256;
constexpr base::Duration kWaitingLifetime = std::chrono::seconds(1);
constexpr base::Duration kWaitingRetry = std::chrono::milliseconds(1);
constexpr base::Duration kLoanPatience = std::chrono::microseconds(100);

// A shorter tail costs less to copy than to chain.
constexpr size_t kLeastGatheredBytes = 256;

rte_mbuf* MbufOf(const link::Buffer& buffer) { return static_cast<rte_mbuf*>(buffer.handle); }

// Whether the ready-made header is all that it lacks.
bool IsPlain(const link::Outgoing& frame) { return frame.tail.empty() && frame.mark.is_default(); }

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

Sender::Sender(Device& device, Seat seat, Queue& home, KernelPorts* kernel,
               base::Counters& counters)
    : device_(device),
      demux_(device.demux()),
      handoff_(device.demux().handoff(seat)),
      home_(home),
      kernel_(kernel),
      counters_(counters),
      seat_(seat),
      user_(LockUser(seat)),
      header_bytes_(device.traits().interface.ethernet_bytes() + net::kIpv4AndUdpBytes),
      checksums_(device.traits().checksums),
      zero_copy_(device.traits().zero_copy
                     ? std::make_unique<ZeroCopy>(device, seat, home, counters)
                     : nullptr) {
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

[[gnu::always_inline]] inline bool Sender::LeadsToWire(const Way& way, uint16_t port) const {
  return way.kind == Route::Kind::kWire &&
         (!way.maybe_local || demux_.owner(port) == Seat::kNobody);
}

[[gnu::always_inline]] inline rte_mbuf* Sender::Encapsulate(const Way& way,
                                                            const link::Outgoing& frame,
                                                            uint32_t bytes) const {
  rte_mbuf* mbuf = MbufOf(frame.buffer);
  way.header.Write(frame.buffer.data, bytes, frame.source_port, frame.destination.port(),
                   frame.ecn_capable);
  mbuf->data_len = mbuf->pkt_len = header_bytes_ + bytes;
  return mbuf;
}

// Latency is that of a lone frame, which needs no loop here, and no call but the port's.
void Sender::Send(base::Time now, std::span<const link::Outgoing> frames) {
  if (frames.size() != 1) return SendBurst(now, frames);
  const link::Outgoing& frame = frames.front();
  const Way* way = routes_.Follow(HintOf(frame), frame.destination.ipv4(), now);
  if (way == nullptr || !IsPlain(frame) || !LeadsToWire(*way, frame.destination.port()) ||
      !home_.TryLockPlain(user_)) [[unlikely]] {
    return SendBurst(now, {&frame, 1});
  }
  sent_at_ = now;
  burst_[0] = Encapsulate(*way, frame, frame.size);
  if (checksums_) {
    TransmitBurst(1);
  } else if (home_.TransmitPlainly({burst_.data(), 1}) == 0) [[unlikely]] {
    Postpone({burst_.data(), 1});
  }
  home_.UnlockPlain();
}

[[gnu::noinline]] void Sender::SendBurst(base::Time now, std::span<const link::Outgoing> frames) {
  const Queue::Guard guard(home_, seat_);
  SendLocked(now, frames);
}

[[gnu::always_inline]] inline void Sender::SendLocked(base::Time now,
                                                      std::span<const link::Outgoing> frames) {
  sent_at_ = now;
  size_t count = 0;
  for (const link::Outgoing& frame : frames) {
    const Way* way = routes_.Follow(HintOf(frame), frame.destination.ipv4(), now);
    if (way != nullptr && IsPlain(frame) && LeadsToWire(*way, frame.destination.port()))
        [[likely]] {
      burst_[count++] = Encapsulate(*way, frame, frame.size);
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
  const Way& way = FindWay(frame, now);
  const uint16_t port = frame.destination.port();
  if (LeadsToWire(way, port)) {
    rte_mbuf* mbuf = Encapsulate(way, frame, frame.size + frame.tail.size());
    if (!frame.mark.is_default()) net::ApplyMark(frame.buffer.data, frame.mark);
    if (rte_mbuf* segment = SegmentForTail(frame, position)) {
      mbuf->data_len = header_bytes_ + frame.size;
      mbuf->next = segment;
      mbuf->nb_segs = 2;
    } else {
      link::CopyTail(frame);
    }
    return mbuf;
  }
  if (way.maybe_local && (demux_.owner(port) != Seat::kNobody || way.kind == Route::Kind::kNone)) {
    SendLocally(frame);
  } else if (way.kind == Route::Kind::kUnresolved) {
    Wait(frame, now);
    return nullptr;
  } else if (way.kind == Route::Kind::kKernel) {
    kernel_->Send(frame, now);
  } else {
    counters_.Add(base::Count::kDropNoRoute);
  }
  home_.pool().Give(MbufOf(frame.buffer));
  return nullptr;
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
  const uint64_t lengths = rte_mbuf_tx_offload(ethernet_bytes, sizeof(net::Ipv4Header),
                                               sizeof(net::UdpHeader), 0, 0, 0, 0);
  for (rte_mbuf* mbuf : burst) {
    mbuf->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
    mbuf->tx_offload = lengths;
    // Drivers that have no preparing step of their own may still expect this start.
    net::StartUdpChecksum(rte_pktmbuf_mtod_offset(mbuf, std::byte*, ethernet_bytes));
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

void Sender::SendLocally(const link::Outgoing& frame) {
  // So the reply comes from whichever name for this host was dialled.
  const Address source = Address::FromIpv4(frame.destination.ipv4(), frame.source_port);
  device_.demux().Deliver(seat_,
                          {.payload = {frame.buffer.data, frame.size},
                           .source = source,
                           .port = frame.destination.port()},
                          frame.tail, counters_);
}

const Sender::Way& Sender::FindWay(const link::Outgoing& frame, base::Time now) {
  const uint32_t host = frame.destination.ipv4();
  link::RouteHint& hint = HintOf(frame);
  if (const Way* way = routes_.Follow(hint, host, now)) return *way;
  if (const Way* way = routes_.Find(hint, host, now)) return *way;
  const Traits& traits = device_.traits();
  const bool local = net::IsLoopback(host) || host == device_.host();
  const uint32_t destination = local ? traits.twin_host : host;
  Route route;
  if (local && kernel_ != nullptr) {
    route.kind = Route::Kind::kKernel;
  } else if (local == (traits.twin_host != 0)) {
    route = device_.FindRoute(destination, now);
  }
  if (route.ask_for != 0) SendArpRequest(route.ask_for, now);
  const bool resolved = route.kind != Route::Kind::kUnresolved;
  return routes_.Store(
      hint, {.header = net::HeaderTemplate(traits.interface, route.next_hop, destination),
             .expires = resolved ? now + route.lifetime : base::Time::min(),
             .host = host,
             .kind = route.kind,
             .maybe_local = local});
}

void Sender::Wait(const link::Outgoing& frame, base::Time now) {
  if (waiting_.size() == kMaxWaiting) {
    // The oldest is the likeliest to be for a neighbour that is not there.
    counters_.Add(base::Count::kDropNoRoute);
    home_.pool().Give(MbufOf(waiting_.front().frame.buffer));
    waiting_.erase(waiting_.begin());
  }
  waiting_.push_back({link::WithTailCopied(frame), now});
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
    if (FindWay(waiting.frame, now).kind != Route::Kind::kUnresolved) {
      SendLocked(now, {&waiting.frame, 1});
      return true;
    }
    if (now - waiting.since < kWaitingLifetime) return false;
    counters_.Add(home_.up() ? base::Count::kDropNoRoute : base::Count::kDropLinkDown);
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

void Sender::Announce(base::Time now) {
  const Queue::Guard guard(home_, seat_);
  SendArpRequest(device_.traits().interface.host, now);
}

void Sender::SendArpRequest(uint32_t neighbour, base::Time now) {
  rte_mbuf* mbuf = home_.pool().Take();
  if (mbuf == nullptr) return;
  net::WriteArpRequest(rte_pktmbuf_mtod(mbuf, std::byte*), device_.traits().interface, neighbour);
  mbuf->data_len = mbuf->pkt_len = net::kArpFrameBytes;
  home_.Transmit(mbuf, now, counters_);
}

}  // namespace skua::dpdk
