#include "net/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <algorithm>

#include "net/checksum.h"

namespace skua::net {
namespace {

using Kind = link::Trouble::Kind;

// ICMP over IPv4 has no pseudo-header.
uint64_t StartOfSum(const Packet& packet, size_t message_bytes) {
  if (!packet.source.is_ipv6()) return 0;
  return SumPseudoHeader(packet.source, packet.destination, kProtocolIcmpv6, message_bytes);
}

bool IsSound(const Packet& icmp) {
  return HasRightChecksum(icmp.payload, StartOfSum(icmp, icmp.payload.size()));
}

Kind KindOfIpv4Error(const IcmpHeader& header) {
  if (header.type == ICMP_TIME_EXCEEDED && header.code == ICMP_EXC_TTL) return Kind::kNoRoute;
  if (header.type != ICMP_DEST_UNREACH) return Kind::kNone;
  switch (header.code) {
    case ICMP_HOST_UNREACH:
    case ICMP_HOST_UNKNOWN:
    case ICMP_HOST_UNR_TOS:
      return Kind::kNoHost;
    case ICMP_PROT_UNREACH:
    case ICMP_PORT_UNREACH:
      return Kind::kNoListener;
    case ICMP_FRAG_NEEDED:
      return Kind::kTooBig;
    case ICMP_NET_ANO:
    case ICMP_HOST_ANO:
    case ICMP_PKT_FILTERED:
      return Kind::kForbidden;
    default:
      return Kind::kNoRoute;
  }
}

Kind KindOfIpv6Error(const IcmpHeader& header) {
  constexpr uint8_t kSourcePolicy = 5;
  constexpr uint8_t kRejectRoute = 6;
  if (header.type == ICMP6_PACKET_TOO_BIG) return Kind::kTooBig;
  if (header.type == ICMP6_TIME_EXCEEDED && header.code == ICMP6_TIME_EXCEED_TRANSIT) {
    return Kind::kNoRoute;
  }
  if (header.type != ICMP6_DST_UNREACH) return Kind::kNone;
  switch (header.code) {
    case ICMP6_DST_UNREACH_ADDR:
      return Kind::kNoHost;
    case ICMP6_DST_UNREACH_NOPORT:
      return Kind::kNoListener;
    case ICMP6_DST_UNREACH_ADMIN:
    case kSourcePolicy:
    case kRejectRoute:
      return Kind::kForbidden;
    default:
      return Kind::kNoRoute;
  }
}

// These two read the hosts of a quoted UDP packet, and return its IP header's size, or zero.

size_t ReadQuotedIpv4(base::Bytes quote, Datagram& about) {
  constexpr uint16_t kOffsetMask = 0x1fff;
  if (quote.size() < sizeof(Ipv4Header)) return 0;
  const auto ip = base::Load<Ipv4Header>(quote.data());
  about.source = IpHost::FromIpv4(ip.source.value());
  about.destination = IpHost::FromIpv4(ip.destination.value());
  const size_t bytes = size_t{ip.version_and_words & 0xfU} * 4;
  const bool is_udp = ip.version_and_words >> 4U == 4 && bytes >= sizeof ip &&
                      ip.protocol == kProtocolUdp && (ip.fragment.value() & kOffsetMask) == 0;
  return is_udp ? bytes : 0;
}

size_t ReadQuotedIpv6(base::Bytes quote, uint32_t scope, Datagram& about) {
  if (quote.size() < sizeof(Ipv6Header)) return 0;
  const auto ip = base::Load<Ipv6Header>(quote.data());
  about.source = IpHost::FromIpv6(ip.source.data(), scope);
  about.destination = IpHost::FromIpv6(ip.destination.data(), scope);
  const bool is_udp = ip.version_class_and_label.value() >> 28U == 6 &&
                      ip.next_header == kProtocolUdp && about.destination.is_ipv6();
  return is_udp ? sizeof ip : 0;
}

size_t WriteAnswer(base::MutableBytes to, const Interface& interface, const Packet& packet,
                   const IcmpHeader& header, base::Bytes body) {
  const size_t message_bytes = sizeof header + body.size();
  const size_t packet_bytes = IpHeaderBytes(packet.source) + message_bytes;
  const size_t frame_bytes = interface.ethernet_bytes() + packet_bytes;
  if (!IsStation(packet.station) || packet_bytes > packet.whole.size() || frame_bytes > to.size()) {
    return 0;
  }
  const uint8_t protocol = packet.source.is_ipv6() ? kProtocolIcmpv6 : kProtocolIcmp;
  std::byte* message =
      WriteHeaders(to.data(), interface,
                   {packet.station, packet.destination, packet.source, protocol}, message_bytes);
  base::Store(message, header);
  std::ranges::copy(body, message + sizeof header);
  SetChecksum({message, message_bytes}, offsetof(IcmpHeader, checksum),
              StartOfSum(packet, message_bytes));
  return frame_bytes;
}

}  // namespace

Kind KindOfError(bool ipv6, uint8_t type, uint8_t code) {
  return ipv6 ? KindOfIpv6Error({type, code}) : KindOfIpv4Error({type, code});
}

uint16_t DatagramBytesForMtu(bool ipv6, uint32_t mtu) {
  return ipv6 ? std::clamp(mtu, kMinIpv6Mtu, kMaxMtu) - kIpv6AndUdpBytes
              : std::clamp(mtu, kMinMtu, kMaxMtu) - kIpv4AndUdpBytes;
}

std::optional<Complaint> ParseComplaint(const Interface& interface, const Packet& icmp) {
  const bool ipv6 = icmp.source.is_ipv6();
  const auto header = base::Load<IcmpHeader>(icmp.payload.data());
  const base::Bytes quote = icmp.payload.subspan(sizeof header);
  Complaint complaint{.kind = KindOfError(ipv6, header.type, header.code)};
  Datagram& about = complaint.about;
  const size_t ip_bytes =
      ipv6 ? ReadQuotedIpv6(quote, interface.scope, about) : ReadQuotedIpv4(quote, about);
  if (complaint.kind == Kind::kNone || ip_bytes == 0 ||
      quote.size() < ip_bytes + sizeof(UdpHeader) || about.source != icmp.destination ||
      !IsUnicast(about.destination) || !IsSound(icmp)) {
    return std::nullopt;
  }
  const auto udp = base::Load<UdpHeader>(&quote[ip_bytes]);
  about.source_port = udp.source_port.value();
  about.port = udp.destination_port.value();
  if (complaint.kind == Kind::kTooBig) {
    const uint32_t mtu = header.argument.value() & (ipv6 ? UINT32_MAX : UINT16_MAX);
    complaint.max_datagram_bytes = DatagramBytesForMtu(ipv6, mtu);
  }
  return complaint;
}

size_t WriteEchoReply(base::MutableBytes to, const Interface& interface, const Packet& icmp) {
  const bool ipv6 = icmp.source.is_ipv6();
  const auto request = base::Load<IcmpHeader>(icmp.payload.data());
  if (request.type != (ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO) || !IsSound(icmp)) return 0;
  const uint8_t type = ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY;
  return WriteAnswer(to, interface, icmp, {.type = type, .argument = request.argument},
                     icmp.payload.subspan(sizeof request));
}

size_t WritePortUnreachable(base::MutableBytes to, const Interface& interface,
                            const Packet& datagram) {
  if (datagram.to_group) return 0;
  const IcmpHeader header = datagram.source.is_ipv6()
                                ? IcmpHeader{ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOPORT}
                                : IcmpHeader{ICMP_DEST_UNREACH, ICMP_PORT_UNREACH};
  return WriteAnswer(to, interface, datagram, header,
                     {datagram.whole.data(), datagram.payload.data()});
}

}  // namespace skua::net
