#include "dpdk/receiver.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "net/control_frames.h"

namespace skua::dpdk {

Receiver::Receiver(Device& device, Seat seat, const Assignment& queues, base::Counters& counters)
    : device_(device),
      demux_(device.demux()),
      queues_(queues),
      handoff_(device.demux().handoff(seat)),
      counters_(counters),
      seat_(seat),
      user_(LockUser(seat)),
      predictor_(device.traits().interface),
      lender_(queues.home) {
  if (device.traits().twin_host != 0) predictor_.ReplaceSourceHost(net::kLocalhost);
}

Receiver::~Receiver() {
  const Queue::Guard guard(*lender_, seat_);
  ReturnLent();
}

void Receiver::ReturnLent() {
  for (; lent_count_ > 0; --lent_count_) lender_->pool().Give(lent_[lent_count_ - 1]);
}

// Leaves the mbuf with one segment.
bool Receiver::Parse(Queue& queue, rte_mbuf& mbuf, base::Time now, link::Incoming& datagram) {
  if (Predict(mbuf, datagram)) return true;
  // A NIC may split a frame that would have fitted. One that does not fit fails as too short.
  if (rte_pktmbuf_linearize(&mbuf) != 0) {
    rte_pktmbuf_free(std::exchange(mbuf.next, nullptr));
    mbuf.nb_segs = 1;
  }
  const base::Bytes frame(rte_pktmbuf_mtod(&mbuf, const std::byte*), mbuf.data_len);
  net::FrameKind kind = net::ParseFrame(device_.traits().interface, frame, datagram);
  if ((mbuf.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_BAD) {
    // Some NICs take the zero that means "no checksum" for a wrong one.
    const bool unchecked = kind != net::FrameKind::kDatagram ||
                           base::Load<uint16_t>(datagram.payload.data() - sizeof(uint16_t)) == 0;
    if (!unchecked) kind = net::FrameKind::kMalformed;
  }
  if (kind != net::FrameKind::kDatagram) {
    HandleOther(queue, kind, frame, datagram, now);
    return false;
  }
  if (device_.traits().twin_host != 0) {
    datagram.source = Address::FromIpv4(net::kLocalhost, datagram.source.port());
  }
  return true;
}

[[gnu::noinline]] size_t Receiver::SortUnusual(link::Incoming* frames, size_t done) {
  size_t count = done;
  for (; done < lent_count_; ++done) {
    link::Incoming& datagram = frames[count];
    if (!Parse(*lender_, *lent_[done], polled_at_, datagram)) continue;
    if (demux_.owner(datagram.port) == seat_) {
      ++count;
    } else {
      demux_.Deliver(seat_, datagram, {}, counters_);
    }
  }
  return count;
}

size_t Receiver::Poll(Queue& queue, base::Time now, std::span<link::Incoming> frames) {
  if (queue.has_backlog()) queue.RetryBacklog(now, counters_);
  if (!handoff_.empty()) {
    Drain(queue, now, frames.size());
    return TakeFromHandoffRing(frames);
  }
  polled_at_ = now;
  lent_count_ = queue.Receive({lent_.data(), frames.size()});
  if (lent_count_ == 0) return 0;
  const size_t count = Sort(frames.data());
  // We may have used up the interrupt that stood for the frames behind these.
  if (queue.sleepers() > 0 && lent_count_ == frames.size()) device_.demux().WakeAll();
  return count;
}

size_t Receiver::Receive(base::Time now, std::span<link::Incoming> frames) {
  handoff_.Recycle();
  if (queues_.polled.size() > 1) return PollSeveral(now, frames);
  const Queue::Guard guard(*lender_, seat_);
  ReturnLent();
  return Poll(*lender_, now, frames);
}

size_t Receiver::PollSeveral(base::Time now, std::span<link::Incoming> frames) {
  if (lent_count_ > 0) {
    const Queue::Guard guard(*lender_, seat_);
    ReturnLent();
  }
  for (size_t tried = 0; tried < queues_.polled.size(); ++tried) {
    lender_ = queues_.polled[next_queue_++ % queues_.polled.size()];
    const Queue::Guard guard(*lender_, seat_);
    if (const size_t count = Poll(*lender_, now, frames); count > 0) return count;
    ReturnLent();
  }
  return 0;
}

bool Receiver::Drain(Queue& queue, base::Time now, size_t limit) {
  std::array<rte_mbuf*, link::kMaxBurst> burst;
  const size_t arrived = queue.Receive({burst.data(), limit});
  for (rte_mbuf* mbuf : std::span(burst.data(), arrived)) {
    link::Incoming datagram{};
    if (Parse(queue, *mbuf, now, datagram)) {
      device_.demux().Deliver(seat_, datagram, {}, counters_);
    }
    queue.pool().Give(mbuf);
  }
  if (queue.sleepers() > 0 && arrived == limit) device_.demux().WakeAll();
  return arrived > 0;
}

size_t Receiver::TakeFromHandoffRing(std::span<link::Incoming> frames) {
  const std::span taken = frames.first(handoff_.Take(frames));
  // A port may have been given up since its datagrams were queued.
  const auto end = std::remove_if(taken.begin(), taken.end(), [&](const link::Incoming& datagram) {
    return device_.demux().owner(datagram.port) != seat_;
  });
  counters_.Add(base::Count::kDropNoPort, taken.end() - end);
  return end - taken.begin();
}

void Receiver::HandleOther(Queue& queue, net::FrameKind kind, base::Bytes frame,
                           const link::Incoming& parsed, base::Time now) {
  if (kind == net::FrameKind::kMalformed) return counters_.Add(base::Count::kDropBadFrame);
  const bool answers = device_.traits().owns_address;
  if (kind == net::FrameKind::kForeign || (kind == net::FrameKind::kIcmp && !answers)) {
    return counters_.Add(base::Count::kDropForeignFrame);
  }
  const net::Interface& interface = device_.traits().interface;
  std::optional<net::Arp> arp;
  if (kind == net::FrameKind::kArp) {
    arp = net::ParseArp(parsed.payload);
    if (!arp) return counters_.Add(base::Count::kDropBadFrame);
    if (arp->sender_mac == interface.mac && arp->sender_host == interface.host) return;
    device_.Learn(*arp, now);
    if (!answers || !arp->is_request || arp->target_host != interface.host) return;
  }

  rte_mbuf* reply = queue.Allocate();
  if (reply == nullptr) return counters_.Add(base::Count::kDropLinkOverrun);
  const base::MutableBytes room(rte_pktmbuf_mtod(reply, std::byte*),
                                interface.ethernet_bytes() + interface.mtu);
  if (arp) net::WriteArpReply(room.data(), interface, *arp);
  reply->data_len = reply->pkt_len =
      arp ? net::kArpFrameBytes : net::WriteEchoReply(room, interface, frame, parsed);
  if (reply->pkt_len != 0) return queue.Transmit(reply, now, counters_);
  counters_.Add(base::Count::kDropForeignFrame);
  queue.pool().Give(reply);
}

}  // namespace skua::dpdk
