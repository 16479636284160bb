#include "dpdk/receiver.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace skua::dpdk {
namespace {

// The predictor of a family turns to another of our hosts at every so many datagrams that it missed
// for that reason. It so ends up with the host that has the traffic.
constexpr uint32_t kMissesToTurn = 16;

}  // namespace

Receiver::Receiver(Device& device, Seat seat, const Assignment& queues, const Bindings& bindings,
                   ControlPlane& control, link::TroubleQueue& troubles,
                   const link::Environment& environment)
    : device_(device),
      demux_(device.demux()),
      queues_(queues),
      bindings_(bindings),
      control_(control),
      troubles_(troubles),
      handoff_(device.demux().handoff(seat)),
      counters_(environment.counters),
      hosts_(environment.hosts),
      seat_(seat),
      user_(LockUser(seat)),
      predictor_(device.traits().interface),
      ipv6_predictor_(device.traits().interface, environment.hosts),
      lender_(queues.home) {
  if (device.traits().twin_host != 0) predictor_.ReplaceSourceHost(net::kLocalhost);
  Reassess();
}

Receiver::~Receiver() {
  const Queue::Guard guard(*lender_, seat_);
  ReturnLent();
}

void Receiver::Reassess() {
  ipv4_ = ipv6_ = {};
  for (const net::OwnAddress& own : bindings_.interface().addresses) {
    if (!(own.host.is_ipv6() ? ipv6_ : ipv4_).host) Expect(own.host);
  }
}

void Receiver::Expect(const base::IpHost& host) {
  Expected& expected = host.is_ipv6() ? ipv6_ : ipv4_;
  const base::IpHost outward = device_.Outward(host);
  expected.host = outward;
  for (size_t tag = 0; tag < bindings_.tags_in_use(); ++tag) {
    // For a shard, the port alone does not tell whose a datagram is.
    expected.by_tag[tag] = !bindings_.has_shards() && bindings_.Accepts(tag, outward);
  }
  const Address name = hosts_.table().Name(outward, 0);
  host.is_ipv6() ? ipv6_predictor_.Expect(host, name) : predictor_.Expect(host, name);
}

void Receiver::ReturnLent() {
  for (; lent_count_ > 0; --lent_count_) lender_->pool().Give(lent_[lent_count_ - 1]);
}

// True if it is a datagram for a port that some link has. Leaves the mbuf with one segment.
bool Receiver::Parse(Queue& queue, rte_mbuf& mbuf, base::Time now, net::Datagram& datagram) {
  const auto is_bound = [&] {
    const Seat owner = demux_.SeatFor(datagram, queue.keeper());
    return owner == seat_ ? bindings_.Accepts(bindings_.tag(datagram.port), datagram.destination)
                          : owner != Seat::kNobody;
  };
  if (link::Incoming quick; ipv4_.host && IsWhole(mbuf) && predictor_.Parse(BytesOf(mbuf), quick)) {
    datagram = {quick.payload, base::IpHost::FromIpv4(quick.source.ipv4()), *ipv4_.host,
                quick.source.port(), quick.port};
    if (is_bound()) return true;
  }
  // A NIC may split a frame that would have fitted. One that does not fit fails as too short.
  if (rte_pktmbuf_linearize(&mbuf) != 0) {
    rte_pktmbuf_free(std::exchange(mbuf.next, nullptr));
    mbuf.nb_segs = 1;
  }
  net::Packet packet = net::ParseFrame(bindings_.interface(), BytesOf(mbuf));
  // Some NICs take the zero that means "no checksum" for a wrong one.
  if ((mbuf.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_BAD &&
      packet.kind == net::FrameKind::kDatagram &&
      base::Load<uint16_t>(packet.payload.data() - sizeof(uint16_t)) != 0) {
    packet.kind = net::FrameKind::kMalformed;
  }
  if (packet.kind != net::FrameKind::kDatagram) {
    control_.Handle(queue, packet, now);
    return false;
  }
  datagram = static_cast<const net::Datagram&>(packet);
  datagram.source = device_.Outward(packet.source);
  datagram.destination = device_.Outward(packet.destination);
  if (is_bound()) return true;
  control_.Refuse(queue, packet, now);
  return false;
}

link::Incoming Receiver::Name(const net::Datagram& datagram) {
  return {.payload = datagram.payload,
          .source = hosts_.Note(datagram.source, datagram.source_port),
          .port = datagram.port,
          .congestion_mark = datagram.congestion_mark,
          .host = hosts_.table().Name(datagram.destination, 0)};
}

// Goes on from the first frame that was not a plain datagram of ours.
[[gnu::noinline]] size_t Receiver::SortUnusual(link::Incoming* frames, size_t done) {
  link::Incoming* next = frames + done;
  do {
    rte_mbuf& mbuf = *lent_[done];
    if (Predict(mbuf, *next) || SortInFull(mbuf, *next)) ++next;
  } while (++done != lent_count_);
  return next - frames;
}

bool Receiver::SortInFull(rte_mbuf& mbuf, link::Incoming& frame) {
  net::Datagram datagram;
  if (!Parse(*lender_, mbuf, polled_at_, datagram)) return false;
  if (const Seat keeper = lender_->keeper(); demux_.SeatFor(datagram, keeper) != seat_) {
    demux_.Deliver(seat_, datagram, {}, counters_, keeper);
    return false;
  }
  const base::IpHost& host = datagram.destination;
  if (host != (host.is_ipv6() ? ipv6_ : ipv4_).host && ++misses_ % kMissesToTurn == 0) Expect(host);
  frame = Name(datagram);
  return true;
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
    Queue* queue = queues_.polled[next_queue_++ % queues_.polled.size()];
    if (const Seat keeper = queue->keeper(); keeper != Seat::kNobody && keeper != seat_ &&
                                             queue != queues_.home && !queue->is_neglected(now)) {
      continue;
    }
    lender_ = queue;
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
    net::Datagram datagram;
    if (Parse(queue, *mbuf, now, datagram)) {
      device_.demux().Deliver(seat_, datagram, {}, counters_, queue.keeper());
    }
    queue.pool().Give(mbuf);
  }
  if (queue.sleepers() > 0 && arrived == limit) device_.demux().WakeAll();
  return arrived > 0;
}

size_t Receiver::TakeFromHandoffRing(std::span<link::Incoming> frames) {
  size_t count = 0;
  for (HandoffRing::Item item; count < frames.size() && handoff_.Take(item);) {
    const net::Datagram& datagram = item.about;
    if (item.kind != link::Trouble::Kind::kNone) {
      troubles_.Add({hosts_.table().Name(datagram.destination, datagram.port), datagram.source_port,
                     item.kind, item.max_datagram_bytes});
    } else if (bindings_.Accepts(bindings_.tag(datagram.port), datagram.destination)) {
      frames[count++] = Name(datagram);
    } else {
      // It is for another of our hosts, or the port has been given up since.
      counters_.Add(base::Count::kDropNoPort);
    }
  }
  return count;
}

}  // namespace skua::dpdk
