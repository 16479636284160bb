#include "net/udp6_frame.h"

#include "net/frame.h"

namespace skua::net {

Ipv6HeaderTemplate::Ipv6HeaderTemplate(const Interface& interface, const Mac& next_hop,
                                       const IpHost& source, const IpHost& destination) {
  std::byte* ip = &bytes_[kRoomBytes - kIpv6AndUdpBytes];
  std::byte* udp = WriteHeaders(ip - interface.ethernet_bytes(), interface,
                                {next_hop, source, destination, kProtocolUdp}, 0);
  base::Store(ip, Big32(base::Load<Big32>(ip).value() | kRawFlowLabel));
  base::Store(udp + offsetof(UdpHeader, checksum),
              FoldSum(SumPseudoHeader(source, destination, kProtocolUdp, 0)));
}

void ApplyIpv6Mark(std::byte* payload, link::Mark mark) {
  constexpr unsigned kDscpShift = Ipv6Header::kClassShift + 2;
  constexpr uint32_t kDscpMask = uint32_t{link::Mark::kMostDscp} << kDscpShift;
  std::byte* ip = payload - kIpv6AndUdpBytes;
  const uint32_t first = base::Load<Big32>(ip).value();
  const uint32_t dscp = mark.DscpOr((first & kDscpMask) >> kDscpShift);
  base::Store(ip, Big32((first & ~kDscpMask) | dscp << kDscpShift));
}

Ipv6Predictor::Ipv6Predictor(const Interface& interface, base::HostCache& hosts)
    : hosts_(hosts), scope_(interface.scope), ethernet_bytes_(interface.ethernet_bytes()) {
  // Of the traffic class, only the bit that a congestion mark has and our own packets lack.
  uint64_t lead = uint64_t{kTypeIpv6} << 16U | 0x6000U;
  uint64_t mask = 0xffff'f000U | (kEcnCongested & ~kEcnCapable) << 4U;
  if (interface.vlan != 0) {
    lead |= (uint64_t{kTypeVlan} << 16U | interface.vlan) << 32U;
    mask |= (uint64_t{0xffff} << 16U | kVlanIdMask) << 32U;
  }
  lead_ = __builtin_bswap64(lead);
  lead_mask_ = __builtin_bswap64(mask);
}

void Ipv6Predictor::Expect(const IpHost& host, Address name) {
  header_bytes_ = ethernet_bytes_ + kIpv6AndUdpBytes;
  host_ = {host.word(0), host.word(1)};
  name_ = name;
}

}  // namespace skua::net
