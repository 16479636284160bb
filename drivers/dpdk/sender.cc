#include "dpdk/sender.h"

#include <rte_ip.h>

#include <algorithm>

#include "link/tail.h"
#include "net/control_frames.h"

namespace skua::dpdk {
namespace {

constexpr size_t kMaxWays = size_t{1} << 17U;
constexpr size_t kMaxWaiting = 256;
constexpr base::Duration kWaitingLifetime = std::chrono::seconds(1);
constexpr base::Duration kWaitingRetry = std::chrono::milliseconds(1);
constexpr base::Duration kLoanPatience = std::chrono::microseconds(100);

// A shorter tail costs less to copy than to chain.
constexpr size_t kLeastGatheredBytes = 256;

rte_mbuf* MbufOf(const link::Buffer& buffer) { return static_cast<rte_mbuf*>(buffer.handle); }

// Copies a gathered tail, which will not outlive the call, into the frame's own buffer.
void Ungather(rte_mbuf& head) {
  if (head.next == nullptr) return;
  base::Copy(rte_pktmbuf_mtod_offset(&head, std::byte*, head.data_len),
             static_cast<const std::byte*>(head.next->buf_addr), head.next->data_len);
  head.data_len = head.pkt_len;
  head.next = nullptr;
  head.nb_segs = 1;
}

}  // namespace

Sender::Sender(Device& device, Seat seat, Queue& home, KernelPorts* kernel,
               base::Counters& counters)
    : device_(device),
      home_(home),
      kernel_(kernel),
      counters_(counters),
      seat_(seat),
      header_bytes_(device.traits().interface.ethernet_bytes() + net::kIpv4AndUdpBytes),
      zero_copy_(device.traits().zero_copy ? std::make_unique<ZeroCopy>(device, home, counters)
                                           : nullptr) {
  waiting_.reserve(kMaxWaiting);
}

Sender::~Sender() {
  for (const Waiting& waiting : waiting_) Free({&waiting.frame.buffer, 1});
}

size_t Sender::Allocate(std::span<link::Buffer> buffers) {
  const BiasedLock::Guard guard(home_.lock());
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
  const BiasedLock::Guard guard(home_.lock());
  for (const link::Buffer& buffer : buffers) home_.pool().Give(MbufOf(buffer));
}

void Sender::Send(base::Time now, std::span<const link::Outgoing> frames) {
  const BiasedLock::Guard guard(home_.lock());
  SendLocked(now, frames);
}

// Null if the tail is to be copied.
[[gnu::always_inline]] inline rte_mbuf* Sender::SegmentForTail(const link::Outgoing& frame,
                                                               rte_mbuf& spare_segment) {
  if (frame.tail.size() < kLeastGatheredBytes) return nullptr;
  if (!device_.traits().gathers) return zero_copy_ == nullptr ? nullptr : zero_copy_->Lend(frame);
  spare_segment.buf_addr = const_cast<std::byte*>(frame.tail.data());
  spare_segment.data_len = frame.tail.size();
  rte_mbuf_refcnt_set(&spare_segment, 2);  // The port's free then leaves it alone.
  return &spare_segment;
}

[[gnu::always_inline]] inline rte_mbuf* Sender::Encapsulate(const link::Outgoing& frame,
                                                            rte_mbuf& spare_segment) {
  rte_mbuf* mbuf = MbufOf(frame.buffer);
  const size_t payload_bytes = frame.size + frame.tail.size();
  current_.header.Write(frame.buffer.data, payload_bytes, frame.source_port,
                        frame.destination.port(), frame.ecn_capable);
  mbuf->data_len = mbuf->pkt_len = header_bytes_ + payload_bytes;
  if (frame.tail.empty()) return mbuf;
  rte_mbuf* segment = SegmentForTail(frame, spare_segment);
  if (segment == nullptr) {
    link::CopyTail(frame);
    return mbuf;
  }
  mbuf->data_len = header_bytes_ + frame.size;
  mbuf->next = segment;
  mbuf->nb_segs = 2;
  return mbuf;
}

[[gnu::always_inline]] inline bool Sender::IsForThisProcess(uint16_t port) const {
  return current_.maybe_local &&
         (device_.demux().owner(port) != Seat::kNobody || current_.kind == Route::Kind::kNone);
}

void Sender::SendLocked(base::Time now, std::span<const link::Outgoing> frames) {
  std::array<rte_mbuf*, link::kMaxBurst> burst;
  size_t count = 0;
  for (const link::Outgoing& frame : frames) {
    const uint32_t host = frame.destination.ipv4();
    if (host != current_host_ || now >= current_.expires) [[unlikely]] {
      FindWay(host, now);
    }
    if (IsForThisProcess(frame.destination.port())) {
      SendLocally(frame);
    } else if (current_.kind == Route::Kind::kWire) [[likely]] {
      burst[count] = Encapsulate(frame, segments_[count]);
      ++count;
    } else {
      Divert(frame, now);
    }
  }
  if (device_.traits().checksums) count = AskForChecksums({burst.data(), count});
  if (count == 0) return;
  const size_t sent = home_.TryTransmit({burst.data(), count});
  if (sent == count) return;
  const std::span<rte_mbuf*> rest(&burst[sent], count - sent);
  if (device_.traits().gathers) {
    for (rte_mbuf* mbuf : rest) Ungather(*mbuf);
  }
  home_.Postpone(rest, now, counters_);
}

// Returns how many frames are left, at the front of `burst`.
size_t Sender::AskForChecksums(std::span<rte_mbuf*> burst) {
  size_t count = 0;
  for (rte_mbuf* mbuf : burst) {
    mbuf->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
    mbuf->tx_offload =
        rte_mbuf_tx_offload(header_bytes_ - net::kIpv4AndUdpBytes, sizeof(net::Ipv4Header),
                            sizeof(net::UdpHeader), 0, 0, 0, 0);
    // Drivers that have no preparing step of their own may still expect this start.
    std::byte* ip = rte_pktmbuf_mtod_offset(mbuf, std::byte*, mbuf->l2_len);
    base::Store(ip + sizeof(net::Ipv4Header) + offsetof(net::UdpHeader, checksum),
                rte_ipv4_phdr_cksum(reinterpret_cast<const rte_ipv4_hdr*>(ip), mbuf->ol_flags));
    if (home_.Prepare(mbuf)) {
      burst[count++] = mbuf;
    } else {
      counters_.Add(home_.up() ? base::Count::kDropLinkSend : base::Count::kDropLinkDown);
      home_.pool().Give(mbuf);
    }
  }
  return count;
}

void Sender::SendLocally(const link::Outgoing& frame) {
  // So the reply comes from whichever name for this host was dialled.
  const Address source = Address::FromIpv4(frame.destination.ipv4(), frame.source_port);
  device_.demux().Deliver(seat_,
                          {.payload = {frame.buffer.data, frame.size},
                           .source = source,
                           .port = frame.destination.port()},
                          frame.tail, counters_);
  home_.pool().Give(MbufOf(frame.buffer));
}

void Sender::FindWay(uint32_t host, base::Time now) {
  current_host_ = host;
  if (const auto known = ways_.find(host); known != ways_.end() && now < known->second.expires) {
    current_ = known->second;
    return;
  }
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
  current_ = {.header = net::HeaderTemplate(traits.interface, route.next_hop, destination),
              .kind = route.kind,
              .maybe_local = local};
  if (route.kind == Route::Kind::kUnresolved) return;
  current_.expires = now + route.lifetime;
  if (ways_.size() >= kMaxWays) ways_.clear();
  ways_[host] = current_;
}

void Sender::Divert(const link::Outgoing& frame, base::Time now) {
  if (current_.kind == Route::Kind::kUnresolved) return Wait(frame, now);
  if (current_.kind == Route::Kind::kKernel) {
    kernel_->Send(frame, now);
  } else {
    counters_.Add(base::Count::kDropNoRoute);
  }
  home_.pool().Give(MbufOf(frame.buffer));
}

void Sender::Wait(const link::Outgoing& frame, base::Time now) {
  if (waiting_.size() == kMaxWaiting) {
    // The oldest is the likeliest to be for a neighbour that is not there.
    counters_.Add(base::Count::kDropNoRoute);
    home_.pool().Give(MbufOf(waiting_.front().frame.buffer));
    waiting_.erase(waiting_.begin());
  }
  waiting_.push_back({link::WithTailCopied(frame), now});
}

void Sender::FinishWork(base::Time now) {
  if (is_waiting()) RetryWaiting(now);
  if (has_loans()) zero_copy_->Collect(now);
}

void Sender::RetryWaiting(base::Time now) {
  if (now < retry_at_ && device_.lessons() == lessons_seen_) return;
  lessons_seen_ = device_.lessons();
  retry_at_ = now + kWaitingRetry;
  const BiasedLock::Guard guard(home_.lock());
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    FindWay(waiting.frame.destination.ipv4(), now);
    if (current_.kind != Route::Kind::kUnresolved) {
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
  const BiasedLock::Guard guard(home_.lock());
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
