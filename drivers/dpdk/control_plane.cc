#include "dpdk/control_plane.h"

#include <optional>

#include "net/icmp.h"
#include "net/neighbour_frames.h"

namespace skua::dpdk {

template <typename Writer>
bool ControlPlane::Transmit(Queue& queue, rte_mbuf* mbuf, base::Time now, const Writer& write) {
  if (mbuf == nullptr) return true;
  mbuf->data_len = mbuf->pkt_len = write(base::MutableBytes(
      rte_pktmbuf_mtod(mbuf, std::byte*), interface_.ethernet_bytes() + interface_.mtu));
  if (mbuf->pkt_len == 0) {
    queue.pool().Give(mbuf);
    return false;
  }
  queue.Transmit(mbuf, now, counters_);
  return true;
}

void ControlPlane::Handle(Queue& queue, const net::Packet& packet, base::Time now) {
  switch (packet.kind) {
    case net::FrameKind::kArp:
    case net::FrameKind::kDiscovery:
      return HandleNeighbour(queue, packet, now);
    case net::FrameKind::kIcmp:
      return HandleIcmp(queue, packet, now);
    case net::FrameKind::kForeign:
      return counters_.Add(base::Count::kDropForeignFrame);
    default:
      return counters_.Add(base::Count::kDropBadFrame);
  }
}

void ControlPlane::HandleNeighbour(Queue& queue, const net::Packet& packet, base::Time now) {
  const std::optional<net::NeighbourMessage> message = ParseNeighbourMessage(interface_, packet);
  if (!message) return counters_.Add(base::Count::kDropBadFrame);
  if (message->sender_mac == interface_.mac && interface_.Owns(message->sender_host)) return;
  device_.Learn(*message, now);
  if (!device_.traits().owns_address || !message->is_request ||
      !interface_.Owns(message->target_host)) {
    return;
  }
  rte_mbuf* reply = queue.Allocate();
  if (reply == nullptr) return counters_.Add(base::Count::kDropLinkOverrun);
  Transmit(queue, reply, now, [&](base::MutableBytes room) {
    return net::WriteNeighbourReply(room.data(), interface_, *message);
  });
}

void ControlPlane::HandleIcmp(Queue& queue, const net::Packet& packet, base::Time now) {
  if (std::optional<net::Complaint> complaint = net::ParseComplaint(interface_, packet)) {
    complaint->about.destination = device_.Outward(complaint->about.destination);
    return device_.demux().Complain(*complaint);
  }
  if (!device_.traits().owns_address) return counters_.Add(base::Count::kDropForeignFrame);
  rte_mbuf* reply = queue.Allocate();
  if (reply == nullptr) return counters_.Add(base::Count::kDropLinkOverrun);
  const auto write = [&](base::MutableBytes room) {
    return net::WriteEchoReply(room, interface_, packet);
  };
  if (!Transmit(queue, reply, now, write)) counters_.Add(base::Count::kDropForeignFrame);
}

void ControlPlane::Refuse(Queue& queue, const net::Packet& datagram, base::Time now) {
  counters_.Add(base::Count::kDropNoPort);
  if (!device_.traits().owns_address || !device_.MayRefuse(now)) return;
  Transmit(queue, queue.Allocate(), now, [&](base::MutableBytes room) {
    return net::WritePortUnreachable(room, interface_, datagram);
  });
}

void ControlPlane::AskFor(Queue& queue, const base::IpHost& source, const base::IpHost& neighbour,
                          base::Time now) {
  Transmit(queue, queue.pool().Take(), now, [&](base::MutableBytes room) {
    return net::WriteNeighbourRequest(room.data(), interface_, source, neighbour);
  });
}

void ControlPlane::Announce(Queue& queue, base::Time now) {
  ReportGroups(queue, now);
  for (const net::OwnAddress& own : interface_.addresses) {
    Transmit(queue, queue.pool().Take(), now, [&](base::MutableBytes room) {
      return net::WriteAnnouncement(room.data(), interface_, own.host);
    });
  }
}

void ControlPlane::ReportGroups(Queue& queue, base::Time now) {
  for (const net::OwnAddress& own : interface_.addresses) {
    if (!own.host.is_ipv6()) continue;
    Transmit(queue, queue.pool().Take(), now, [&](base::MutableBytes room) {
      return net::WriteListenerReport(room.data(), interface_, own.host);
    });
  }
}

}  // namespace skua::dpdk
